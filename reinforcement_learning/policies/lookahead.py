"""Playing a policy that samples its actions with the best of several simulated futures.

A seed fixes all of the policy's sampling, by train and step. Each future plays on with another seed and no
new breakdowns, and the real episode follows the seed that did best.
"""

import numpy as np

from reinforcement_learning.batches import Decisions
from reinforcement_learning.envs.engines import CompiledEngine
from reinforcement_learning.envs.vector import BaseVectorEnv
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.observations.registry import builder_for
from reinforcement_learning.policy import Policy
from reinforcement_learning.railway.episode import DONE, NOWHERE, UNREACHABLE, Episode, copy_episode
from reinforcement_learning.scenarios.sources import EpisodeKey, Purpose, Source

SEARCHES = 12  # In an episode, at least.
# For all futures of one search. It counts work and not time, so that results repeat, and takes a few seconds.
MOST_TRAIN_STEPS = 1_200_000
ARRIVAL_WEIGHT = 0.05


class Lookahead:
    """For the one episode in lane 0 of `env`."""

    def __init__(self, policy: Policy, builder: Builder, env: BaseVectorEnv, futures: int) -> None:
        self._policy, self._env, self._count = policy, env, futures
        self._builder = builder_for(builder.layout(), "This policy")
        self._horizon = max(MOST_TRAIN_STEPS // (futures * env.stride), 2)
        self._interval = min(int(env.episode(0).clock[0].step_limit) // SEARCHES + 1, self._horizon // 2)
        self._seed = self._seeds_tried = self._next_search = 0

    def act(self, decisions: Decisions) -> np.ndarray:
        if decisions.step[0] >= self._next_search:
            self._next_search = decisions.step[0] + self._interval
            self._search(decisions)
        return self._sample(decisions, np.array([self._seed]))

    def _search(self, decisions: Decisions) -> None:
        """The present seed is one of the candidates, and wins a tie."""
        stride, count = self._env.stride, self._count
        seeds = np.array([self._seed, *range(self._seeds_tried + 1, self._seeds_tried + count)])
        self._seeds_tried += count - 1
        futures = BaseVectorEnv(CompiledEngine("default"), self._builder, count, stride)
        present, state = _Present(self._env.episode(0)), self._env.builder.control.lane_state(0)
        for lane in range(count):
            futures.start(lane, present, EpisodeKey(Purpose.EVALUATION, 0))
            self._builder.control.restore_lane(lane, state)
            self._policy.copy_slots(slice(0, stride), slice((lane + 1) * stride, (lane + 2) * stride))
        asked = futures.set_decisions(
            [(decisions.slot + lane * stride, *decisions[1:3]) for lane in range(count)]
        )
        for _ in range(self._horizon):
            # To the policy, the futures' slots follow those of the real episode.
            asked = futures.step(self._sample(asked._replace(slot=asked.slot + stride), seeds)).decisions
            if len(futures.idle) == count:
                break
        self._seed = seeds[np.argmax([_prospect(futures.episode(lane)) for lane in range(count)])]

    def _sample(self, decisions: Decisions, seeds: np.ndarray) -> np.ndarray:
        if not len(decisions.slot):
            return decisions.slot
        self._policy.act_batch(decisions)
        assert self._policy.preferences
        running = self._policy.preferences.values.cumsum(axis=1, dtype=np.float64)
        draws = _uniform(seeds[decisions.episode], decisions.handle, decisions.step)
        return (running <= draws[:, None] * running[:, -1:]).sum(axis=1)


class _Present(Source):
    """Its futures have no breakdowns, and so read no random state."""

    name = "future"

    def __init__(self, episode: Episode) -> None:
        self._episode = episode._replace(disruptions=episode.disruptions[:0])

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
        cells = episode.distances[
            trains["goal"], np.where(trains["node"] == NOWHERE, trains["start"], trains["node"])
        ]
        start = np.where(
            trains["deadlocked"], clock.step_limit, np.maximum(trains["earliest_departure"], clock.step)
        )
        arrival = start + cells * (cells < UNREACHABLE) * (clock.cell_length / trains["max_speed"])
        worth += ARRIVAL_WEIGHT * np.sum(arrival <= clock.step_limit)
        worth -= np.maximum(arrival - trains["latest_arrival"], 0).sum() / clock.step_limit
    return float(worth)
