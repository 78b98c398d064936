import shlex
from dataclasses import dataclass, replace
from pathlib import Path

import tyro
from rich.console import Console

from reinforcement_learning.cli.flags import parse
from reinforcement_learning.cli.playing import PlayingFlags
from reinforcement_learning.errors import KitError
from reinforcement_learning.evaluation.result_files import results_csv, results_json
from reinforcement_learning.evaluation.scoring import evaluate
from reinforcement_learning.evaluation.tables import fates_table, results_table, training_table
from reinforcement_learning.policies.choice import PolicyFlags
from reinforcement_learning.policies.names import checkpoint_path
from reinforcement_learning.scenarios.selection import EpisodeChoice
from reinforcement_learning.settings import PositiveCount, flag
from reinforcement_learning.storage import check_outputs, write_text

MOST_SNAPSHOTS = 8


@dataclass(kw_only=True)
class Options(PlayingFlags):
    """Score policies on the same episodes."""

    policies: tyro.conf.Positional[tuple[str, ...]] = ()
    """planner, shortest-path, random, shipped checkpoints' names, files, run folders, or module:Class."""
    processes: PositiveCount | None = None
    """How many episodes are played at once. By default one for each core."""
    json: Path | None = None
    """Write the means, and every episode's result, here."""
    csv: Path | None = None
    """Write a row for each policy and episode here."""
    report: Path | None = None
    """Write an HTML report here."""

    def replay_command(self, policy: str, episode: str, out: str) -> str:
        words = ["flatland-kit", "replay", policy]
        for name in (*EpisodeChoice.names(), *PolicyFlags.names()):
            if getattr(self, name) != getattr(Options, name):
                words += [flag(name), str(getattr(self, name))]
        return shlex.join([*words, f"--episode={episode}", "--out", out])


def main(arguments: list[str]) -> None:
    options = parse(Options, "evaluate", arguments)
    if not options.policies:
        raise KitError("No policy is named. Try: flatland-kit evaluate planner ppo --suite quick")
    check_outputs({"--json": options.json, "--csv": options.csv, "--report": options.report})
    entries = [entry for name in options.policies for entry in _unfold_run(name)]
    choices = [options.choice(name) for name, _ in entries]
    scored = evaluate(choices, options.cases(), options.reward_name, options.processes, options.engine)
    results = [replace(result, **origin) for result, (_, origin) in zip(scored, entries, strict=True)]

    console = Console()
    chosen = [result for result in results if not result.is_snapshot]
    console.print(results_table(chosen), fates_table(chosen))
    for run in dict.fromkeys(result.run for result in results if result.is_snapshot):
        console.print(training_table([result for result in results if result.run == run]))
    if options.json:
        write_text(options.json, results_json(results))
    if options.csv:
        write_text(options.csv, results_csv(results))
    if options.report:
        from reinforcement_learning.evaluation.report import report_page  # matplotlib is slow to import.

        write_text(options.report, report_page(results, options.description(), options.replay_command))


def _unfold_run(name: str) -> list[tuple[str, dict]]:
    """A run folder stands for its best checkpoint, its last, and some from along the way."""
    best = checkpoint_path(name)
    if best is None or best.parent != Path(name):
        return [(name, {})]
    from reinforcement_learning.formats.checkpoint import Checkpoint  # It imports torch.

    kept = sorted(best.parent.glob("checkpoints/*.pt"))
    spacing = -(-len(kept) // MOST_SNAPSHOTS) or 1
    entries: dict[int, tuple[str, dict]] = {}
    for path in (best, *kept[::spacing], *best.parent.glob("last.pt")):
        totals = Checkpoint.read(path).totals or {}
        origin = {"run": name, "training_seconds": totals.get("seconds", 0.0), "is_snapshot": path != best}
        entries.setdefault(totals.get("decisions", 0), (str(path), origin))
    return list(entries.values())
