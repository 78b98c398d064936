"""Episodes that advance together, one step at a time: on the compiled twin, or on stock environments."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.kernels.compiled_list import CompiledList
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.railway.episode import CHANGING_FIELDS, Episode, restore_array
from reinforcement_learning.railway.malfunction_draws import MalfunctionDraws
from reinforcement_learning.railway.simulator import step_all
from reinforcement_learning.scenarios.episode_cache import load_exact_episode
from reinforcement_learning.scenarios.sources import EpisodeKey, Source
from reinforcement_learning.stock.mirror import Mirror, actions_of
from reinforcement_learning.stock.reward_classes import is_modelled, new_rewards
from reinforcement_learning.stock.versions import unknown_version


class Engine(ABC):
    """Each episode runs in a numbered *lane*. Lanes are filled in order, and then reused."""

    name: ClassVar[str]

    def __init__(self, rewards: str) -> None:
        self.rewards = rewards
        self.episodes: CompiledList[Episode] = CompiledList()

    @abstractmethod
    def start(self, lane: int, source: Source, key: EpisodeKey) -> Episode: ...

    @abstractmethod
    def step(self, lanes: range) -> list[int]:
        """Carry out the trains' actions in these lanes. Returns those whose episode has just ended."""

    @abstractmethod
    def lane_state(self, lane: int) -> dict[str, Any]:
        """What `restore_lane` needs to bring a freshly started episode to this point."""

    @abstractmethod
    def restore_lane(self, lane: int, state: dict[str, Any]) -> None: ...

    def catch_up(self, lane: int, env: RailEnv) -> bool:
        """Read the state of an environment that somebody else steps. False if its episode is not ours."""
        return False

    def env(self, lane: int) -> RailEnv | None:
        return None


class CompiledEngine(Engine):
    """The twin, with timetables and malfunctions of its own drawing."""

    name = "compiled"
    draws_malfunctions = True

    def start(self, lane: int, source: Source, key: EpisodeKey) -> Episode:
        episodes = self.episodes
        if lane == len(episodes.items) or not source.redraw_episode(episodes.items[lane], key):
            episodes.put(lane, source.draw_episode(key, self.rewards))
        return episodes.items[lane]

    def step(self, lanes: range) -> list[int]:
        ended = np.empty(len(lanes), np.int64)
        count = step_all(self.episodes.typed, lanes.start, lanes.stop, ended, self.draws_malfunctions)
        return ended[:count].tolist()

    def lane_state(self, lane: int) -> dict[str, Any]:
        return {name: getattr(self.episodes.items[lane], name) for name in CHANGING_FIELDS}

    def restore_lane(self, lane: int, state: dict[str, Any]) -> None:
        for name in CHANGING_FIELDS:
            restore_array(getattr(self.episodes.items[lane], name), state[name])


class ExactEngine(CompiledEngine):
    """The twin, with the stock environment's own episodes and malfunctions, and so with its results."""

    draws_malfunctions = False

    def __init__(self, rewards: str) -> None:
        super().__init__(rewards)
        self._draws: dict[int, MalfunctionDraws] = {}

    def start(self, lane: int, source: Source, key: EpisodeKey) -> Episode:
        episode, self._draws[lane] = load_exact_episode(source, key, self.rewards)
        self.episodes.put(lane, episode)
        return episode

    def step(self, lanes: range) -> list[int]:
        for lane in filter(self._draws.__contains__, lanes):
            self._draws[lane].strike(self.episodes.items[lane])
        ended = super().step(lanes)
        for lane in ended:
            del self._draws[lane]
        return ended


class StockEngine(Engine):
    name = "stock"

    def __init__(self, rewards: str) -> None:
        super().__init__(rewards)
        self._mirrors: dict[int, Mirror] = {}
        self._actions: dict[int, list[np.ndarray]] = {}

    def start(self, lane: int, source: Source, key: EpisodeKey) -> Episode:
        mirror = self._mirrors[lane] = Mirror(source.open_env(key, self.rewards))
        self._actions[lane] = []
        self.episodes.put(lane, mirror.episode)
        return mirror.episode

    def step(self, lanes: range) -> list[int]:
        running = [lane for lane in lanes if not self._mirrors[lane].episode.clock[0].over]
        for lane in running:
            self._step_lane(lane)
        return [lane for lane in running if self._mirrors[lane].episode.clock[0].over]

    def _step_lane(self, lane: int) -> None:
        mirror = self._mirrors[lane]
        self._actions[lane].append(mirror.episode.trains["action"].copy())
        mirror.step(actions_of(mirror.episode))

    def lane_state(self, lane: int) -> dict[str, Any]:
        # A seeded environment repeats itself, so the actions so far are its whole state.
        return {"actions": np.array(self._actions[lane], np.int8)}

    def restore_lane(self, lane: int, state: dict[str, Any]) -> None:
        for actions in state["actions"]:
            self._mirrors[lane].episode.trains["action"] = actions
            self._step_lane(lane)

    def catch_up(self, lane: int, env: RailEnv) -> bool:
        if not self._mirrors[lane].follows(env):
            return False
        self._mirrors[lane].update()
        return True

    def env(self, lane: int) -> RailEnv:
        return self._mirrors[lane].env


def stock_only_features(sources: list[Source], builder: Builder, rewards: str) -> list[str]:
    """The reasons, if any, why the compiled simulator cannot run these episodes."""
    features = unknown_version() + [feature for source in sources for feature in source.unmodelled_features()]
    if not is_modelled(new_rewards(rewards)):
        features.append(f"the reward class {rewards}")
    if builder.observation.needs_stock_env:
        features.append(f"the observation builder {builder.name}")
    return list(dict.fromkeys(features))


def fastest_engine(sources: list[Source], builder: Builder, rewards: str) -> Engine:
    return StockEngine(rewards) if stock_only_features(sources, builder, rewards) else CompiledEngine(rewards)
