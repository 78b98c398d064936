"""Experience in order: many trains' transitions, interleaved, and returns along each train's own."""

from typing import Any

import numpy as np

from reinforcement_learning.common.batches import Transitions, concatenate, continuing, take
from reinforcement_learning.kernels.compiler import allocating_jit

NO_SUCCESSOR = -1


class Rollout:
    """Transitions in order of arrival. `fresh` counts those added since the last drain."""

    def __init__(self) -> None:
        self._batches: list[Transitions] = []
        self.fresh = self.kept = 0

    def add(self, transitions: Transitions) -> None:
        if len(transitions.slot) or not self._batches:  # One empty batch tells `drain` the shapes.
            self._batches.append(transitions)
        self.fresh += len(transitions.slot)

    def drain(self) -> Transitions:
        everything = concatenate(self._batches)
        self._batches, self.fresh, self.kept = [], 0, 0
        return everything

    def drain_trajectories(self) -> tuple[Transitions, np.ndarray]:
        """The rows of trajectories that have ended, and their returns. Trajectories under way are kept."""
        rows = self.drain()
        successor, ones = successors(rows), np.ones(len(rows.slot), np.int64)
        whole = sum_along_trajectories(rows.ended.astype(np.int64), ones, successor) > 0
        self._keep(take(rows, _under_way(rows, successor)))
        return take(rows, whole), sum_along_trajectories(rows.reward, rows.discount, successor)[whole]

    def drain_n_step(self, length: int) -> Transitions:
        """Each row extended over `length` of its train's decisions, or to the trajectory's end or cut.

        Rows that are still waiting for those decisions are kept.
        """
        rows = self.drain()
        successor = successors(rows)
        last, reward, discount = np.arange(len(rows.slot)), rows.reward.copy(), rows.discount.copy()
        short = np.zeros(len(last), bool)
        for _ in range(length - 1):
            short = successor[last] == NO_SUCCESSOR
            last[~short] = successor[last[~short]]
            reward[~short] += discount[~short] * rows.reward[last[~short]]
            discount[~short] *= rows.discount[last[~short]]
        waiting = short & _under_way(rows, successor)
        self._keep(take(rows, waiting))
        ends = {name: getattr(rows, name)[last] for name in ("next_observation", "next_mask", "ended")}
        return take(rows._replace(reward=reward, discount=discount, **ends), ~waiting)

    def _keep(self, transitions: Transitions) -> None:
        self._batches, self.kept = [transitions], len(transitions.slot)

    def state(self) -> dict[str, Any]:
        return {"rows": concatenate(self._batches).columns(), "kept": self.kept} if self._batches else {}

    def restore(self, state: dict[str, Any]) -> None:
        self._batches = [Transitions(**state["rows"])] if state else []
        self.kept = state.get("kept", 0)
        self.fresh = sum(len(batch.slot) for batch in self._batches) - self.kept


def _under_way(rows: Transitions, successor: np.ndarray) -> np.ndarray:
    """Rows whose trajectory has neither ended nor been cut: it leads to its slot's latest row."""
    is_tip = np.zeros(len(rows.slot), np.int64)
    is_tip[len(is_tip) - 1 - np.unique(rows.slot[::-1], return_index=True)[1]] = 1
    return sum_along_trajectories(is_tip * ~rows.ended, np.ones_like(is_tip), successor) > 0


def successors(transitions: Transitions) -> np.ndarray:
    """For each row, the row of the same train's next decision. There is none at an end or a cut."""
    order = np.argsort(transitions.slot, kind="stable")
    row, after = order[:-1], order[1:]
    linked = (transitions.slot[row] == transitions.slot[after]) & ~transitions.ended[row]
    linked &= continuing(transitions)[after]
    successor = np.full(len(order), NO_SUCCESSOR)
    successor[row[linked]] = after[linked]
    return successor


@allocating_jit
def sum_along_trajectories(terms: np.ndarray, factors: np.ndarray, successor: np.ndarray) -> np.ndarray:
    """Each row's term, plus its factor times its successor's sum.

    Rewards and discounts give returns. TD errors and discounts times lambda give generalised
    advantage estimates (Schulman et al. 2016, arXiv 1506.02438).
    """
    sums = terms.copy()
    for row in range(len(terms) - 1, -1, -1):
        if successor[row] != NO_SUCCESSOR:
            sums[row] += factors[row] * sums[successor[row]]
    return sums
