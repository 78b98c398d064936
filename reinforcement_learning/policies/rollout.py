"""On-policy experience: many trains' transitions, interleaved, and returns along each train's own."""

from typing import Any

import numpy as np

from reinforcement_learning.policy import Transitions
from reinforcement_learning.railway.compiled import allocating_kernel

NO_SUCCESSOR = -1


def concatenate(batches: list[Transitions]) -> Transitions:
    return Transitions(*(np.concatenate(column) for column in zip(*batches, strict=True)))


def take(transitions: Transitions, rows: np.ndarray | slice) -> Transitions:
    return Transitions(*(column[rows] for column in transitions))


class Rollout:
    def __init__(self) -> None:
        self._batches: list[Transitions] = []
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, transitions: Transitions) -> None:
        self._batches.append(transitions)
        self._count += len(transitions.slot)

    def drain(self) -> Transitions:
        everything = concatenate(self._batches)
        self._batches, self._count = [], 0
        return everything

    def state(self) -> dict[str, Any]:
        return concatenate(self._batches)._asdict() if self._batches else {}

    def restore(self, state: dict[str, Any]) -> None:
        self._batches, self._count = [], 0
        if state:
            self.add(Transitions(**state))


def successors(transitions: Transitions) -> np.ndarray:
    """For each row, the row of the same train's next decision. There is none at an end or a cut."""
    order = np.argsort(transitions.slot, kind="stable")
    return _link(
        order, transitions.slot, transitions.ended, transitions.observation, transitions.next_observation
    )


@allocating_kernel
def _link(
    order: np.ndarray,
    slot: np.ndarray,
    ended: np.ndarray,
    observation: np.ndarray,
    next_observation: np.ndarray,
) -> np.ndarray:
    successor = np.full(len(order), NO_SUCCESSOR)
    for index in range(len(order) - 1):
        row, after = order[index], order[index + 1]
        # Where a journey was cut, the slot's next row does not begin where this one ends.
        continues = slot[row] == slot[after] and not ended[row]
        for column in range(observation.shape[1]):
            continues &= observation[after, column] == next_observation[row, column]
        if continues:
            successor[row] = after
    return successor


@allocating_kernel
def sum_along_journeys(terms: np.ndarray, factors: np.ndarray, successor: np.ndarray) -> np.ndarray:
    """Each row's term, plus its factor times its successor's sum.

    Rewards and discounts give returns. TD errors and discounts times lambda give generalised
    advantage estimates (Schulman et al. 2016, arXiv 1506.02438).
    """
    sums = terms.copy()
    for row in range(len(terms) - 1, -1, -1):
        if successor[row] != NO_SUCCESSOR:
            sums[row] += factors[row] * sums[successor[row]]
    return sums
