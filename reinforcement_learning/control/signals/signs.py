"""Filling in the signs that users' kernels see."""

from typing import Any

import numpy as np

from reinforcement_learning.control.signals.memory import BEST, NOT_SEEN, OTHER, SignalsMemory
from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.railway import signs as columns
from reinforcement_learning.railway.episode import DO_NOTHING, FORWARD, NOWHERE, Episode, Record
from reinforcement_learning.railway.motion import action_towards


@inline_jit
def action_for(episode: Episode, train: Record, after: int) -> int:
    return FORWARD if train.node == NOWHERE else action_towards(episode.nodes[train.node], after)


@jit
def write_signs(
    episodes: Any, memories: Any, first: int, end: int, has_branches: bool, signs: np.ndarray
) -> None:
    for env_index in range(first, end):
        episode, memory = episodes[env_index], memories[env_index]
        for handle, driver in enumerate(memory.drivers):
            is_asked = driver.asked and driver.node == episode.trains[handle].node  # Reward terms come later.
            write_sign(episode, memory, handle, is_asked, has_branches, signs[env_index, handle])


@inline_jit
def write_sign(
    episode: Episode, memory: SignalsMemory, handle: int, is_asked: bool, has_branches: bool, sign: Record
) -> None:
    train, driver = episode.trains[handle], memory.drivers[handle]
    sign.next_stop, sign.stop_here = driver.next_stop, driver.stop_here
    for branch in (BEST, OTHER):
        after = driver.branches[branch] if is_asked else NOWHERE
        sign.branches[branch] = after if has_branches else NOWHERE
        sign.actions[branch] = DO_NOTHING if after == NOWHERE else action_for(episode, train, after)
        if after != NOWHERE:
            sign.outlooks[branch, :] = 0
            sign.outlooks[branch, columns.CLASH] = sign.outlooks[branch, columns.MEETING] = -1
            if branch < driver.branches_seen:
                _write_outlook(episode, memory, train, memory.outlooks[handle, branch], sign.outlooks[branch])


@inline_jit
def _write_outlook(
    episode: Episode, memory: SignalsMemory, train: Record, outlook: Record, row: np.ndarray
) -> None:
    row[columns.CONGESTION] = outlook.congestion
    row[columns.SHUT_IN] = 1 - min(outlook.our_escape, outlook.their_escape)
    if outlook.to_meeting != NOT_SEEN:
        row[columns.MEETING] = outlook.to_meeting
    if outlook.to_clash != NOT_SEEN:
        clock, far_end = episode.clock[0], memory.traffic[episode.nodes[outlook.clash_nodes[1]].opposite]
        they_enter = far_end.soonest - (clock.step - memory.summary[0].surveyed)
        row[columns.CLASH], row[columns.CLASH_TRAINS] = outlook.to_clash, outlook.clash_trains
        row[columns.CLASH_LEAD] = they_enter - outlook.to_clash_end * clock.cell_length / train.max_speed
        row[columns.OPPOSED] = outlook.opposed_cells
