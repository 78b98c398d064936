"""What a policy is given: named tuples of arrays, with a row for each train."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

NO_LABEL = -1


class _DecisionItems(NamedTuple):
    slot: np.ndarray
    observation: np.ndarray
    mask: np.ndarray
    note: np.ndarray | None = None


class Decisions(_DecisionItems):
    """The trains that must choose now. A slot is one train in one running episode.

    It unpacks as a tuple of the first four attributes. Arrays have a row for each train.

    Attributes:
        slot: `episode * most_trains + handle`.
        observation: What the train sees, as [row, value].
        mask: Which actions are legal, as [row, action].
        note: Room for numbers that come back with the transition. None when the policy only plays.
        episode: The episode's place among those that run side by side.
        handle: The train's number in its episode.
        step: How many steps its episode has taken.
        view: `view(episode)` gives that whole episode. Call it before the environment steps.
        label: The teacher's action, or -1. None without a teacher.
    """

    episode: np.ndarray
    handle: np.ndarray
    step: np.ndarray
    view: Callable[[int], Any]
    label: np.ndarray | None = None
    layout: Any = None  # Of the observation, for a learner to save with its weights.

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
    reward: np.ndarray
    discount: np.ndarray
    next_observation: np.ndarray
    next_mask: np.ndarray
    ended: np.ndarray
    note: np.ndarray


class Transitions(_TransitionItems):
    """Semi-Markov transitions: each runs from a decision to the train's next, over any number of steps.

    A slot's rows are in order of time. It unpacks as a tuple of all attributes but the last.

    Attributes:
        slot: Of the decision.
        observation: Of the decision.
        mask: Of the decision.
        action: The policy's answer.
        reward: Summed and discounted over the steps in between.
        discount: For the value of `next_observation`. 0 where the trajectory ended.
        next_observation: Of the train's next decision.
        next_mask: Of the train's next decision.
        ended: Whether the train has arrived, or Flatland's step limit is reached.
        note: What the policy wrote in `Decisions.note`.
        continues: Whether the row goes on from the slot's transition before it. False at a trajectory's
            first decision, and where a worker's data was lost.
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
