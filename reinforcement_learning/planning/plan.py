"""A plan: for each train a list of timed visits to nodes, and for each resource the order of its visits.

Times are step numbers: a train is in a node from the step in which it enters it. Every journey is
either empty (the train stays off the map), parked (it stays where it is), or complete to its target.
"""

from typing import NamedTuple

import numpy as np

from reinforcement_learning.kernels.compiler import kernel
from reinforcement_learning.railway.episode import UNREACHABLE, Episode, record_type, restore_array

NO_STOP = -1
LABEL_BITS = 18
TIME_BINS, DEMAND_UNIT = 64, 1024
MOST_PASSES = 4  # How often one journey may use one resource.

VISIT = record_type(
    node="i4",
    enter="i4",
    rolling="i4",  # Steps to cross the cell without a halt.
    stop="i4",  # The stop that is served here, or NO_STOP.
    leave_after="i4",  # The earliest departure from that stop, as far as the plan honours it.
    tied="?",  # The train cannot halt in the cell before, so this one is reserved together with it.
    before_train="i4",  # The previous visit to the same resource. Valid only while re-timing.
    before_index="i4",
)

JOURNEY = record_type(
    length="i4",
    cursor="i4",  # The visit that the train is at, or will depart to.
    parked="?",
    cost="f8",
    floor="f8",  # What it would cost with the railway to itself.
    tries="i4",  # How often improvement has begun with this train since its cost last changed.
)

# A resource is taken from `begin` up to, but not including, `end`.
BOOKING = record_type(begin="i4", end="i4", train="i4", index="i4")

# A way of reaching a node, in one of its safe intervals, at any step from `first` to `last`.
LABEL = record_type(
    node="i4",
    interval="i4",
    leg="i4",  # The stop that the train is heading for, or its `end_stop`.
    first="i4",
    last="i4",
    lead="i4",  # For how many steps before entering the node must be reserved.
    progress="i8",
    cost="f8",
    parent="i4",
    length="i4",
    served="i4",  # The stop that was served at the parent.
    may_wait="?",  # Whether the train may halt at the parent.
    beaten="?",
    rival="i4",  # The previous label in the same hash bucket.
)
# How many trains without a path want to pass a node in a time bin. A whole train counts DEMAND_UNIT.
DEMAND = record_type(
    opposing="i4",
    following="i4",  # In the node's own direction.
    following_steps="i4",  # The same, times the steps that each takes for a cell.
)
BUCKET = record_type(search="i8", label="i4")

CONTROL = record_type(
    gap="i4",  # Steps for which a cell stays empty between two trains.
    early_waits="f8",  # The share of journeys whose waits are moved towards their start.
    random="i8",
    toll="f8",  # The weight of other trains' demand in the search's costs.
    expansions="i8",
    labels="i4",
    queued="i4",
    best_offer="i8",  # The best queued label, if it is not in the heap.
    bound="f8",
)


class Plan(NamedTuple):
    control: np.ndarray  # one record
    journeys: np.ndarray
    visits: np.ndarray  # [train, index]
    bookings: np.ndarray  # [resource, position], in order of time
    booking_counts: np.ndarray
    shortcuts: np.ndarray  # By stop: the fewest cells from it to the target, skipping all later stops.
    passes: np.ndarray  # By resource.
    # Working space of the search, which plans that work in turn can share.
    searches: np.ndarray  # Their count.
    labels: np.ndarray
    buckets: np.ndarray
    queue: np.ndarray
    demand: np.ndarray  # [node, time bin]. It is all zeros between uses.


def empty_plan(episode: Episode, sharing_with: Plan | None = None) -> Plan:
    trains, resources = len(episode.trains), len(episode.resources)
    shortcuts = np.zeros(len(episode.stops), np.int32)
    longest = _measure_routes(episode, shortcuts)
    control = np.zeros(1, CONTROL)
    control["gap"] = episode.reward_parameters[0].collision > 0
    # Waiting at the start keeps the track clear, and waiting late keeps time in hand. A mix does best.
    control["early_waits"] = 0.4
    return Plan(
        control=control,
        journeys=np.zeros(trains, JOURNEY),
        visits=np.zeros((trains, 2 * longest + 200), VISIT),
        # Memory that is never written costs nothing, so there is room for the worst case.
        bookings=np.zeros((resources, MOST_PASSES * trains), BOOKING),
        booking_counts=np.zeros(resources, np.int32),
        shortcuts=shortcuts,
        passes=np.zeros(resources, np.int32),
        **_working_space(len(episode.nodes), sharing_with),
    )


def plan_state(plan: Plan) -> dict[str, np.ndarray]:
    """Without the room that is not in use."""
    return {
        "control": plan.control,
        "journeys": plan.journeys,
        "booking_counts": plan.booking_counts,
        "visits": plan.visits[_in_use(plan.visits, plan.journeys["length"])],
        "bookings": plan.bookings[_in_use(plan.bookings, plan.booking_counts)],
    }


def restore_plan(plan: Plan, state: dict[str, np.ndarray]) -> None:
    for name in ("control", "journeys", "booking_counts"):
        restore_array(getattr(plan, name), state[name])
    for name, counts in (("visits", plan.journeys["length"]), ("bookings", plan.booking_counts)):
        table = getattr(plan, name)
        rows = np.zeros(len(state[name]), table.dtype)
        restore_array(rows, state[name])
        table[_in_use(table, counts)] = rows


def _in_use(table: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.arange(table.shape[1]) < counts[:, None]


def _working_space(nodes: int, plan: Plan | None) -> dict[str, np.ndarray]:
    if plan is not None and len(plan.demand) >= nodes:
        return {name: getattr(plan, name) for name in ("searches", "labels", "buckets", "queue", "demand")}
    return {
        "searches": np.zeros(1, np.int64),
        "labels": np.zeros(1 << LABEL_BITS, LABEL),
        "buckets": np.zeros(1 << 15, BUCKET),
        "queue": np.zeros(1 << LABEL_BITS, np.int64),
        "demand": np.zeros((2 * nodes, TIME_BINS), DEMAND),  # With room for a larger map.
    }


@kernel
def _measure_routes(episode: Episode, shortcuts: np.ndarray) -> int:
    """Fill in the shortcuts. Returns the cells of the longest route."""
    longest = 0
    for train in episode.trains:
        for node in (np.int64(train.start), max(train.node, 0)):
            cells = episode.distances[train.goal, node]
            longest = max(longest, cells * (cells < UNREACHABLE))
        for index in range(train.first_stop, train.end_stop):
            stop, shortcuts[index] = episode.stops[index], UNREACHABLE
            for platform in episode.platforms[stop.first_platform : stop.end_platform]:
                shortcuts[index] = min(shortcuts[index], episode.distances[train.goal, platform.node])
            cells = episode.distances[stop.goal, train.start] + stop.onward
            longest = max(longest, cells * (cells < UNREACHABLE))
    return longest
