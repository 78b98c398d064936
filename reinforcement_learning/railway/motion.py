"""Small questions about trains and track that the simulator, the builders and the planner share."""

from reinforcement_learning.kernels.compiler import inline_jit
from reinforcement_learning.railway.episode import (
    BROKEN_OFF_MAP,
    FORWARD,
    LEFT,
    NOWHERE,
    READY,
    RIGHT,
    UNREACHABLE,
    Episode,
    Record,
)


@inline_jit
def action_towards(node: Record, after: int) -> int:
    if node.after_action[FORWARD - LEFT] == after:
        return FORWARD
    return LEFT if node.after_action[0] == after else RIGHT


@inline_jit
def is_symmetric_switch(node: Record) -> bool:
    """Here even a stop is an invalid action, which halts the train by force."""
    return node.exit_count > 0 and node.after_action[FORWARD - LEFT] == NOWHERE


@inline_jit
def can_come_towards(theirs: Record, ours: Record) -> bool:
    """Whether a train at `theirs` can leave its cell by the way that we would enter it."""
    towards = False
    for index in range(theirs.exit_count):
        towards |= theirs.exits[index] == ours.opposite
    return towards


@inline_jit
def can_depart(train: Record, clock: Record) -> bool:
    """Whether a move in the coming step puts the train on the map, given room."""
    repaired = train.state == BROKEN_OFF_MAP and train.malfunction == 0
    return train.state == READY or (repaired and train.earliest_departure <= clock.step + 1)


@inline_jit
def steps_for(cells: int, train: Record, clock: Record) -> int:
    """At the train's top speed, rounded up."""
    return (cells * clock.cell_length + train.max_speed - 1) // train.max_speed


@inline_jit
def goal_of(episode: Episode, train: Record, stop: int) -> int:
    """That of the stop, or the target's for `train.end_stop`."""
    return episode.stops[stop].goal if stop < train.end_stop else train.goal


@inline_jit
def nearest_exit(episode: Episode, node: int, goal: int) -> int:
    """The first exit, from the left, on a shortest path. NOWHERE if the goal is out of reach."""
    best, least = NOWHERE, UNREACHABLE
    for index in range(episode.nodes[node].exit_count):
        after = episode.nodes[node].exits[index]
        if episode.distances[goal, after] < least:
            best, least = after, episode.distances[goal, after]
    return best
