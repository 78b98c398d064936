"""One episode as arrays of records: the track, the timetable, the rules and the present state.

A *node* is a cell together with the heading in which a train entered it. A *resource* is what one
train occupies: a cell, or one axis of a level-free crossing. A *goal* is a set of nodes to reach.
Speeds, and progress within a cell, are whole numbers of 1 / `clock.cell_length` cells.
"""

from typing import Any, NamedTuple

import numpy as np

from reinforcement_learning.kernels.references import by_reference

Record = Any  # One element of an array of records. Writing to its fields writes to the array.

NOWHERE = -1
NOBODY = -1
UNREACHABLE = 1 << 28
NEVER = 1 << 28

# Flatland's actions and train states, by their numbers there.
DO_NOTHING, LEFT, FORWARD, RIGHT, STOP = range(5)
WAITING, READY, BROKEN_OFF_MAP, MOVING, STOPPED, BROKEN, DONE = range(7)

PENALTY_NAMES = (
    "collision", "late", "cancelled", "not_arrived", "stop_missed", "stop_late", "stop_early", "other",
)  # fmt: skip
COLLISION, LATE, CANCELLED, NOT_ARRIVED, STOP_MISSED, STOP_LATE, STOP_EARLY, OTHER = range(8)


def record_type(**fields: str) -> np.dtype:
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


NODE = record_type(
    resource="i4",
    opposite="i4",  # The node of a train that crosses the same cell border the other way.
    section="i4",
    exits="3i4",  # The first `exit_count` are the nodes that a train can go on to, left to right.
    exit_count="i1",
    heading="i1",
    junction="?",  # Tracks fork, join or cross here.
    joined="?",  # Another track joins ours here, so an oncoming train can turn off.
    after_action="3i4",  # Where left, forward and right lead. NOWHERE makes the action invalid.
    neighbours="4i4",  # By compass heading, including track that ends in nothing.
    cell="i4",
    row="i2",
    column="i2",
    transitions="u2",  # The cell's 16 bits in Flatland's grid.
    passing="?",  # It is joined, and whoever turns off here can still arrive: a place to give way.
)

# A run of nodes, numbered consecutively, with no fork, join or dead end inside it.
SECTION = record_type(
    first="i4",
    length="i4",
    exits="3i4",  # The sections of its last node's exits, and then NOWHERE.
    feeder_count="i4",
    feeders="4i4",
)

TRAIN = record_type(
    # Timetable.
    start="i4",
    goal="i4",
    target_cell="i4",
    earliest_departure="i4",
    latest_arrival="i4",
    first_stop="i4",  # Its intermediate stops are stops[first_stop:end_stop].
    end_stop="i4",
    max_speed="i8",
    # State.
    speed="i8",
    progress="i8",
    node="i4",
    malfunction="i4",  # Steps that it has yet to stand.
    arrival_node="i4",
    arrival_step="i4",
    state="i1",
    deadlocked="?",
    # The step under way.
    action="i1",
    may_move="?",
    next_node="i4",
    next_speed="i8",
    reward="f8",
    suspect="?",  # Working marks of the deadlock search.
    in_chain="?",
)

STOP_RECORD = record_type(
    goal="i4",
    latest_arrival="i4",
    earliest_departure="i4",
    first_platform="i4",  # Its alternatives are platforms[first_platform:end_platform].
    end_platform="i4",
    onward="i4",  # Fewest cells from here to the target by way of the later stops.
)

# One alternative of one train's stop, and the best visit that the train has paid it.
PLATFORM = record_type(node="i4", entered="i4", halted="?", visited="?", late="f8", early="f8")

RESOURCE = record_type(occupant="i4", claimant="i4")

DISRUPTION = record_type(probability="f8", shortest="i4", longest="i4", first_step="i4", at_stops_only="?")

CLOCK = record_type(
    step="i4", step_limit="i4", over="?", random="i8", cell_length="i8", acceleration="i8", braking="i8"
)

# The parameters of flatland-rl's default reward class.
REWARD_PARAMETERS = record_type(
    collision="f8",
    cancellation="f8",
    cancellation_buffer="f8",
    least_not_arrived="f8",
    stop_missed="f8",
    stop_late="f8",
    stop_early="f8",
    braking_charged="?",  # Before flatland-rl 4.3, a voluntary stop costs as much as a collision.
)


@by_reference
class Episode(NamedTuple):
    # Fixed, and shared between episodes.
    nodes: np.ndarray
    sections: np.ndarray
    distances: np.ndarray  # [goal, node], in cells
    stops: np.ndarray
    disruptions: np.ndarray
    reward_parameters: np.ndarray  # one record
    # Changed by every step.
    clock: np.ndarray  # one record
    trains: np.ndarray
    platforms: np.ndarray
    resources: np.ndarray
    penalties: np.ndarray  # [train, kind], summed so far, negative


CHANGING_FIELDS = ("clock", "trains", "platforms", "resources", "penalties")


def new_trains(count: int) -> np.ndarray:
    trains = np.zeros(count, TRAIN)
    trains["node"] = trains["arrival_node"] = NOWHERE
    return trains


def free_resources(nodes: np.ndarray) -> np.ndarray:
    return np.full(2 * (nodes["resource"].max() + 1), NOBODY, np.int32).view(RESOURCE)


def restore_array(array: np.ndarray, saved: np.ndarray) -> None:
    """Records are matched by the names of their fields, as a later release may have added some."""
    for part in saved.dtype.names or [slice(None)]:
        array[part] = saved[part]


def copy_episode(episode: Episode) -> Episode:
    return episode._replace(**{name: getattr(episode, name).copy() for name in CHANGING_FIELDS})
