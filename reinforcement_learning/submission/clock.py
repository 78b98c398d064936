"""Sharing out a platform's total time, so that a slow host thinks less and still finishes.

The runner's own time comes first. Each episode gets a share of the rest, by its size. That needs no memory of
other episodes, as the platform gives each a process of its own.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import psutil
from flatland.envs.rail_env import RailEnv
from flatland.envs.rail_env_action import RailEnvActions

from reinforcement_learning.scenarios.suites import trial_env
from reinforcement_learning.stock.internals import elapsed_steps, forget_other_maps, step_limit
from reinforcement_learning.submission.platforms import Platform

USABLE_SHARE = 0.9  # Of a limit. The rest is for errors of the estimates.
EQUAL_SHARE = 0.5  # Of the spare time, as all episodes count the same. The rest goes by their size.
GUESS_WEIGHT = 0.01  # The first guess at the runner's pace counts as this share of all train-steps.
GUESS_ERROR = 0.25  # The runner may be slower than that guess by this share.


class Runner(NamedTuple):
    """Its costs are for a train-step, in train-steps of a small `RailEnv`."""

    step_cost: float
    log_cost: float  # Paid after the last step, where no policy can time it.
    restarts: bool  # It starts a new process for each episode.


TRAJECTORY_RUNNER = Runner(step_cost=3, log_cost=0.75, restarts=True)  # With a snapshot at every step.
REDIS_EVALUATOR = Runner(step_cost=2.5, log_cost=0, restarts=False)


def stock_pace() -> float:
    """This host's seconds for a train-step of a small stock environment."""
    env = trial_env()
    forward = dict.fromkeys(env.get_agent_handles(), RailEnvActions.MOVE_FORWARD)
    began = time.perf_counter()
    while not env.dones["__all__"]:
        env.step(forward)
    seconds = time.perf_counter() - began
    forget_other_maps()
    return seconds / (len(forward) * elapsed_steps(env))


def process_age() -> float:
    return time.time() - psutil.Process().create_time()


class PlatformClock:
    def __init__(self, platform: Platform, runner: Runner, stock_pace: float, start_seconds: float) -> None:
        """`start_seconds` have passed since this process began."""
        starts = platform.episodes if runner.restarts else 1
        self._total, self._starts = 3600 * platform.total_hours, starts * start_seconds
        self._episode_seconds = 60 * (platform.scenario_minutes or float("inf")) - start_seconds
        self._episodes_left, self._train_steps_left = platform.episodes, platform.train_steps
        self._runner_train_steps = GUESS_WEIGHT * platform.train_steps
        self._runner_seconds = self._runner_train_steps * runner.step_cost * stock_pace
        self._with_logs = 1 + runner.log_cost / runner.step_cost
        self._doubt = GUESS_ERROR * self._runner_seconds * self._with_logs
        self._env: RailEnv | None = None
        self._step = self._size = 0
        self._began = self._episode_began = self._step_began = self._step_ended = time.perf_counter()
        self._thought = 0.0  # In this episode, before this step.

    @contextmanager
    def thinking(self, env: RailEnv) -> Iterator[None]:
        """Around each step's decisions. All time between two of them is the runner's."""
        self._step_began = time.perf_counter()
        if self._env is not None:
            self._runner_seconds += self._step_began - self._step_ended
            self._runner_train_steps += len(env.agents)
        if env is not self._env or elapsed_steps(env) < self._step:
            self._begin_episode(env)
        self._step = elapsed_steps(env)
        yield
        self._step_ended = time.perf_counter()
        self._thought += self._step_ended - self._step_began

    def seconds_left(self) -> float:
        """For all further thinking in this episode."""
        pace = self._runner_seconds / self._runner_train_steps * self._with_logs
        train_steps = max(self._train_steps_left, self._size)
        # The doubt fades as the runner's pace is measured.
        doubt = self._doubt * train_steps / self._runner_train_steps
        reserve = max((1 - USABLE_SHARE) * self._total, doubt)
        used = self._starts + self._episode_began - self._began
        spare = self._total - reserve - used - pace * train_steps
        share = EQUAL_SHARE / max(self._episodes_left, 1) + (1 - EQUAL_SHARE) * self._size / train_steps
        allowed = min(share * spare, USABLE_SHARE * self._episode_seconds - pace * self._size)
        return max(allowed - self._thought - (time.perf_counter() - self._step_began), 0.0)

    def _begin_episode(self, env: RailEnv) -> None:
        if self._env is not None:
            self._episodes_left -= 1
            self._train_steps_left -= self._size
        self._env, self._size = env, len(env.agents) * (step_limit(env) or 1)
        self._episode_began, self._thought = self._step_began, 0.0
