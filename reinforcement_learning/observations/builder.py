"""What all builders share: serving many episodes in batches, and serving a stock `RailEnv`."""

import operator
from typing import Any, ClassVar

import numpy as np
from flatland.core.env_observation_builder import ObservationBuilder
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.errors import KitError
from reinforcement_learning.policy import Decisions
from reinforcement_learning.railway.bridge import Mirror
from reinforcement_learning.railway.compiled import CompiledList
from reinforcement_learning.railway.episode import Episode


class Builder(ObservationBuilder):
    """Each step takes one `observe` and then one `command`.

    A train's slot is its episode's lane times `stride`, plus its handle.
    """

    name: str
    layout_version: ClassVar[int] = 1  # Raise it whenever a value or an action changes its meaning.
    needs_stock_env: ClassVar[bool] = False
    kept_fields: ClassVar[tuple[str, ...]] = ()  # The parts of a memory that last from step to step.
    departure_feature: int | None = None  # The value, if any, that is positive only off the map.
    size: int
    action_count: int
    action_names: tuple[str, ...]

    def __init__(self) -> None:
        super().__init__()
        self._mirror: Mirror | None = None

    def layout(self) -> dict[str, Any]:
        """All that a checkpoint must know to rebuild this builder, and to refuse another."""
        return {
            "name": self.name,
            "version": self.layout_version,
            "size": self.size,
            "actions": self.action_count,
        }

    def open(self, episodes: CompiledList[Episode], lanes: int, stride: int) -> None:
        self.episodes, self.stride = episodes, stride
        self.memories: CompiledList[Any] = CompiledList()
        self._choices = np.zeros(lanes * stride, np.int64)
        self._rows = Decisions(
            slot=np.zeros(lanes * stride, np.int64),
            observation=np.zeros((lanes * stride, self.size), np.float32),
            mask=np.zeros((lanes * stride, self.action_count), bool),
        )

    def start(self, lane: int, seed: int, env: RailEnv | None = None) -> None:
        self.memories.put(lane, self._new_memory(self.episodes.items[lane], seed))

    def observe(self) -> Decisions:
        """The trains that must choose now, in all running episodes."""
        count = self._observe(self._rows, everyone=False)
        return Decisions(*(column[:count].copy() for column in self._rows[:3] if column is not None))

    def command(self, slots: np.ndarray, choices: np.ndarray) -> None:
        """Set every train's Flatland action: from the choices, and by driving on for all others."""
        if choices.shape != slots.shape or choices.dtype.kind not in "iu":
            raise KitError(f"The policy must return {len(slots)} whole numbers, one for each decision.")
        if len(choices) and (choices.min() < 0 or choices.max() >= self.action_count):
            wrong = choices[(choices < 0) | (choices >= self.action_count)][0]
            raise KitError(
                f"The policy chose action {wrong}, but the {self.name} observation has 0 to "
                f"{self.action_count - 1} ({', '.join(self.action_names)}). Return one of those."
            )
        self._choices.fill(-1)
        self._choices[slots] = choices
        self._command(self._choices)

    def lane_state(self, lane: int) -> dict[str, Any]:
        return {name: getattr(self.memories.items[lane], name) for name in self.kept_fields}

    def restore_lane(self, lane: int, state: dict[str, Any]) -> None:
        for name in self.kept_fields:
            getattr(self.memories.items[lane], name)[:] = state[name]

    def follow(self, env: RailEnv) -> bool:
        """Catch up with a stock environment. True if its episode is new to us."""
        if self._mirror is not None and self._mirror.follows(env):
            self._mirror.update()
            return False
        self._mirror = Mirror(env)
        episodes: CompiledList[Episode] = CompiledList()
        episodes.put(0, self._mirror.episode)
        self.open(episodes, lanes=1, stride=len(env.agents))
        self.start(0, seed=0, env=env)
        return True

    def _new_memory(self, episode: Episode, seed: int) -> Any:
        """The arrays that this builder keeps for one episode, as a named tuple."""
        raise NotImplementedError

    def _observe(self, rows: Decisions, everyone: bool) -> int:
        """Fill a row for each train that is asked, and count them.

        With `everyone`, fill a row for every train, and give those that are not asked the slot -1.
        """
        raise NotImplementedError

    def _command(self, choices: np.ndarray) -> None:
        """`choices` is indexed by slot, with -1 for trains that gave none."""
        raise NotImplementedError

    # The interface of flatland-rl's ObservationBuilder, for use in a loop of one's own.

    def set_env(self, env: RailEnv) -> None:
        self.env = env

    def reset(self, env: RailEnv | None = None) -> None:
        # The map is read at the first observation, because flatland-rl 4.2 calls this before it is whole.
        self.env = self.env if env is None else env
        self._mirror = None

    def get_many(self, handles: list[int] | None = None) -> dict[int, np.ndarray]:
        """Also sets `deciding`, the handles that have a choice now, and `masks`, a row for each handle."""
        self.follow(self.env)
        self._observe(self._rows, everyone=True)
        self.deciding: list[int] = np.flatnonzero(self._rows.slot >= 0).tolist()
        self.masks = self._rows.mask.copy()
        return {handle: self._rows.observation[handle].copy() for handle in handles or ()}

    def get(self, handle: int = 0) -> np.ndarray:
        return self.get_many([handle])[handle]

    def env_actions(self, choices: dict[int, int]) -> dict[int, int]:
        """Flatland actions for all trains, from the choices of those in `deciding`."""
        handles = np.array(list(choices), np.int64)
        self.command(handles, np.array([operator.index(choice) for choice in choices.values()], np.int64))
        return self.commanded_actions()

    def commanded_actions(self) -> dict[int, int]:
        return dict(enumerate(self.episodes.items[0].trains["action"].tolist()))
