"""The default builder. A train is asked only at decision points: best branch, other branch, or hold."""

from typing import Any

import numpy as np

from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.observations.route_features import OFF_MAP, SIZE, describe_train
from reinforcement_learning.observations.route_memory import (
    HOLD,
    KEPT_FIELDS,
    RouteMemory,
    new_route_memory,
    new_workspace,
)
from reinforcement_learning.observations.route_rules import weigh_branches
from reinforcement_learning.observations.route_signals import (
    command_trains,
    set_signal,
    start_drivers,
    update_drivers,
)
from reinforcement_learning.policy import Decisions
from reinforcement_learning.railway.compiled import allocating_kernel, inline_kernel
from reinforcement_learning.railway.episode import Episode


class RouteObservation(Builder):
    name = "route"
    size, departure_feature = SIZE, OFF_MAP
    action_count, action_names = 3, ("best", "other", "hold")
    kept_fields = KEPT_FIELDS

    def __init__(self) -> None:
        super().__init__()
        self._workspace = new_workspace()

    def _new_memory(self, episode: Episode, seed: int) -> RouteMemory:
        memory = new_route_memory(episode, seed, self._workspace)
        start_drivers(episode, memory)
        return memory

    def _observe(self, rows: Decisions, everyone: bool) -> int:
        return _observe_all(self.episodes.typed, self.memories.typed, self.stride, everyone, rows)

    def _command(self, choices: np.ndarray) -> None:
        _command_all(self.episodes.typed, self.memories.typed, self.stride, choices)


@allocating_kernel
def _observe_all(episodes: Any, memories: Any, stride: int, everyone: bool, rows: Decisions) -> int:
    count = 0
    for lane in range(len(episodes)):
        count = _observe_one(episodes[lane], memories[lane], lane * stride, everyone, rows, count)
    return count


@inline_kernel
def _observe_one(
    episode: Episode, memory: RouteMemory, first_slot: int, everyone: bool, rows: Decisions, count: int
) -> int:
    update_drivers(episode, memory)
    for handle in range(len(episode.trains)):
        asked = set_signal(episode, memory, handle)
        if asked or everyone:
            describe_train(episode, memory, handle, rows.observation[count])
            asked = asked and weigh_branches(episode, memory, handle, rows.observation[count])
        if asked or everyone:
            for action in range(3):
                rows.mask[count, action] = memory.drivers[handle].legal[action] if asked else action == HOLD
            rows.slot[count] = first_slot + handle if asked else -1
            count += 1
    return count


@allocating_kernel
def _command_all(episodes: Any, memories: Any, stride: int, choices: np.ndarray) -> None:
    for lane in range(len(episodes)):
        command_trains(episodes[lane], memories[lane], choices[lane * stride :])
