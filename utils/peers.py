"""Policies to measure against, for `flatland-kit evaluate utils.peers:Class`."""

from typing import NamedTuple

import numpy as np

from reinforcement_learning import Decisions, Policy
from reinforcement_learning.control.dispatch.memory import ANSWER_NAMES, CLAIM
from reinforcement_learning.control.signals.memory import HOLD
from reinforcement_learning.observations.dispatch import BOOKING
from reinforcement_learning.observations.route import Route

COLUMNS = {name: column for column, name in enumerate(Route().parts()["own"].features)}


class Limits(NamedTuple):
    """Above each, the fixed rule holds. They are features of `route`, and utils/tune.py found them."""

    # Before departure.
    map_load: float = 0.55
    congestion: float = 1.0
    jam_near: float = 0.0
    oncoming_near: float = 1.0
    follower_delay: float = 1.0
    faster_here: float = 1.0
    # On the map.
    meeting_near: float = 1.0
    they_are_shut_in: float = 1.0


class FixedRule(Policy):
    """The route observation's masks and features without learning.

    Take the best legal branch. But stay off the map while it is crowded or a faster train should go first,
    and give way where that hinders nobody.
    """

    observation_is_fixed = True
    limits = Limits()

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        go = decisions.mask.argmax(axis=1)

        def seen(name: str) -> np.ndarray:
            """Of the train, or of the branch that it would take."""
            if name in COLUMNS:
                return decisions.observation[:, COLUMNS[name]]
            return np.where(go == 0, seen(f"best_{name}"), seen(f"other_{name}"))

        *stay, meets, shuts_in = (seen(name) > limit for name, limit in self.limits._asdict().items())
        is_free_to_wait = (seen("in_the_way") == 0) & (seen("waited") < 0.5)
        holds = np.where(seen("off_map") > 0, np.any(stay, axis=0), (meets | shuts_in) & is_free_to_wait)
        holds |= (seen("stop_unserved") > 0) | (seen("stop_wait") > 0)
        return np.where(holds & decisions.mask[:, HOLD], HOLD, go)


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
