"""Policies that learn nothing, to measure others against."""

from typing import NamedTuple

import numpy as np

from reinforcement_learning.common.batches import Decisions
from reinforcement_learning.control.dispatch.memory import ANSWER_NAMES, CLAIM
from reinforcement_learning.control.signals.memory import HOLD
from reinforcement_learning.learners.sampling import sample
from reinforcement_learning.observations.dispatch import BOOKING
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


class Limits(NamedTuple):
    """Of features of `route`, beyond which the fixed rule does not depart. utils/tune.py found them."""

    map_load: float = 0.88
    jam_near: float = 0.52
    oncoming_near: float = 0.73
    load_with_stops: float = 0.82  # Stops tie trains to their lines, so that a smaller crowd jams.
    lateness: float = 0.0  # Beyond this one, it passes its stops: a late stop costs more than a missed one.


class FixedRule(Rule):
    """The route observation's masks and features without learning.

    Take the best legal branch; but depart only while the map is not crowded, and nothing is close ahead.
    Halt at stops, unless the train is late.
    """

    limits = Limits()

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        own, best = decisions.observation, decisions.observation[:, TRAIN_SIZE:]
        limits, has_stops = self.limits, own[:, TRAIN.stop_slack] != 0
        unwise = (
            (own[:, TRAIN.map_load] > limits.map_load)
            | (best[:, BRANCH.jam_near] > limits.jam_near)
            | (best[:, BRANCH.oncoming_near] > limits.oncoming_near)
            | (has_stops & (own[:, TRAIN.load] > limits.load_with_stops))
        )
        at_stop = (own[:, TRAIN.stop_unserved] > 0) | (own[:, TRAIN.stop_wait] > 0)
        at_stop &= -own[:, TRAIN.slack] <= limits.lateness
        holds = ((own[:, TRAIN.off_map] > 0) & unwise | at_stop) & decisions.mask[:, HOLD]
        return np.where(holds, HOLD, decisions.mask.argmax(axis=1))


class WeighedClaims(Rule):
    """The best rule under dispatch: yield, and claim whatever gains more than 40 steps cost the displaced."""

    observation = "dispatch"

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        booking, keeping = map(ANSWER_NAMES.index, ("in_turn_yielding", "keep"))
        usual = np.select([decisions.mask[:, booking], decisions.mask[:, keeping]], [booking, keeping], 0)
        return np.where(decisions.observation[:, BOOKING.net_later] > 0, CLAIM, usual)
