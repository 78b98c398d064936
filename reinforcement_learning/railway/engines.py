"""Episodes that advance together, one step at a time: on the compiled twin, or on stock environments."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.railway.bridge import Mirror
from reinforcement_learning.railway.compiled import CompiledList
from reinforcement_learning.railway.episode import CHANGING_FIELDS, Episode
from reinforcement_learning.railway.simulator import step_all
from reinforcement_learning.railway.sources import Source, Ticket


class Engine(ABC):
    """Each episode runs in a numbered *lane*. Lanes are filled in order, and then reused."""

    def __init__(self, rewards: str) -> None:
        self.rewards = rewards
        self.episodes: CompiledList[Episode] = CompiledList()

    @abstractmethod
    def start(self, lane: int, source: Source, ticket: Ticket) -> Episode: ...

    @abstractmethod
    def step(self) -> list[int]:
        """Carry out the trains' actions in all running episodes. Returns the lanes that have just ended."""

    @abstractmethod
    def lane_state(self, lane: int) -> dict[str, Any]:
        """What `restore_lane` needs to bring a freshly started episode to this point."""

    @abstractmethod
    def restore_lane(self, lane: int, state: dict[str, Any]) -> None: ...

    def env(self, lane: int) -> RailEnv | None:
        return None


class CompiledEngine(Engine):
    def start(self, lane: int, source: Source, ticket: Ticket) -> Episode:
        episode = source.draw_episode(ticket, self.rewards)
        self.episodes.put(lane, episode)
        return episode

    def step(self) -> list[int]:
        ended = np.empty(len(self.episodes.items), np.int64)
        return ended[: step_all(self.episodes.typed, ended)].tolist()

    def lane_state(self, lane: int) -> dict[str, Any]:
        return {name: getattr(self.episodes.items[lane], name) for name in CHANGING_FIELDS}

    def restore_lane(self, lane: int, state: dict[str, Any]) -> None:
        for name in CHANGING_FIELDS:
            getattr(self.episodes.items[lane], name)[:] = state[name]


class StockEngine(Engine):
    def __init__(self, rewards: str) -> None:
        super().__init__(rewards)
        self._mirrors: dict[int, Mirror] = {}
        self._actions: dict[int, list[np.ndarray]] = {}

    def start(self, lane: int, source: Source, ticket: Ticket) -> Episode:
        mirror = self._mirrors[lane] = Mirror(source.open_env(ticket, self.rewards))
        self._actions[lane] = []
        self.episodes.put(lane, mirror.episode)
        return mirror.episode

    def step(self) -> list[int]:
        running = [lane for lane, mirror in self._mirrors.items() if not mirror.episode.clock[0].over]
        for lane in running:
            self._step_lane(lane)
        return [lane for lane in running if self._mirrors[lane].episode.clock[0].over]

    def _step_lane(self, lane: int) -> None:
        mirror = self._mirrors[lane]
        self._actions[lane].append(mirror.episode.trains["action"].copy())
        mirror.step(mirror.actions())

    def lane_state(self, lane: int) -> dict[str, Any]:
        # A seeded environment repeats itself, so the actions so far are its whole state.
        return {"actions": np.array(self._actions[lane], np.int8)}

    def restore_lane(self, lane: int, state: dict[str, Any]) -> None:
        for actions in state["actions"]:
            self._mirrors[lane].episode.trains["action"] = actions
            self._step_lane(lane)

    def env(self, lane: int) -> RailEnv:
        return self._mirrors[lane].env
