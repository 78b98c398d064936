"""The facts about a checkpoint, a run or an environment file."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from reinforcement_learning.api import notebooks
from reinforcement_learning.api.signatures import takes
from reinforcement_learning.common.settings import Settings
from reinforcement_learning.errors import Damaged, KitError
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.formats.run_folder import RunFolder
from reinforcement_learning.policies.onnx_policy import OnnxPolicy
from reinforcement_learning.policies.spec import SHIPPED, file_named
from reinforcement_learning.railway.episode import DONE, NEVER, UNREACHABLE
from reinforcement_learning.scenarios.env_files import ARCHIVES, EnvFile
from reinforcement_learning.scenarios.selection import EpisodeSettings
from reinforcement_learning.stock.mirror import Mirror
from reinforcement_learning.stock.reader import script_of, unmodelled_features


class InspectSettings(Settings):
    trust_files: bool = False
    """Load environment files even if they name classes that are not known to be harmless."""


@takes(InspectSettings)
def inspect(path: str | Path, **flags: Any) -> notebooks.Facts:
    """Describe a checkpoint, a run or environment files. In a notebook, a run shows its learning curve."""
    facts = facts_of(str(path), InspectSettings.from_arguments(flags).trust_files)
    is_run = RunFolder(Path(path)).config.is_file()
    return notebooks.Facts(facts, learning_curve_html(Path(path)) if is_run else "")


def learning_curve_html(path: Path) -> str:
    # matplotlib is slow to import.
    from reinforcement_learning.evaluation.comparison.curves import learning_curves
    from reinforcement_learning.evaluation.rendering import data_url

    curves = learning_curves({path.name: [RunFolder(path)]}, "seconds")
    return notebooks.chart_html(data_url(curves.chart())) if curves else ""


def facts_of(name: str, trusted: bool) -> dict[str, Any]:
    path, suffix = Path(name), Path(name).suffix.lower()
    if name in SHIPPED:
        return _checkpoint_facts(file_named(name) or path)
    if (path / "config.toml").is_file():
        return _run_facts(path)
    if suffix in (".pkl", ".mpk", ".json"):
        return _environment_facts(EnvFile(path, trusted=trusted))
    if suffix == ".onnx":
        description = OnnxPolicy(path).description
        return {"Algorithm": f"{description.algorithm}, as ONNX", "Observation": description.layout}
    if path.is_dir() or name.lower().endswith((*ARCHIVES, ".csv", ".tsv")):
        tests: dict[str, list[int]] = {}
        for source in EpisodeSettings(envs=path, trust_files=trusted).sources():
            tests.setdefault(source.name, []).extend([source.train_count] * (source.fixed_levels or 1))
        return {
            test: f"{len(counts)} episodes, {min(counts)} to {max(counts)} trains"
            for test, counts in tests.items()
        }
    return _checkpoint_facts(path)


def _checkpoint_facts(path: Path) -> dict[str, Any]:
    checkpoint = Checkpoint.read(path)
    totals = checkpoint.totals
    numbers = sum(np.prod(np.shape(array), dtype=int) for array in checkpoint.weights.values())
    return {
        "Algorithm": checkpoint.algorithm,
        "Observation": checkpoint.layout,
        "Weights": f"{numbers:,} numbers",
        "Trained for": _training(totals) if totals else "not recorded",
        "Can resume": "yes" if checkpoint.training else "no, but --load-policy starts from it",
        "Settings": checkpoint.config,
    }


def _training(totals: dict[str, Any]) -> str:
    minutes = totals["seconds"] / 60
    return f"{minutes:.1f} minutes, {totals['decisions']:,} decisions, {totals['episodes']:,} episodes"


def _best_evaluation(lines: list[dict[str, Any]]) -> str:
    """Without deadlines there is no score, and arrivals decide."""
    score, arrived = "evaluation/scores_mean", "evaluation/completions_mean"
    has_scores = all(line[score] is not None for line in lines)
    best = max(lines, key=lambda line: line[score if has_scores else arrived])
    score_text = f"score {best[score]:.3f}, " if has_scores else ""
    return f"{score_text}arrived {best[arrived]:.0%}, after {_training(best)}"


def _run_facts(path: Path) -> dict[str, Any]:
    folder = RunFolder(path)
    if not folder.has_saved():
        raise KitError(f"{path} has not saved a checkpoint yet. Wait, or start it again with --resume.")
    names = ", ".join(sorted(file.name for file in path.glob("*.pt")))
    facts: dict[str, Any] = {"Checkpoints": f"{names}, and {len(list(path.glob('checkpoints/*.pt')))} more"}
    if evaluations := folder.read_metrics("evaluation"):
        facts["Best evaluation"] = _best_evaluation(evaluations)
    for checkpoint in (folder.last, folder.previous):
        try:
            if checkpoint.exists():
                return facts | _checkpoint_facts(checkpoint)
        except Damaged:
            facts[checkpoint.name] = "damaged"
    return facts | _checkpoint_facts(folder.best)


def _environment_facts(file: EnvFile) -> dict[str, Any]:
    env = file.open()
    episode = Mirror(env).episode
    trains = episode.trains
    speeds = Counter(agent.speed_counter.max_speed for agent in env.agents)
    disruptions = [
        f"{'delays at stops' if d.at_stops_only else 'breakdowns'} every {1 / d.probability:,.0f} steps, "
        f"lasting {d.shortest} to {d.longest}"
        for d in episode.disruptions
        if d.probability > 1e-12
    ]
    disruptions += [
        f"train {handle} stands from step {step} to {step + steps}" for handle, step, steps in script_of(env)
    ]
    stranded = np.flatnonzero(episode.distances[trains["goal"], trains["start"]] == UNREACHABLE)
    clock, is_off_map = episode.clock[0], trains["node"] < 0
    cells = episode.distances[trains["goal"], np.where(is_off_map, trains["start"], trains["node"])]
    start = np.where(is_off_map, np.maximum(trains["earliest_departure"], clock.step + 1) + 1, clock.step)
    soonest = start + (cells * float(clock.cell_length) - trains["progress"]) / trains["max_speed"]
    too_slow = (soonest > clock.step_limit) & (trains["state"] != DONE)
    due = np.count_nonzero(trains["latest_arrival"] < NEVER)
    unmodelled = ", ".join(unmodelled_features(env))
    return {
        "Map": f"{env.width} wide, {env.height} high, {np.count_nonzero(env.rail.grid):,} cells of track",
        "Level-free": f"{len(env.resource_map.level_free_positions)} crossings",
        "Trains": len(trains),
        "Speeds": ", ".join(f"{count} at {speed}" for speed, count in sorted(speeds.items(), reverse=True)),
        "Stops": f"{len(episode.stops)}, at most {(trains['end_stop'] - trains['first_stop']).max()} a train",
        "Step": f"{clock.step} of {clock.step_limit}",
        "Malfunctions": "; ".join(disruptions) or "none",
        "Cannot arrive": ", ".join(f"train {handle}" for handle in stranded) or "none",
        "Out of time": f"{too_slow.sum()} of {len(trains)} trains cannot arrive by the step limit",
        "Deadlines": f"for {due} of {len(trains)} trains" if due else "none, so scores say little",
        "Trains on": f"the stock environment, for {unmodelled}" if unmodelled else "the compiled simulator",
    }
