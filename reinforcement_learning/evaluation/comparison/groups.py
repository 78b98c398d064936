"""Finding runs, and sorting them into groups that differ in more than their seed."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reinforcement_learning.errors import KitError, notify, suggestion
from reinforcement_learning.formats.config_file import read_config
from reinforcement_learning.formats.run_folder import RunFolder
from reinforcement_learning.policies.construction import config_type

BASE = "base"
# They say how a run was carried out or watched, and not what was tried.
_INCIDENTAL = (
    "seed", "device", "worker_device", "ray", "num_threads", "threads", "trust_files", "ecml_folder",
    "final_levels", "checkpoint_seconds", "checkpoint_interval", "keep_checkpoints", "save_replay_buffer",
)  # fmt: skip


@dataclass
class Run:
    folder: RunFolder
    settings: dict[str, Any]


def find_runs(path: Path) -> list[Run]:
    """The run in this folder, or all those below it."""
    folders = [RunFolder(config.parent) for config in sorted(path.rglob("config.toml"))]
    for folder in folders:
        if not folder.best.exists():
            notify(f"Leaving out {folder.path}: it has no checkpoint.")
    runs = [Run(folder, read_config(folder.config)) for folder in folders if folder.best.exists()]
    if not runs:
        raise KitError(f"{path} holds no run with a checkpoint. Give run folders, or a folder of them.")
    return runs


def group_runs(runs: list[Run], keys: list[str] | None = None) -> dict[str, list[Run]]:
    """By label. Without `keys`, runs share a group if they differ only in their seed."""
    known = sorted({key for run in runs for key in run.settings})
    for key in keys or ():
        if key not in known:
            raise KitError(
                f"No run has a setting {key!r}.{suggestion(key, known) or ' See their config.toml.'}"
            )
    labels = [", ".join(_term(run, key) for key in keys) for run in runs] if keys else _labels(runs, known)
    groups: dict[str, list[Run]] = {}
    for label, run in zip(labels, runs, strict=True):
        groups.setdefault(label, []).append(run)
    for label, members in groups.items():
        if mixed := [key for key in known if key not in _INCIDENTAL and _varies(members, key)]:
            notify(f"The runs of {label} also differ in {', '.join(mixed)}.")
        elif len({run.settings.get("seed") for run in members}) < len(members):
            notify(f"Some runs of {label} share a seed, so its interval may be too narrow.")
    return dict(sorted(groups.items(), key=lambda group: group[0] != BASE))


def _labels(runs: list[Run], known: list[str]) -> list[str]:
    """Each names only what sets its run apart."""
    keys = sorted((key for key in known if key not in _INCIDENTAL), key=lambda key: key != "policy")
    kinds = list({tuple(run.settings.get(key) for key in keys): run for run in runs}.values())
    labels = []
    for run in runs:
        algorithm = run.settings["policy"]
        siblings = [other for other in kinds if other.settings["policy"] == algorithm]
        # Algorithms differ in their defaults, so a learner's setting is compared within its algorithm.
        learners = {name for other in kinds for name in _learner_settings(other)}
        peers = {key: siblings if key in learners else kinds for key in keys}
        differing = [key for key in keys if _varies(peers[key], key)]
        unusual = [key for key in differing if key == "policy" or not _is_usual(run, peers[key], key)]
        labels.append(", ".join(_term(run, key) for key in unusual) or (BASE if differing else algorithm))
    return labels


def _learner_settings(run: Run) -> list[str]:
    return config_type(run.settings["policy"]).with_network(run.settings.get("network", "mlp")).names()


def _varies(runs: list[Run], key: str) -> bool:
    return len({run.settings.get(key) for run in runs}) > 1


def _is_usual(run: Run, peers: list[Run], key: str) -> bool:
    return 2 * Counter(peer.settings.get(key) for peer in peers)[run.settings.get(key)] > len(peers)


def _term(run: Run, key: str) -> str:
    return str(run.settings[key]) if key == "policy" else f"{key}={run.settings.get(key, 'default')}"
