"""Policies to measure against, for `flatland-kit evaluate utils.peers:Class`."""

import numpy as np

from reinforcement_learning import Decisions
from reinforcement_learning.control.dispatch.memory import ANSWER_NAMES
from reinforcement_learning.policies.baselines import Rule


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
