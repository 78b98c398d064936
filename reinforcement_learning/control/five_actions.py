"""Controls whose answers are Flatland's own five actions, none of them masked."""

from typing import Any, ClassVar

import numpy as np

from reinforcement_learning.control.base import Control
from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.railway.episode import (
    DO_NOTHING,
    FORWARD,
    LEFT,
    NOWHERE,
    RIGHT,
    STOP,
    Episode,
    Record,
)
from reinforcement_learning.railway.motion import action_towards, can_depart, is_symmetric_switch
from reinforcement_learning.railway.waits import BLOCKED, CHOSE, note_wait


class FiveActions(Control):
    """A train is asked when it can depart, or leave its cell."""

    name = "five-actions"
    action_names = ("nothing", "left", "forward", "right", "stop")
    unasked_mask = (True,) * 5
    asks_everyone: ClassVar[bool] = False

    def ask(self, env_indices: range, slots: np.ndarray, masks: np.ndarray) -> int:
        first, end = env_indices.start, env_indices.stop
        count = _list_asked(self.episodes.typed, first, end, self.max_trains, self.asks_everyone, slots)
        masks[:count] = True
        return count

    def command(self, env_indices: range, choices: np.ndarray) -> None:
        first, end = env_indices.start, env_indices.stop
        _pass_on_choices(self.episodes.typed, first, end, self.max_trains, choices, self.waits)

    def express(self, env_index: int, handle: int, node: int) -> int:
        episode = self.episodes.items[env_index]
        here = episode.trains[handle].node
        if node == NOWHERE:
            return DO_NOTHING if here == NOWHERE else STOP
        if here == NOWHERE:
            here, node = node, episode.nodes[node].exits[0]
        turns = episode.nodes[here].after_action.tolist()
        return FORWARD if turns[FORWARD - LEFT] == node else LEFT + turns.index(node)


class EveryStep(FiveActions):
    """Every train is asked at every step, for a policy that drives them all by a plan."""

    name = "every-step"
    asks_everyone = True


@inline_jit
def action_matters(train: Record, clock: Record) -> bool:
    """The train can depart, or can leave its cell, in the coming step."""
    if clock.over or train.deadlocked:
        return False
    if train.node == NOWHERE:
        return can_depart(train, clock)
    return train.malfunction == 0 and train.progress + train.max_speed >= clock.cell_length


@inline_jit
def _drive_on(episode: Episode, train: Record) -> int:
    """Roll towards the end of the cell, without leaving it."""
    if train.node == NOWHERE or action_matters(train, episode.clock[0]):
        return DO_NOTHING
    node = episode.nodes[train.node]
    return action_towards(node, node.exits[0]) if is_symmetric_switch(node) else FORWARD


@jit
def _list_asked(
    episodes: Any, first: int, end: int, max_trains: int, everyone: bool, slots: np.ndarray
) -> int:
    count = 0
    for env_index in range(first, end):
        episode = episodes[env_index]
        clock = episode.clock[0]
        for handle in range(len(episode.trains)):
            if (everyone and not clock.over) or action_matters(episode.trains[handle], clock):
                slots[count] = env_index * max_trains + handle
                count += 1
    return count


@jit
def _pass_on_choices(
    episodes: Any, first: int, end: int, max_trains: int, choices: np.ndarray, waits: np.ndarray
) -> None:
    for env_index in range(first, end):
        episode = episodes[env_index]
        for handle in range(len(episode.trains)):
            train, choice = episode.trains[handle], choices[env_index * max_trains + handle]
            train.action = choice if choice >= 0 else _drive_on(episode, train)
            reason = BLOCKED if LEFT <= train.action <= RIGHT else CHOSE
            note_wait(episode, train, waits[env_index * max_trains + handle], reason)
