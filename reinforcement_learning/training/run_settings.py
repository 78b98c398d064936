"""From flags, and the files that they name, to a run's settings and folder."""

import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from reinforcement_learning.errors import KitError, notify
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.formats.config_file import read_config
from reinforcement_learning.formats.run_folder import RunFolder
from reinforcement_learning.learners.hyperparameters import Hyperparameters
from reinforcement_learning.learners.registry import ALGORITHMS
from reinforcement_learning.policies.construction import config_type
from reinforcement_learning.policies.names import starting_checkpoint
from reinforcement_learning.settings import Settings, flag, refuse_unknown, refuse_unknown_flags
from reinforcement_learning.training.config import DISPATCH_DEFAULTS, RunConfig
from reinforcement_learning.training.merging import merge_settings, with_paths_from


@dataclass(kw_only=True)
class Places(Settings):
    """Train a policy. The learner options shown are those of the --policy given."""

    out: Path | None = None
    """The run's folder. By default a new one under runs/."""
    config: Path | None = None
    """A TOML file of settings, named like the flags. Flags win over it."""
    resume: Path | None = None
    """Go on with the run in this folder, optionally with a larger budget."""


def read_settings(given_flags: dict[str, Any]) -> tuple[RunConfig, Hyperparameters, RunFolder]:
    texts = _with_plain_policy(given_flags)
    places = Places.from_values(texts)
    path = _config_path(places)
    stored = _with_plain_policy(with_paths_from(path.parent, read_config(path))) if path else {}

    # The algorithm decides which other settings exist.
    given = RunConfig.checked(stored, str(path)) | ({} if places.resume else RunConfig.checked(texts))
    start_path = None if places.resume else starting_checkpoint(given.get("load_policy"))
    start = Checkpoint.read(start_path) if start_path else None
    algorithm = given.get("policy") or (start.algorithm if start else RunConfig.policy)
    inherited = dict(start.config) if start else {}
    network = texts.get("network") or stored.get("network") or inherited.get("network") or "mlp"
    learner_type = config_type(algorithm).with_network(str(network))
    if clash := set(learner_type.names()) & {*RunConfig.names(), *Places.names()}:
        raise KitError(f"{network} has an argument {clash.pop()!r}, as the trainer does. Rename it.")
    if start and start.algorithm != algorithm:  # Then only what the weights need in order to fit.
        inherited = {name: value for name, value in inherited.items() if name in learner_type.shape_names}
    defaults = (
        RunConfig.defaults() | learner_type.run_defaults | learner_type.defaults() | {"policy": algorithm}
    )
    builder = [given.get("control"), given.get("observation"), start and start.observation.get("name")]
    if "dispatch" in builder and algorithm in ALGORITHMS:
        defaults |= {name: value for name, value in DISPATCH_DEFAULTS.items() if name in defaults}
    refuse_unknown(stored, list(defaults), str(path), algorithm)
    refuse_unknown_flags(texts, [*Places.names(), *defaults])

    values = merge_settings(
        defaults,
        learner_type.checked(inherited, str(start_path)),
        RunConfig.checked(stored, str(path)) | learner_type.checked(stored, str(path)),
        RunConfig.checked(texts) | learner_type.checked(texts),
        resuming=places.resume is not None,
    )
    run, learner = RunConfig.from_values(values), learner_type.from_values(values)
    _note_unused(set(texts), run, learner, builder)
    run.settle()
    return run, learner, _folder(places, algorithm)


def _note_unused(given: set[str], run: RunConfig, learner: Any, builder: list[Any]) -> None:
    """Only of flags, as a config.toml holds every setting."""
    by_episodes, has_files = learner.eps_decay is not None, run.envs and run.envs.suffix.lower() != ".csv"
    reasons = {
        "maps": has_files and "with environment files",
        "evaluation_tests": not (run.evaluations or run.final_levels) and "without evaluations",
        "n_evaluation_episodes": not run.evaluations and "with --evaluations 0",
        "claim_weight": "dispatch" not in builder and "without --control dispatch",
        "worker_device": not run.workers and "without --workers",
        "eps_schedule": by_episodes and "with --eps-decay",
        "eps_fraction": by_episodes and "with --eps-decay",
        "buffer_size": getattr(learner, "critic", False) and "while PPO has a critic",
    }
    if not getattr(learner, "critic", True):
        for name in ("gae_lambda", "value_clip", "value_coefficient", "normalise_returns", "popart"):
            reasons[name] = "with --critic False"
    for name, reason in reasons.items():
        if reason and name in given:
            notify(f"{flag(name)} does nothing {reason}.")


def _with_plain_policy(values: dict[str, Any]) -> dict[str, Any]:
    """The starter kit writes PPO and DDDQN."""
    name = str(values.get("policy")).lower()
    return values | {"policy": name} if name in ALGORITHMS else values


def _config_path(places: Places) -> Path | None:
    if not places.resume:
        return places.config
    if not (path := RunFolder(places.resume).config).exists():
        raise KitError(f"{places.resume} holds no run. Start one with --out.")
    if places.config or places.out not in (None, places.resume):
        raise KitError("--resume uses the run's own folder and config.toml. Leave out --out and --config.")
    return path


def _folder(places: Places, algorithm: str) -> RunFolder:
    new_name = f"{algorithm.rpartition(':')[2]}-{time.strftime('%Y%m%d-%H%M%S')}"
    candidates = (Path("runs") / (f"{new_name}-{number}" if number > 1 else new_name) for number in count(1))
    folder = RunFolder(places.resume or places.out or next(path for path in candidates if not path.exists()))
    if folder.is_taken() and not places.resume:
        raise KitError(f"{folder.path} already holds a run. Go on with --resume, or choose another --out.")
    if places.resume and not (folder.last.exists() or folder.previous.exists()):
        if folder.saved_mark.exists():
            raise KitError(f"{folder.last} is gone. Start a new run with --load-policy {folder.best}.")
        notify(f"{folder.path} has no last.pt yet, so the run starts from its beginning.")
    return folder
