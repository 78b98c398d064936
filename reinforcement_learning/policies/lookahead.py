"""Playing a policy that samples its actions with the best of several simulated futures.

A seed and a bias for each action fix all of a train's sampling. Each future draws those anew for some
trains, and plays on with no new breakdowns. The real episode follows the future that did best.
"""

import time
from typing import NamedTuple

import numpy as np

from reinforcement_learning.common.batches import Decisions
from reinforcement_learning.envs.engines import CompiledEngine
from reinforcement_learning.envs.vector import BaseVectorEnv
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.observations.registry import make_builder
from reinforcement_learning.planning.effort import TimeLimits
from reinforcement_learning.policies.abilities import hidden_states_of, preferences_of
from reinforcement_learning.policy import Policy
from reinforcement_learning.railway.episode import DONE, NOWHERE, UNREACHABLE, Episode, copy_episode
from reinforcement_learning.scenarios.sources import EpisodeKey, Purpose, Source

FEWEST_SEARCHES, MOST_SEARCHES = 12, 48  # In an episode.
# Budgets count work and not time, so that results repeat.
MOST_TRAIN_STEPS = 1_200_000  # For all futures of one search, which then takes a few seconds.
EPISODE_TRAIN_STEPS = 20_000_000  # Sets the number of searches.
# The most that a future changes. Changing all trains would lose what earlier searches have found.
PUNCTUAL_SHARE, PENALISED_SHARE = 0.25, 0.6
BIAS_SPREAD = 5.0  # In logits. A trained policy is so sure of itself that new seeds alone change little.
UNBIASED_SHARE = 0.4  # Of the changed trains, so that a bias can be taken back.
ARRIVAL_WEIGHT = 0.06


class Noise(NamedTuple):
    """By future and train."""

    seeds: np.ndarray
    biases: np.ndarray  # Also by action.


class Lookahead:
    """For the one episode that `env` runs."""

    def __init__(
        self, policy: Policy, builder: Builder, env: BaseVectorEnv, futures: int, limits: TimeLimits
    ) -> None:
        self._limits, self._search_seconds = limits, 0.0
        self._policy, self._env, self._count = policy, env, futures
        self._builder = make_builder(layout=builder.layout())
        step_limit = int(env.episode(0).clock[0].step_limit)
        self._horizon = max(MOST_TRAIN_STEPS // (futures * env.max_trains), 2)
        mean_search = futures * env.max_trains * min(self._horizon, step_limit // 2 + 1)
        searches = min(max(EPISODE_TRAIN_STEPS // mean_search, FEWEST_SEARCHES), MOST_SEARCHES)
        self._interval, self._next_search = min(step_limit // searches + 1, self._horizon // 2), 0
        shape, action_count = (1, env.max_trains), len(builder.control.action_names)
        self._noise = Noise(np.zeros(shape, np.int64), np.zeros((*shape, action_count)))
        self._biases_last = False  # Beyond the next search.
        self._is_penalised = np.zeros(env.max_trains, bool)  # In the best future so far.
        self._random = np.random.default_rng(0)

    def act(self, decisions: Decisions) -> np.ndarray:
        if decisions.step[0] >= self._next_search:
            self._search_if_affordable(decisions)
        return self._sample(decisions, self._noise)

    def _search_if_affordable(self, decisions: Decisions) -> None:
        """Short of time, it spreads the searches that it can afford over the rest of the episode."""
        step, seconds = int(decisions.step[0]), self._limits.seconds_left()
        is_affordable = seconds > self._search_seconds
        if not (self._biases_last and is_affordable):
            self._noise.biases.fill(0.0)
        if not is_affordable:
            return
        steps_left = int(self._env.episode(0).clock[0].step_limit) - step
        # Futures that end early would miss the harm of holding a train back for good.
        self._biases_last = steps_left <= self._horizon
        self._next_search = step + max(self._interval, int(steps_left * self._search_seconds / seconds))
        began = time.perf_counter()
        self._search(decisions, began + min(seconds, self._limits.step))
        self._search_seconds = time.perf_counter() - began

    def _draw_noise(self) -> Noise:
        """The first future keeps the present noise, and wins a tie. The others change few trains or many."""
        count, random = self._count, self._random
        shares = np.where(self._is_penalised, PENALISED_SHARE, PUNCTUAL_SHARE) * random.random((count, 1))
        is_changed = random.random(shares.shape) < shares
        is_changed[0] = False
        biases = random.normal(0, BIAS_SPREAD, (count, *self._noise.biases.shape[1:]))
        biases[random.random(shares.shape) < UNBIASED_SHARE] = 0.0
        return Noise(
            np.where(is_changed, random.integers(1 << 30, size=(count, 1)), self._noise.seeds),
            np.where(is_changed[..., None], biases, self._noise.biases),
        )

    def _search(self, decisions: Decisions, deadline: float) -> None:
        max_trains, count, noise = self._env.max_trains, self._count, self._draw_noise()
        present, state = _Present(self._env.episode(0)), self._env.builder.control.env_state(0)
        futures = BaseVectorEnv(self._builder, [present], "default", count, CompiledEngine)
        hidden = hidden_states_of(self._policy)
        remembered = hidden.state(futures.slots_of(0))
        for env_index in range(count):
            futures.start(env_index, present, EpisodeKey(Purpose.EVALUATION, 0))
            self._builder.control.restore_env(env_index, state)
            hidden.restore(futures.slots_of(env_index + 1), remembered)
        copies = [(decisions.slot + env_index * max_trains, *decisions[1:3]) for env_index in range(count)]
        asked = futures.set_decisions(copies)
        for _ in range(self._horizon):
            # To the policy, the futures' slots follow those of the real episode.
            asked, _ = futures.advance(self._sample(asked._replace(slot=asked.slot + max_trains), noise))
            if len(futures.idle) == count or time.perf_counter() > deadline:
                break
        best = int(np.argmax([_prospect(futures.episode(env_index)) for env_index in range(count)]))
        self._noise = Noise(noise.seeds[[best]], noise.biases[[best]])
        self._is_penalised = futures.episode(best).penalties.sum(axis=1) < 0

    def _sample(self, decisions: Decisions, noise: Noise) -> np.ndarray:
        if not len(decisions.slot):
            return decisions.slot
        self._policy.act_batch(decisions)
        preferences = preferences_of(self._policy)
        assert preferences
        weights, trains = preferences.values, (decisions.episode, decisions.handle)
        if self._biases_last or decisions.step[0] < self._next_search:
            weights = weights * np.exp(noise.biases[trains])
        running = weights.cumsum(axis=1, dtype=np.float64)
        draws = _uniform(noise.seeds[trains], decisions.handle, decisions.step)
        return (running <= draws[:, None] * running[:, -1:]).sum(axis=1)


class _Present(Source):
    """Its futures have no breakdowns, and so read no random state."""

    name = "future"

    def __init__(self, episode: Episode) -> None:
        self._episode = episode._replace(disruptions=episode.disruptions[:0])
        self.train_count = len(episode.trains)

    def open_env(self, key: EpisodeKey, rewards: str) -> None:
        raise NotImplementedError("A future runs only on the twin.")

    def draw_episode(self, key: EpisodeKey, rewards: str) -> Episode:
        return copy_episode(self._episode)


def _uniform(*keys: np.ndarray) -> np.ndarray:
    """Numbers in [0, 1) that depend on nothing but their keys, by a multiply-xorshift hash."""
    bits = np.zeros(len(keys[0]), np.uint64)
    for key in (*keys, keys[0]):
        bits = (bits + key.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(32)
    return (bits >> np.uint64(11)) / 2.0**53


def _prospect(episode: Episode) -> float:
    """The score, up to a constant. If the episode has not ended, all trains go on unhindered."""
    trains, clock = episode.trains, episode.clock[0]
    worth = episode.penalties.sum() / clock.step_limit + ARRIVAL_WEIGHT * np.sum(trains["state"] == DONE)
    if not clock.over:
        trains = trains[trains["state"] != DONE]
        nodes = np.where(trains["node"] == NOWHERE, trains["start"], trains["node"])
        cells = episode.distances[trains["goal"], nodes]
        start = np.maximum(trains["earliest_departure"], clock.step)
        start[trains["deadlocked"]] = clock.step_limit
        arrival = start + cells * (cells < UNREACHABLE) * (clock.cell_length / trains["max_speed"])
        worth += ARRIVAL_WEIGHT * np.sum(arrival <= clock.step_limit)
        worth -= np.maximum(arrival - trains["latest_arrival"], 0).sum() / clock.step_limit
    return float(worth)
