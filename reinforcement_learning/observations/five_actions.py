"""Decision points and commands for builders whose actions are Flatland's own five."""

from typing import Any

import numpy as np

from reinforcement_learning.railway.compiled import allocating_kernel, inline_kernel
from reinforcement_learning.railway.episode import DO_NOTHING, FORWARD, NOWHERE, Episode, Record
from reinforcement_learning.railway.motion import action_towards, can_depart, is_symmetric_switch

ACTION_NAMES = ("nothing", "left", "forward", "right", "stop")


@inline_kernel
def action_matters(train: Record, clock: Record) -> bool:
    """The train can depart, or can leave its cell, in the coming step."""
    if clock.over or train.deadlocked:
        return False
    if train.node == NOWHERE:
        return can_depart(train, clock)
    return train.malfunction == 0 and train.progress + train.max_speed >= clock.cell_length


@inline_kernel
def _drive_on(episode: Episode, train: Record) -> int:
    """Roll towards the end of the cell, without leaving it."""
    if train.node == NOWHERE or action_matters(train, episode.clock[0]):
        return DO_NOTHING
    node = episode.nodes[train.node]
    return action_towards(node, node.exits[0]) if is_symmetric_switch(node) else FORWARD


@allocating_kernel
def list_asked(episodes: Any, stride: int, slots: np.ndarray) -> int:
    count = 0
    for lane in range(len(episodes)):
        episode = episodes[lane]
        for handle in range(len(episode.trains)):
            if action_matters(episode.trains[handle], episode.clock[0]):
                slots[count] = lane * stride + handle
                count += 1
    return count


@allocating_kernel
def pass_on_choices(episodes: Any, stride: int, choices: np.ndarray) -> None:
    for lane in range(len(episodes)):
        episode = episodes[lane]
        for handle in range(len(episode.trains)):
            train, choice = episode.trains[handle], choices[lane * stride + handle]
            train.action = choice if choice >= 0 else _drive_on(episode, train)
