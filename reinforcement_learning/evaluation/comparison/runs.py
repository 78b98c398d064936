"""Finding runs, and sorting them into groups that differ in more than their seed."""

import ast
import math
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from reinforcement_learning.common.code_copies import read_copy
from reinforcement_learning.common.user_code import is_pinned, unpinned
from reinforcement_learning.errors import KitError, logger, suggestion
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.formats.config_file import read_config
from reinforcement_learning.formats.run_folder import RunFolder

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
    if not folders:
        raise KitError(f"{path} holds no run. Give run folders, or a folder of them.")
    runs = []
    for folder in folders:
        if not folder.best.exists():
            logger.warning(f"Leaving out {folder.path}: it has no checkpoint.")
        elif (share := _share_done(run := Run(folder, _settings_of(folder)))) < 1:
            logger.warning(
                f"Leaving out {folder.path}: it stopped at {math.floor(100 * share)}% of its budget."
            )
        else:
            runs.append(run)
    return runs


def _share_done(run: Run) -> float:
    saves = [path for path in (run.folder.last, run.folder.best) if path.exists()]
    totals = (run.folder.read_metrics("training") or [Checkpoint.read(saves[0]).totals or {}])[-1]
    budgets = {"decisions": ("decisions", 1), "n_episodes": ("episodes", 1), "minutes": ("seconds", 60)}
    shares = (
        totals.get(total, 0) / (run.settings[name] * unit)
        for name, (total, unit) in budgets.items()
        if name in run.settings
    )
    return next(shares, 1.0)


def group_runs(
    runs: list[Run], run_flags: Collection[str], keys: list[str] | None = None
) -> dict[str, list[Run]]:
    """By title. Without `keys`, runs share a group if they differ only in their seed.

    Any setting but the `run_flags` is a learner's own.
    """
    known = sorted({key for run in runs for key in run.settings})
    for key in keys or ():
        if key not in known:
            raise KitError(
                f"No run has a setting {key!r}.{suggestion(key, known) or ' See their config.toml.'}"
            )
    runs = _with_needed_digests(runs)
    titles = (
        [", ".join(_term(run, key) for key in keys) for run in runs]
        if keys
        else _titles(runs, known, run_flags)
    )
    groups: dict[str, list[Run]] = {}
    for title, run in zip(titles, runs, strict=True):
        groups.setdefault(title, []).append(run)
    for title, members in groups.items():
        note_mixed(title, members)
    return dict(sorted(groups.items(), key=lambda group: group[0] != BASE))


def note_mixed(title: str, runs: list[Run]) -> None:
    known = sorted({key for run in runs for key in run.settings})
    if mixed := [key for key in known if key not in _INCIDENTAL and _varies(runs, key)]:
        logger.warning(f"The runs of {title} also differ in {', '.join(mixed)}.")
    elif len({run.settings.get("seed") for run in runs}) < len(runs):
        logger.warning(f"Some runs of {title} share a seed, so its interval may be too narrow.")


def _titles(runs: list[Run], known: list[str], run_flags: Collection[str]) -> list[str]:
    """Each names only what sets its run apart."""
    keys = sorted((key for key in known if key not in _INCIDENTAL), key=lambda key: key != "policy")
    kinds = list({tuple(run.settings.get(key) for key in keys): run for run in runs}.values())
    titles = []
    for run in runs:
        algorithm = run.settings["policy"]
        siblings = [other for other in kinds if other.settings["policy"] == algorithm]
        # Algorithms differ in their defaults, so a learner's setting is compared within its algorithm.
        peers = {key: kinds if key in (*run_flags, "code") else siblings for key in keys}
        differing = [key for key in keys if _varies(peers[key], key)]
        unusual = [key for key in differing if key == "policy" or not _is_usual(run, peers[key], key)]
        titles.append(", ".join(_term(run, key) for key in unusual) or (BASE if differing else algorithm))
    return titles


def _settings_of(folder: RunFolder) -> dict[str, Any]:
    """With `code`, if it plays with any that its config does not name, such as a class's own kernel."""
    settings = read_config(folder.config)
    names = Checkpoint.read(folder.best).code_names() if folder.code.exists() else []
    others = [name for name in names if is_pinned(name) and name not in str(settings)]
    return settings | ({"code": ",".join(others)} if others else {})


def _versions(runs: list[Run]) -> dict[str, dict[str, Run]]:
    """By the name of users' code: its pinned names, each with a run that has it."""
    versions: dict[str, dict[str, Run]] = {}
    for run in runs:
        for name in filter(
            is_pinned, (own for value in run.settings.values() for own in str(value).split(","))
        ):
            versions.setdefault(unpinned(name), {}).setdefault(name, run)
    return versions


def _with_needed_digests(runs: list[Run]) -> list[Run]:
    """A name keeps its digest only where runs differ in it."""
    needless = {name for own in _versions(runs).values() if len(own) == 1 for name in own}

    def shown(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return ",".join(unpinned(name) if name in needless else name for name in value.split(","))

    return [Run(run.folder, {key: shown(value) for key, value in run.settings.items()}) for run in runs]


def code_differences(runs: list[Run]) -> list[str]:
    """A sentence for each version of a kernel or class but the first, with a line in which it differs."""
    sentences = []
    for (first, first_run), *others in (own.items() for own in _versions(runs).values()):
        for name, run in others:
            old, new = _statements(first_run, first), _statements(run, name)
            edits = [own for own in SequenceMatcher(None, old, new).get_opcodes() if own[0] != "equal"]
            if edits and old and new:
                _, old_start, old_end, new_start, new_end = edits[0]
                had, has = (
                    "; ".join(own)[:90] or "nothing"
                    for own in (old[old_start:old_end], new[new_start:new_end])
                )
                more = f", and differs in {len(edits) - 1} more places" * (len(edits) > 1)
                sentences.append(f'{name} has "{has}" where {first} has "{had}"{more}.')
    return sentences


def _statements(run: Run, name: str) -> list[str]:
    """Without comments or layout. None of it is run."""
    with suppress(SyntaxError):
        texts = (ast.unparse(ast.parse(text)) for _, text in sorted(read_copy(run.folder.code, name).items()))
        return [line.strip() for text in texts for line in text.splitlines() if line.strip()]
    return []


def _varies(runs: list[Run], key: str) -> bool:
    return len({run.settings.get(key) for run in runs}) > 1


def _is_usual(run: Run, peers: list[Run], key: str) -> bool:
    return 2 * Counter(peer.settings.get(key) for peer in peers)[run.settings.get(key)] > len(peers)


def _term(run: Run, key: str) -> str:
    return str(run.settings[key]) if key == "policy" else f"{key}={run.settings.get(key, 'default')}"
