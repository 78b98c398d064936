"""The policy and the builder that flatland-rl's own runners construct, without arguments."""

import gc
import os
import sys
import traceback
from contextlib import nullcontext
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any

from flatland.core.env_observation_builder import ObservationBuilder
from flatland.core.policy import Policy as StockPolicy
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.common.code_copies import read_copy
from reinforcement_learning.common.kept_code import adopt_code
from reinforcement_learning.common.user_code import MODULE_NAMES, unpinned
from reinforcement_learning.errors import KitError, first_line, logger, warn_once
from reinforcement_learning.formats.manifest import Manifest
from reinforcement_learning.planning.effort import TimeLimits
from reinforcement_learning.policies.loading import load
from reinforcement_learning.policies.planner import Planner
from reinforcement_learning.policies.player import Player
from reinforcement_learning.policies.shared_flags import share_out_flags
from reinforcement_learning.policies.spec import PolicySettings, parse_policy, variable_for
from reinforcement_learning.railway.episode import DO_NOTHING
from reinforcement_learning.stock.internals import elapsed_steps
from reinforcement_learning.submission.clock import (
    REDIS_EVALUATOR,
    TRAJECTORY_RUNNER,
    PlatformClock,
    process_age,
    stock_pace,
)
from reinforcement_learning.submission.platforms import LIMITS, PLATFORM_VARIABLE, PLATFORMS

DEFAULT_POLICY = "planner"
FALLBACK_VARIABLE, RULE = "FLATLAND_KIT_FALLBACK", "fixed-rule"
# Just inside the Redis evaluator's 600 s and 10 s. The platform has no limit for a step.
REDIS_LIMITS = TimeLimits(first_step=540, step=8)
REDIS_HOURS = 2


def use_bundle(folder: Path) -> None:
    """Make the entry classes play what this bundle holds."""
    bundle = Manifest.read(folder / Manifest.NAME)
    os.environ.update({variable_for(name): str(value) for name, value in bundle.settings.items()})
    os.environ.update(bundle.variables, FLATLAND_KIT_POLICY=unpinned(bundle.policy_in(folder)))
    MODULE_NAMES.update(bundle.modules)
    adopt_code({name: read_copy(folder / "code", name) for name in bundle.code})


def compile_kernels() -> None:
    """For an image's build. An error here stays an error."""
    if fallback := os.environ.pop(FALLBACK_VARIABLE, None):
        _fallback_player(fallback).warm_up()
    SubmissionPolicy()


def _settings_from_variables() -> PolicySettings:
    variables = {name: variable_for(name) for name in PolicySettings.flags()}
    values = {name: text for name, variable in variables.items() if (text := os.environ.get(variable))}
    if os.environ.get(variables["mask"]) == "":  # That removes a stored one.
        values["mask"] = ""
    for unknown in (name for name in os.environ if fnmatch(name, variable_for("*_version"))):
        raise KitError(f"{unknown} is no setting. Name the version with the thing itself, as in route-v1.")
    return PolicySettings.parse(values, variables)


def _platform_clock(under_redis: bool) -> PlatformClock | None:
    if not (name := os.environ.get(PLATFORM_VARIABLE)):
        return None
    if name not in PLATFORMS:
        raise KitError(f"{PLATFORM_VARIABLE} cannot be {name!r}. Choose {' or '.join(PLATFORMS)}.")
    limits: dict[str, Any] = {"total_hours": REDIS_HOURS} if under_redis else {}
    for limit in LIMITS:
        try:
            limits |= {limit: float(text)} if (text := os.environ.get(variable_for(limit))) else {}
        except ValueError:
            raise KitError(f"{variable_for(limit)} cannot be {text!r}. Give a number.") from None
    runner = REDIS_EVALUATOR if under_redis else TRAJECTORY_RUNNER
    return PlatformClock(PLATFORMS[name]._replace(**limits), runner, stock_pace(), process_age())


@cache
def _fallback_player(name: str) -> Player:
    return load(parse_policy(name))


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

    def __init__(self, under_redis: bool = False) -> None:
        _use_one_thread()
        self._fallback, self._has_failed = os.environ.get(FALLBACK_VARIABLE), False
        self._player: Player | None = None
        self._clock: PlatformClock | None = None
        try:
            self._load(os.environ.get("FLATLAND_KIT_POLICY") or DEFAULT_POLICY, under_redis)
        except (Exception, SystemExit):
            if not self._fallback:
                raise
            self._note_failure()

    def _load(self, name: str, under_redis: bool) -> None:
        (spec,) = share_out_flags([parse_policy(name, _settings_from_variables())])
        player = load(spec)
        logger.info(f"flatland-kit plays {name}.")
        player.warm_up()
        limits, self._clock = REDIS_LIMITS if under_redis else TimeLimits(), _platform_clock(under_redis)
        if self._clock:  # The runner keeps every row, and would spend a sixth of its time on garbage.
            gc.set_threshold(100_000)
        player.limits = limits._replace(seconds_left=self._clock.seconds_left) if self._clock else limits
        if isinstance(player.policy, Planner):
            player.policy.limits = player.limits
        self._player = player

    def act_many(self, handles: list[int], observations: Any, **_: Any) -> dict[int, int]:
        env = observations[0]
        if not isinstance(env, RailEnv):
            raise KitError(
                "SubmissionPolicy needs reinforcement_learning.submission.SubmissionObservation as builder."
            )
        self._has_failed &= elapsed_steps(env) > 0
        with self._clock.thinking(env) if self._clock else nullcontext():
            if self._player and not self._has_failed:
                try:
                    return self._player.actions(env)
                except (Exception, SystemExit):
                    if not self._fallback:
                        raise
                    self._note_failure()
            return self._fallback_actions(env)

    def _note_failure(self) -> None:
        """The platform discards every result if one process fails."""
        traceback.print_exc()
        logger.error(f"The policy has failed, so {self._fallback} plays the rest of this episode.")
        self._has_failed = True

    def _fallback_actions(self, env: RailEnv) -> dict[int, int]:
        try:
            return _fallback_player(str(self._fallback)).actions(env)
        except Exception as error:  # The same fault may well hit both.
            warn_once(f"{self._fallback} has failed too ({first_line(error)}). The trains get no orders.")
            return dict.fromkeys(env.get_agent_handles(), DO_NOTHING)
