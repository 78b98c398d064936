"""Policies that learn nothing, to measure others against."""

import numpy as np

from reinforcement_learning.common.batches import Decisions
from reinforcement_learning.learners.sampling import sample
from reinforcement_learning.observations.route import BRANCH, BRANCH_SIZE, TRAIN, TRAIN_SIZE
from reinforcement_learning.policy import Policy


class Rule(Policy):
    """It reads the values of one observation, and can use no other."""


class RandomPolicy(Policy):
    """Any legal action, of any observation."""

    def __init__(self) -> None:
        self.reseed(0)

    def reseed(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        return sample(decisions.mask, self._random)


class ShortestPathPolicy(Rule):
    """Departs at once, and takes the shortest branch that is legal. It holds only to serve a stop."""

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        features = decisions.observation
        at_stop = (features[:, TRAIN.stop_unserved] > 0) | (features[:, TRAIN.stop_wait] > 0)
        # A detour lies between -1 and 1.
        detours = features[:, [TRAIN_SIZE + branch * BRANCH_SIZE + BRANCH.detour for branch in range(2)]]
        costs = np.column_stack([detours, np.where(at_stop, -2, 2)])
        return np.where(decisions.mask, costs, np.inf).argmin(axis=1)


class FirstComePolicy(Rule):
    """Under dispatch, every train books in order of departure, pays no toll, and claims nothing."""

    observation = "dispatch"

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        return decisions.mask.argmax(axis=1)
