"""What a policy is given: named tuples of arrays, with a row for each train."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

NO_LABEL = -1


class _DecisionItems(NamedTuple):
    slot: np.ndarray
    observation: np.ndarray
    mask: np.ndarray  # [row, action]: which actions are legal
    note: np.ndarray | None = None  # [row, Policy.note_size]: the policy may write here


class Decisions(_DecisionItems):
    """The trains that must choose now. A slot is one train in one running episode.

    It unpacks as a tuple of four. The vector environment adds the attributes below.
    """

    episode: np.ndarray  # Its env index: its place among the episodes that run side by side.
    handle: np.ndarray
    step: np.ndarray  # How many its episode has taken.
    view: Callable[[int], Any]  # Of an episode, as the kernels see it. Until the environment steps.
    label: np.ndarray | None = None  # The teacher's action, or NO_LABEL.

    def _replace(self, **changes: Any) -> Self:  # type: ignore[override]
        changed = super()._replace(**changes)
        vars(changed).update(vars(self))
        return changed

    def __getstate__(self) -> dict[str, Any]:
        """A copy leaves the environment behind."""
        return {name: value for name, value in vars(self).items() if name != "view"}


class _TransitionItems(NamedTuple):
    slot: np.ndarray
    observation: np.ndarray
    mask: np.ndarray
    action: np.ndarray
    reward: np.ndarray  # Summed and discounted over the steps in between.
    discount: np.ndarray  # For the value of `next_observation`. 0 where the trajectory ended.
    next_observation: np.ndarray
    next_mask: np.ndarray
    ended: np.ndarray  # Arrival, or Flatland's step limit.
    note: np.ndarray  # What the policy wrote in `Decisions.note`.


class Transitions(_TransitionItems):
    """Semi-Markov transitions: each runs from a decision to the train's next, over any number of steps.

    A slot's rows are in order of time.

    `continues` says for each row whether it goes on from the slot's transition before it. It is False at
    a trajectory's first decision, and where the trajectory was cut. It is an attribute, and no item.
    """

    continues: np.ndarray | None = None

    def __new__(cls, *items: Any, continues: np.ndarray | None = None, **named: Any) -> Self:
        transitions = super().__new__(cls, *items, **named)
        transitions.continues = continues
        return transitions

    def _replace(self, **changes: Any) -> Self:  # type: ignore[override]
        return type(self)(**{**self.columns(), **changes})

    def columns(self) -> dict[str, Any]:
        return {**self._asdict(), "continues": self.continues}


def continuing(transitions: Transitions) -> np.ndarray:
    """`continues`, or no cuts at all if that was not given."""
    return np.ones(len(transitions.slot), bool) if transitions.continues is None else transitions.continues


def concatenate(batches: Sequence[Transitions]) -> Transitions:
    columns = (np.concatenate(column) for column in zip(*batches, strict=True))
    return Transitions(*columns, continues=np.concatenate([continuing(batch) for batch in batches]))


def take(transitions: Transitions, rows: np.ndarray | slice) -> Transitions:
    return Transitions(*(column[rows] for column in transitions), continues=continuing(transitions)[rows])
