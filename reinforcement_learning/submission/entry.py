"""The policy and the builder that flatland-rl's own runners construct, without arguments."""

import os
import sys
from contextlib import nullcontext
from fnmatch import fnmatch
from typing import Any

from flatland.core.env_observation_builder import ObservationBuilder
from flatland.core.policy import Policy as StockPolicy
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.errors import KitError, logger
from reinforcement_learning.policies.loading import load
from reinforcement_learning.policies.planner import Planner
from reinforcement_learning.policies.shared_flags import share_out_flags
from reinforcement_learning.policies.spec import PolicySettings, parse_policy, variable_for
from reinforcement_learning.submission.clock import PlatformClock, stock_pace
from reinforcement_learning.submission.platforms import PLATFORM_VARIABLE, PLATFORMS

DEFAULT_POLICY = "planner"


def _settings_from_variables() -> PolicySettings:
    variables = {name: variable_for(name) for name in PolicySettings.flags()}
    values = {name: text for name, variable in variables.items() if (text := os.environ.get(variable))}
    if os.environ.get(variables["mask"]) == "":  # That removes a stored one.
        values["mask"] = ""
    for unknown in (name for name in os.environ if fnmatch(name, variable_for("*_version"))):
        raise KitError(f"{unknown} is no setting. Name the version with the thing itself, as in route-v1.")
    return PolicySettings.parse(values, variables)


def _platform_clock() -> PlatformClock | None:
    if not (name := os.environ.get(PLATFORM_VARIABLE)):
        return None
    if name not in PLATFORMS:
        raise KitError(f"{PLATFORM_VARIABLE} cannot be {name!r}. Choose {' or '.join(PLATFORMS)}.")
    return PlatformClock(PLATFORMS[name], stock_pace())


def _use_one_thread() -> None:
    """The networks are small, and torch's threads fight over the cores. OMP_NUM_THREADS overrides this."""
    if "OMP_NUM_THREADS" not in os.environ:
        os.environ["OMP_NUM_THREADS"] = "1"
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)


class SubmissionObservation(ObservationBuilder):
    """Hands the environment itself to `SubmissionPolicy`, which knows the builder that its POLICY needs."""

    def set_env(self, env: RailEnv) -> None:
        self.env = env

    def reset(self, env: RailEnv | None = None) -> None:
        self.env = self.env if env is None else env

    def get(self, handle: int = 0) -> RailEnv:
        return self.env


class SubmissionPolicy(StockPolicy):
    """For flatland-rl's runners. It plays the POLICY in the variable `FLATLAND_KIT_POLICY`."""

    def __init__(self) -> None:
        _use_one_thread()
        name = os.environ.get("FLATLAND_KIT_POLICY") or DEFAULT_POLICY
        (self.spec,) = share_out_flags([parse_policy(name, _settings_from_variables())])
        self._player = load(self.spec)
        logger.info(f"flatland-kit plays {name}.")
        self._clock = _platform_clock()
        if self._clock:
            self._player.seconds_left = self._clock.seconds_left
            if isinstance(self._player.policy, Planner):
                self._player.policy.seconds_left = self._clock.seconds_left
        self._player.warm_up()

    def act_many(self, handles: list[int], observations: Any, **_: Any) -> dict[int, int]:
        env = observations[0]
        if not isinstance(env, RailEnv):
            raise KitError(
                "SubmissionPolicy needs reinforcement_learning.submission.SubmissionObservation as builder."
            )
        with self._clock.thinking(env) if self._clock else nullcontext():
            return self._player.actions(env)
