"""Episodes that advance together, one step at a time: on the compiled twin, or on stock environments."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.kernels.references import CompiledList
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.railway.episode import CHANGING_FIELDS, Episode, restore_array
from reinforcement_learning.railway.malfunction_draws import MalfunctionDraws, Script, strike_by_script
from reinforcement_learning.railway.simulator import step_all
from reinforcement_learning.scenarios.episode_cache import load_exact_episode
from reinforcement_learning.scenarios.sources import EpisodeKey, Source
from reinforcement_learning.stock.mirror import Mirror, actions_of
from reinforcement_learning.stock.reward_classes import is_modelled, new_rewards
from reinforcement_learning.stock.versions import unknown_version

# Given an env's index, and whether its track or a timetable has changed.
StockListener = Callable[[int, bool], None]


class Engine(ABC):
    """Each episode runs in one of several envs, which are filled in order of their index, and then reused."""

    name: ClassVar[str]

    def __init__(self, rewards: str, after_stock_step: StockListener) -> None:
        self.rewards, self._after_stock_step = rewards, after_stock_step
        self.episodes: CompiledList[Episode] = CompiledList()

    @abstractmethod
    def start(self, env_index: int, source: Source, key: EpisodeKey) -> Episode: ...

    @abstractmethod
    def step(self, env_indices: range) -> list[int]:
        """Carry out the trains' actions in these envs. Returns those whose episode has just ended."""

    @abstractmethod
    def env_state(self, env_index: int) -> dict[str, Any]:
        """What `restore_env` needs to bring a freshly started episode to this point."""

    @abstractmethod
    def restore_env(self, env_index: int, state: dict[str, Any]) -> None: ...

    def catch_up(self, env_index: int, env: RailEnv) -> bool:
        """Read the state of an environment that somebody else steps. False if its episode is not ours."""
        return False

    def env(self, env_index: int) -> RailEnv | None:
        return None

    def score(self, env_index: int, by_penalties: float | None) -> float | None:
        """Of an episode that has ended."""
        return by_penalties


class CompiledEngine(Engine):
    """The twin, with timetables and malfunctions of its own drawing."""

    name = "compiled"
    draws_malfunctions = True

    def __init__(self, rewards: str, after_stock_step: StockListener) -> None:
        super().__init__(rewards, after_stock_step)
        self._scripts: dict[int, Script] = {}  # Apart from the episodes, where a policy could read them.

    def start(self, env_index: int, source: Source, key: EpisodeKey) -> Episode:
        episodes = self.episodes
        if env_index == len(episodes.items) or not source.redraw_episode(episodes.items[env_index], key):
            episodes.put(env_index, source.draw_episode(key, self.rewards))
        self._scripts.pop(env_index, None)
        if script := source.script():
            self._scripts[env_index] = script
        return episodes.items[env_index]

    def step(self, env_indices: range) -> list[int]:
        for env_index in filter(env_indices.__contains__, self._scripts):
            strike_by_script(self._scripts[env_index], self.episodes.items[env_index])
        ended = np.empty(len(env_indices), np.int64)
        first, end = env_indices.start, env_indices.stop
        count = step_all(self.episodes.typed, first, end, ended, self.draws_malfunctions)
        return ended[:count].tolist()

    def env_state(self, env_index: int) -> dict[str, Any]:
        return {name: getattr(self.episodes.items[env_index], name) for name in CHANGING_FIELDS}

    def restore_env(self, env_index: int, state: dict[str, Any]) -> None:
        for name in CHANGING_FIELDS:
            restore_array(getattr(self.episodes.items[env_index], name), state[name])


class ExactEngine(CompiledEngine):
    """The twin, with the stock environment's own episodes and malfunctions, and so with its results."""

    draws_malfunctions = False

    def __init__(self, rewards: str, after_stock_step: StockListener) -> None:
        super().__init__(rewards, after_stock_step)
        self._draws: dict[int, MalfunctionDraws] = {}

    def start(self, env_index: int, source: Source, key: EpisodeKey) -> Episode:
        episode, self._draws[env_index] = load_exact_episode(source, key, self.rewards)
        self.episodes.put(env_index, episode)
        return episode

    def step(self, env_indices: range) -> list[int]:
        for env_index in filter(self._draws.__contains__, env_indices):
            self._draws[env_index].strike(self.episodes.items[env_index])
        ended = super().step(env_indices)
        for env_index in ended:
            del self._draws[env_index]
        return ended


class StockEngine(Engine):
    name = "stock"

    def __init__(self, rewards: str, after_stock_step: StockListener) -> None:
        super().__init__(rewards, after_stock_step)
        self._mirrors: dict[int, Mirror] = {}
        self._actions: dict[int, list[np.ndarray]] = {}

    def start(self, env_index: int, source: Source, key: EpisodeKey) -> Episode:
        mirror = self._mirrors[env_index] = Mirror(source.open_env(key, self.rewards))
        self._actions[env_index] = []
        self.episodes.put(env_index, mirror.episode)
        return mirror.episode

    def step(self, env_indices: range) -> list[int]:
        running = [index for index in env_indices if not self._mirrors[index].episode.clock[0].over]
        for env_index in running:
            self._step_env(env_index)
        return [index for index in running if self._mirrors[index].episode.clock[0].over]

    def _step_env(self, env_index: int) -> None:
        mirror = self._mirrors[env_index]
        self._actions[env_index].append(mirror.episode.trains["action"].copy())
        self._pass_on(env_index, mirror.step(actions_of(mirror.episode)))

    def _pass_on(self, env_index: int, has_changed: bool) -> None:
        if has_changed:
            self.episodes.put(env_index, self._mirrors[env_index].episode)
        self._after_stock_step(env_index, has_changed)

    def env_state(self, env_index: int) -> dict[str, Any]:
        # A seeded environment repeats itself, so the actions so far are its whole state.
        return {"actions": np.array(self._actions[env_index], np.int8)}

    def restore_env(self, env_index: int, state: dict[str, Any]) -> None:
        for actions in state["actions"]:
            self._mirrors[env_index].episode.trains["action"] = actions
            self._step_env(env_index)

    def catch_up(self, env_index: int, env: RailEnv) -> bool:
        if not self._mirrors[env_index].follows(env):
            return False
        self._pass_on(env_index, self._mirrors[env_index].update())
        return True

    def env(self, env_index: int) -> RailEnv:
        return self._mirrors[env_index].env

    def score(self, env_index: int, by_penalties: float | None) -> float | None:
        mirror = self._mirrors[env_index]
        return by_penalties if is_modelled(mirror.env.rewards) else mirror.normalised_reward()


def stock_only_features(sources: list[Source], builder: Builder, rewards: str) -> list[str]:
    """The reasons, if any, why the compiled simulator cannot run these episodes."""
    features = unknown_version() + [feature for source in sources for feature in source.unmodelled_features()]
    if not is_modelled(new_rewards(rewards)):
        features.append(f"the reward class {rewards}")
    if builder.observation.needs_stock_env:
        features.append(f"the observation builder {builder.name}")
    return list(dict.fromkeys(features))


def fastest_engine(sources: list[Source], builder: Builder, rewards: str) -> type[Engine]:
    return StockEngine if stock_only_features(sources, builder, rewards) else CompiledEngine
