"""Reward classes of flatland-rl, by name, and as the parameters that kernels read."""

from functools import cache
from typing import Any

import flatland
import numpy as np
from flatland.envs import rewards as stock

from reinforcement_learning.common.kept_code import import_class
from reinforcement_learning.common.user_code import names_code, with_colon
from reinforcement_learning.errors import KitError
from reinforcement_learning.railway.episode import REWARD_PARAMETERS
from reinforcement_learning.stock.internals import itemised_rewards

_NAMED = {"default": stock.DefaultRewards, "ecml2026": stock.ECML2026Rewards}
_MODELLED = ("DefaultRewards", "BaseDefaultRewards", "ECML2026Rewards", "BaseECML2026Rewards")
_STOCK_NAMES = {
    "collision": "collision_factor",
    "cancellation": "cancellation_factor",
    "cancellation_buffer": "cancellation_time_buffer",
    "least_not_arrived": "target_not_reached_minimum_penalty",
    "stop_missed": "intermediate_not_served_penalty",
    "stop_late": "intermediate_late_arrival_penalty_factor",
    "stop_early": "intermediate_early_departure_penalty_factor",
}
BRAKING_IS_CHARGED = flatland.__version__.startswith("4.2.")


def new_rewards(name: str) -> Any:
    """A fresh reward object. The built-in ones pay a dict by kind of penalty, with the usual sum."""
    if name in _NAMED:
        return itemised_rewards(_NAMED[name]())
    if not names_code(name := with_colon(name)):
        raise KitError(f"Unknown rewards {name!r}. Choose default, ecml2026 or module:Class.")
    return import_class(name, stock.Rewards)()


def visit_log(rewards: Any) -> Any | None:
    """The object that has recorded each train's arrivals, departures and states, if there is one."""
    if isinstance(rewards, stock.DefaultRewards):
        return itemised_rewards(rewards)
    return rewards if isinstance(rewards, stock.BaseDefaultRewards) else None


def is_modelled(rewards: Any) -> bool:
    return type(rewards).__module__ == stock.__name__ and type(rewards).__name__ in _MODELLED


def reward_parameters_of(rewards: Any) -> np.ndarray:
    """The default class's values stand in for the parameters that another class does not have."""
    parameters, default = np.zeros(1, REWARD_PARAMETERS), stock.DefaultRewards()
    for ours, theirs in _STOCK_NAMES.items():
        parameters[ours] = getattr(rewards, theirs, getattr(default, theirs))
    parameters["braking_charged"] = BRAKING_IS_CHARGED
    return parameters


@cache
def named_reward_parameters(name: str) -> np.ndarray:
    return reward_parameters_of(new_rewards(name))
