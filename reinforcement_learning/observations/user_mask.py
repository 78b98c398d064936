"""A user's kernel that forbids actions, and what became of it."""

from collections import Counter, defaultdict

import numpy as np

from reinforcement_learning.common.user_code import unpinned
from reinforcement_learning.control.base import Control
from reinforcement_learning.errors import logger
from reinforcement_learning.railway.user_functions import UserKernel

COUNTS = ("asked", "acted", "ignored")
ENOUGH_TO_TELL = 2000  # Decisions, in a loop whose end the kit does not see.


class UserMask:
    def __init__(self, name: str) -> None:
        self.kernel = UserKernel(name, is_mask=True)
        self.name = unpinned(self.kernel.name)
        self._counts: defaultdict[int, Counter[str]] = defaultdict(Counter)  # By thread.
        self._has_told = False

    def forbidden_moves(self, control: Control, env_indices: range) -> np.ndarray:
        """The slots of the trains that were not asked, and may not do what they would by themselves."""
        slots, answers, masks, signs = control.automatic_moves(env_indices)
        allowed = self.kernel(control.episodes.typed, slots, signs, masks)
        has_choice = allowed.any(axis=1)
        forbidden = slots[has_choice & ~allowed[np.arange(len(slots)), answers]]
        if not len(forbidden):  # Or these trains come up again.
            self._counts[env_indices.start]["ignored"] += len(slots) - np.count_nonzero(has_choice)
        return forbidden

    def narrowed(
        self, control: Control, env_indices: range, slots: np.ndarray, masks: np.ndarray
    ) -> np.ndarray:
        """A row in which it would leave no action stays as it is."""
        allowed = self.kernel(control.episodes.typed, slots, control.signs(env_indices), masks.copy())
        is_empty = ~allowed.any(axis=1)
        allowed[is_empty] = masks[is_empty]
        is_narrowed = (allowed != masks).any(axis=1)
        control.note_forbidden(slots[is_narrowed], allowed[is_narrowed])
        acted = np.count_nonzero(is_narrowed)
        self._counts[env_indices.start].update(
            asked=len(slots), acted=acted, ignored=np.count_nonzero(is_empty)
        )
        return allowed

    def take_counts(self) -> dict[str, int]:
        counts, self._counts = self._counts.values(), defaultdict(Counter)
        return {name: sum(own[name] for own in counts) for name in COUNTS}

    def report(self, control: Control, acted: int, ignored: int) -> None:
        """Most often, such a mask was written for another control's numbers."""
        numbers = ", ".join(f"{number} {name}" for number, name in enumerate(control.action_names))
        actions = f"Under {control.name}, the actions are {numbers}."
        if ignored:
            logger.warning(
                f"The mask {self.name} left no action {ignored:,} times, and was ignored then. {actions}"
            )
        elif not acted:
            logger.warning(f"The mask {self.name} has forbidden no action that was legal. {actions}")

    def report_once(self, control: Control) -> None:
        if not self._has_told and sum(own["asked"] for own in self._counts.values()) >= ENOUGH_TO_TELL:
            counts, self._has_told = self.take_counts(), True
            self.report(control, counts["acted"], counts["ignored"])
