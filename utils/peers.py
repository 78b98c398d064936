"""Policies to measure against, for `flatland-kit evaluate utils.peers:Class`."""

import numpy as np

from reinforcement_learning import Decisions, Policy
from reinforcement_learning.control.dispatch.memory import ANSWER_NAMES, CLAIM
from reinforcement_learning.observations import route as seen
from reinforcement_learning.observations.dispatch import BOOKING


class FixedRule(Policy):
    """The route observation's masks and features without learning.

    Take the best legal branch; but depart only while the map is not crowded and no jam lies ahead.
    """

    observation_is_fixed = True

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        features = decisions.observation
        unwise = (features[:, seen.TRAIN.map_load] > 0.55) | (
            features[:, seen.TRAIN_SIZE + seen.BRANCH.jam_near] > 0
        )
        at_stop = (features[:, seen.TRAIN.stop_unserved] > 0) | (features[:, seen.TRAIN.stop_wait] > 0)
        holds = ((features[:, seen.TRAIN.off_map] > 0) & unwise | at_stop) & decisions.mask[:, 2]
        return np.where(holds, 2, decisions.mask.argmax(axis=1))


class Yielding(Policy):
    """A constant answer under dispatch.

    A place that all trains choose changes no order. So first-come, this class and the next four are all
    the constant answers that there are.
    """

    observation, observation_is_fixed = "dispatch", True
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
