"""Policies to measure against, for `flatland-kit evaluate utils.peers:Class`."""

from typing import NamedTuple

import numpy as np

from reinforcement_learning import Decisions
from reinforcement_learning.control.dispatch.memory import ANSWER_NAMES, CLAIM
from reinforcement_learning.control.signals.memory import HOLD
from reinforcement_learning.observations import route as seen
from reinforcement_learning.observations.dispatch import BOOKING
from reinforcement_learning.policies.baselines import Rule


class Limits(NamedTuple):
    """Features of `route`. Above any of them, the fixed rule does not depart. utils/tune.py found them."""

    map_load: float = 0.88
    jam_near: float = 0.52
    oncoming_near: float = 0.73


class FixedRule(Rule):
    """The route observation's masks and features without learning.

    Take the best legal branch; but depart only while the map is not crowded, and nothing is close ahead.
    """

    limits = Limits()

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        own, best = decisions.observation, decisions.observation[:, seen.TRAIN_SIZE :]
        values = (
            own[:, seen.TRAIN.map_load],
            best[:, seen.BRANCH.jam_near],
            best[:, seen.BRANCH.oncoming_near],
        )
        unwise = (np.column_stack(values) > self.limits).any(axis=1)
        at_stop = (own[:, seen.TRAIN.stop_unserved] > 0) | (own[:, seen.TRAIN.stop_wait] > 0)
        holds = ((own[:, seen.TRAIN.off_map] > 0) & unwise | at_stop) & decisions.mask[:, HOLD]
        return np.where(holds, HOLD, decisions.mask.argmax(axis=1))


class Yielding(Rule):
    """A constant answer under dispatch.

    A place that all trains choose changes no order. So first-come, this class and the next four are all
    the constant answers that there are.
    """

    observation = "dispatch"
    booking, claiming = "in_turn_yielding", "keep"

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        booking, claiming = map(ANSWER_NAMES.index, (self.booking, self.claiming))
        return np.select([decisions.mask[:, booking], decisions.mask[:, claiming]], [booking, claiming], 0)


class Considerate(Yielding):
    booking = "in_turn_considerate"


class Claiming(Yielding):
    booking, claiming = "in_turn", "claim"


class ConsiderateClaiming(Considerate):
    claiming = "claim"


class YieldingClaiming(Yielding):
    claiming = "claim"


class WeighedClaims(Yielding):
    """Our best rule under dispatch: claim whatever gains more than 40 steps cost the displaced."""

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        claims = decisions.observation[:, BOOKING.net_later] > 0
        return np.where(claims, CLAIM, super().act_batch(decisions, eps))
