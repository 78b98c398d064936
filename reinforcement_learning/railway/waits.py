"""Why a train stands, and for whom it waits. Controls write this down; fates and replays read it."""

import numpy as np

from reinforcement_learning.kernels.compiler import inline_jit
from reinforcement_learning.railway.episode import (
    BROKEN,
    NOBODY,
    NOWHERE,
    STOPPED,
    UNREACHABLE,
    Episode,
    Record,
    record_type,
)
from reinforcement_learning.railway.motion import can_come_towards, can_depart, steps_for

# A train that was told to move, and still stands, is BLOCKED.
REASON_NAMES = ("blocked", "chose", "masked")
BLOCKED, CHOSE, MASKED = range(3)
MASK_NAMES = ("trap_mask", "standoff_mask", "order_mask", "mask")  # As their flags. The last is a user's.
TRAP_MASK, STANDOFF_MASK, ORDER_MASK, USERS_MASK = range(4)

WAIT = record_type(
    reason="i1",  # In the latest step.
    steps="i4",  # For which it has stood on the map, breakdowns not counted.
    was_off_map="?",
    steps_before_departure="3i4",  # By reason, for as long as it could still have arrived.
    blockers="2i4",  # The train in its way on each way on. With one way, both are the same.
    mask="i1",  # The one that acts, if the reason is MASKED.
    steps_masked="4i4",  # Before departure, by mask.
)


@inline_jit
def note_wait(episode: Episode, train: Record, wait: Record, reason: int) -> None:
    """For every train, before every step."""
    wait.reason = reason
    if train.node != NOWHERE:
        wait.steps = wait.steps + 1 if train.state == STOPPED else wait.steps * (train.state == BROKEN)
        return
    wait.was_off_map = True
    if can_depart(train, episode.clock[0]) and _can_still_arrive(episode, train):
        wait.steps_before_departure[reason] += 1
        wait.steps_masked[wait.mask] += reason == MASKED


@inline_jit
def _can_still_arrive(episode: Episode, train: Record) -> bool:
    """With the railway to itself, if it appears on the map in the coming step."""
    cells, clock = episode.distances[train.goal, train.start], episode.clock[0]
    return cells < UNREACHABLE and clock.step + 1 + steps_for(cells, train, clock) <= clock.step_limit


@inline_jit
def is_waiting(episode: Episode, train: Record, wait: Record) -> bool:
    if train.node == NOWHERE:
        return can_depart(train, episode.clock[0])
    return train.state == STOPPED or (train.state == BROKEN and wait.steps > 0)


@inline_jit
def train_in_the_way(episode: Episode, handle: int, path: np.ndarray, reason: int) -> int:
    """The first other train on this path. Masks react to oncoming trains, so there those come first."""
    first = NOBODY
    for cells in range(len(path)):
        node = episode.nodes[path[cells]]
        occupant = episode.resources[node.resource].occupant
        if occupant in (NOBODY, handle):
            continue
        other = episode.trains[occupant]
        is_in_the_way = reason != MASKED or cells == 0 or other.deadlocked
        if is_in_the_way or can_come_towards(episode.nodes[other.node], node):
            return occupant
        first = occupant if first == NOBODY else first
    return first


@inline_jit
def second_way(episode: Episode, train: Record, first: int, reason: int) -> int:
    """The other way to its target, or `first` again. A train that chose to hold waits for its best way."""
    if train.node != NOWHERE and reason != CHOSE:
        node = episode.nodes[train.node]
        for after in node.exits[: node.exit_count]:
            if after != first and episode.distances[train.goal, after] < UNREACHABLE:
                return after
    return first
