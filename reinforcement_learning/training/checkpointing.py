"""Saving a run: best.pt, last.pt, and the weights along the way."""

import random
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reinforcement_learning.common.files import replace_file
from reinforcement_learning.errors import Damaged, KitError, logger
from reinforcement_learning.formats.checkpoint import Checkpoint, weights_of
from reinforcement_learning.formats.layout import Layout
from reinforcement_learning.formats.run_folder import RunFolder
from reinforcement_learning.policy import Policy
from reinforcement_learning.scenarios.sources import EpisodeKey, Purpose, Source
from reinforcement_learning.training.attributes import attributes_of
from reinforcement_learning.training.schedules import Totals
from reinforcement_learning.training.setup import Setup


def read_latest(folder: RunFolder) -> tuple[Path, Checkpoint] | None:
    """The newest whole save of a run."""
    saves = [path for path in (folder.last, folder.previous) if path.exists()]
    for path in saves:
        with suppress(Damaged):
            checkpoint = Checkpoint.read(path)
            if path != folder.last:
                logger.warning(
                    f"{folder.last} is damaged or gone, so the run goes on from the save before it."
                )
            return path, checkpoint
    if saves:
        raise KitError(f"{saves[0]} is damaged. Start a new run with --load-policy {folder.best}.")
    return None


def refuse_changed_files(saved: dict[str, str] | None, sources: list[Source], folder: RunFolder) -> None:
    """The episodes under way belong to the files that they began on."""
    if saved is None or saved == (now := _fingerprints(sources)):
        return
    changed = sorted({name for name, _ in saved.items() ^ now.items()})
    raise KitError(
        f"Among the files of --envs, {', '.join(changed[:5])}{' and more' * (len(changed) > 5)} changed, "
        f"came or went. Put them back, or start a new run with --load-policy {folder.last}."
    )


def _fingerprints(sources: list[Source]) -> dict[str, str]:
    key = EpisodeKey(Purpose.EVALUATION, 0)
    return {source.episode_name(key): repr(source.identity(key)) for source in sources}


class Checkpointer:
    def __init__(self, setup: Setup, layout: Layout, sources: list[Source]) -> None:
        self._setup, self._folder, self._config, self._layout = setup, setup.folder, setup.run, layout
        self._files = _fingerprints(sources) if setup.run.envs else None
        self._best_score: float | None = None
        self._saved_seconds, self._saved_episodes = 0.0, 0

    def begin(self, totals: Totals, state: dict[str, Any] | None) -> None:
        """`state` is the training section of the checkpoint that the run goes on from."""
        self._saved_seconds, self._saved_episodes = totals.seconds, totals.episodes
        self._folder.roll_back(state["metrics_bytes"] if state else 0, totals.decisions)
        if state:
            self._best_score = state["best_score"]
            restore_global_generators(state["generators"])

    def keep_if_best(self, policy: Policy, totals: Totals, score: float) -> bool:
        if self._best_score is not None and score <= self._best_score:
            return False
        self._best_score = score
        self._checkpoint(policy, totals).write(self._folder.best)
        return True

    def is_due(self, totals: Totals) -> bool:
        by_clock = 0 < self._config.checkpoint_seconds <= totals.seconds - self._saved_seconds
        return by_clock or 0 < self._config.checkpoint_interval <= totals.episodes - self._saved_episodes

    def save(self, policy: Policy, totals: Totals, collector_state: dict[str, Any], is_final: bool) -> None:
        began, folder, checkpoint = time.perf_counter(), self._folder, self._checkpoint(policy, totals)
        if self._config.keep_checkpoints and not is_final:
            checkpoint.write(folder.snapshot(totals.decisions))
        if self._best_score is None:  # With no evaluation yet, the latest is the best that we know.
            checkpoint.write(folder.best)
        checkpoint.training = {
            "policy": policy.training_state(),
            "attributes": attributes_of(policy),
            "collector": collector_state,
            "files": self._files,
            "best_score": self._best_score,
            "metrics_bytes": folder.metrics_bytes(),
            "generators": global_generators(),
        }
        newest = folder.path / ".last.pt.partial"  # So that last.pt is replaced only by a whole file.
        checkpoint.write(newest)
        if folder.last.exists():
            replace_file(folder.last, folder.previous)
        replace_file(newest, folder.last)
        folder.unsaved_mark.unlink(missing_ok=True)
        if self._config.save_replay_buffer:
            policy.save_replay_buffer(folder.replay_buffer)
        self._saved_seconds, self._saved_episodes = (
            totals.seconds + time.perf_counter() - began,
            totals.episodes,
        )

    def _checkpoint(self, policy: Policy, totals: Totals) -> Checkpoint:
        setup = self._setup
        stored = setup.run.policy, self._layout, setup.plain(), weights_of(policy), asdict(totals)
        return Checkpoint(*stored, derived=setup.derived, arguments=setup.recipe.arguments)


def global_generators() -> dict[str, Any]:
    """A user's policy is likely to draw from these."""
    return {"python": random.getstate(), "numpy": np.random.get_state(), "torch": torch.get_rng_state()}


def restore_global_generators(state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
