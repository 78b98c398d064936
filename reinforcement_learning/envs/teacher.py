"""Teachers, which label the learner's own decisions in the answers of its control."""

from collections import Counter
from typing import Any

import numpy as np

from reinforcement_learning.common.batches import NO_LABEL, Decisions
from reinforcement_learning.control.base import Control

COUNTS = ("labelled", "masked", "no_plan", "unasked")


class Teacher:
    def __init__(self) -> None:
        self.counts = Counter(dict.fromkeys(COUNTS, 0))

    def open(self, control: Control) -> None:
        self.control = control

    def start(self, env_index: int) -> None:
        """A new episode has been put into this env."""

    def label(self, decisions: Decisions) -> np.ndarray:
        """Call it once for each step, even if nobody is asked."""
        labels = self._answers(decisions)
        given = labels != NO_LABEL
        legal = given & decisions.mask[np.arange(len(labels)), labels]
        self.counts.update(
            labelled=int(legal.sum()), masked=int((given & ~legal).sum()), no_plan=int((~given).sum())
        )
        return np.where(legal, labels, NO_LABEL)

    def take_counts(self) -> Counter[str]:
        counts, self.counts = self.counts, Counter(dict.fromkeys(COUNTS, 0))
        return counts

    def _answers(self, decisions: Decisions) -> np.ndarray:
        raise NotImplementedError

    def env_state(self, env_index: int) -> dict[str, Any]:
        return {}

    def restore_env(self, env_index: int, state: dict[str, Any]) -> None: ...
