"""A plan: for each train a list of timed visits to nodes, and for each resource the order of its visits.

Times are step numbers: a train is in a node from the step in which it enters it. Every journey is
either empty (the train stays off the map), parked (it stays where it is), or complete to its target.
"""

from typing import NamedTuple

import numpy as np

from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.kernels.references import by_reference
from reinforcement_learning.railway.episode import UNREACHABLE, Episode, record_type, restore_array

NO_STOP = -1
STATE_BITS = 18
MOST_STATES = 1 << STATE_BITS
TIME_BINS, DEMAND_UNIT = 64, 1024
SPARE_BOOKINGS = 4  # A resource has room for so many more than it needs, and half as many again.
_SAVED_WHOLE = ("objective", "search", "counters", "journeys", "booking_counts")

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
    lower_bound="f8",  # What it would cost with the railway to itself.
    weight="f8",  # Of its cost, in LNS.
    tries="i4",  # How often LNS has begun with this train since its cost last changed.
)

# A resource is taken from `begin` up to, but not including, `end`.
BOOKING = record_type(begin="i4", end="i4", train="i4", index="i4")

CALL = record_type(
    shortcut="i4",  # The fewest cells from this stop to the target, skipping all later stops.
    repeats="i4",  # The train's latest earlier stop at one of the same platforms, or NO_STOP.
    # As of the latest survey.
    is_open="?",  # Calling there can still lower the penalty.
    skipping="f8",  # The penalty otherwise.
)

# A way of reaching a node, in one of its safe intervals, at any step from `first` to `last`.
SEARCH_STATE = record_type(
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
    rival="i4",  # The previous state in the same hash bucket.
)
# How many trains without a path want to pass a node in a time bin. A whole train counts DEMAND_UNIT.
DEMAND = record_type(
    opposing="i4",
    following="i4",  # In the node's own direction.
    following_steps="i4",  # The same, times the steps that each takes for a cell.
)
BUCKET = record_type(search="i8", state="i4")

# What a plan must keep to, and what it minimises besides Flatland's penalties.
OBJECTIVE = record_type(
    headway="i4",  # Steps for which a cell stays empty between two trains.
    demand_weight="f8",  # Of other trains' demand, under dispatch.
    non_arrival_cost="f8",  # For a train that does not arrive.
    haste="f8",  # For each step until it does.
    margin="i4",  # Steps before its deadline, or the step limit, within which an arrival is at risk.
    margin_cost="f8",  # For each of those that it uses.
    # The higher, the less a departure matters that is still far off. Its inverse is a number of steps.
    focus="f8",
)
# How SIPP searches, and how far its present search has come.
SEARCH = record_type(
    early_waits="f8",  # The share of journeys whose waits are moved towards their start.
    greed="f8",  # How much it prefers states that are near the target, for each step nearer.
    most_states="i4",
    states="i4",
    queued="i4",
    best_offer="i8",  # The best queued state, if it is not in the heap.
    bound="f8",
)
# What has been used up: iterations of LNS, expansions of SIPP, and the stream of random numbers.
COUNTERS = record_type(iterations="i8", expansions="i8", random="i8")


@by_reference
class Plan(NamedTuple):
    objective: np.ndarray  # one record
    search: np.ndarray  # one record
    counters: np.ndarray  # one record
    journeys: np.ndarray
    visits: np.ndarray  # [train, index]
    # Each resource has a stretch of `bookings`, in order of time. One that outgrows it gets a new one.
    bookings: np.ndarray
    booking_starts: np.ndarray  # By resource. The last entry is where unused room begins.
    booking_ends: np.ndarray  # Likewise, of the room.
    booking_counts: np.ndarray
    calls: np.ndarray  # By stop.
    platforms: np.ndarray  # Working copies of the episode's.
    is_platform: np.ndarray  # By node.
    # Working space of the search, which plans that work in turn can share.
    searches: np.ndarray  # Their count.
    states: np.ndarray
    buckets: np.ndarray
    queue: np.ndarray
    demand: np.ndarray  # [node, time bin]. It is all zeros between uses.


def empty_plan(episode: Episode, sharing_with: Plan | None = None) -> Plan:
    trains, resources = len(episode.trains), len(episode.resources)
    calls = np.zeros(len(episode.stops), CALL)
    most_visits = 2 * _measure_routes(episode, calls) + 200
    objective, search = np.zeros(1, OBJECTIVE), np.zeros(1, SEARCH)
    objective["headway"] = episode.reward_parameters[0].collision > 0
    objective["non_arrival_cost"], objective["haste"] = 20, 0.01
    objective["margin"], objective["margin_cost"] = 40, 0.2
    # Waiting at the start keeps the track clear, and waiting late keeps time in hand. A mix does best.
    search["early_waits"] = 0.4
    search["most_states"] = MOST_STATES
    is_platform = np.zeros(len(episode.nodes), bool)
    is_platform[episode.platforms["node"]] = True
    # Each half can hold all journeys and their pasts. Memory that is never written costs nothing.
    half = 3 * trains * most_visits + SPARE_BOOKINGS * resources
    plan = Plan(
        objective=objective,
        search=search,
        counters=np.zeros(1, COUNTERS),
        journeys=np.zeros(trains, JOURNEY),
        visits=np.zeros((trains, most_visits), VISIT),
        bookings=np.empty(2 * half, BOOKING),
        booking_starts=np.zeros(resources + 1, np.int64),
        booking_ends=np.zeros(resources + 1, np.int64),
        booking_counts=np.zeros(resources, np.int32),
        calls=calls,
        platforms=episode.platforms.copy(),
        is_platform=is_platform,
        **_working_space(len(episode.nodes), sharing_with),
    )
    repack_bookings(plan, False)
    return plan


@jit
def repack_bookings(plan: Plan, with_contents: bool) -> None:
    """Into the other half of the array, with fresh room for every resource."""
    half = len(plan.bookings) // 2
    start = 0 if plan.booking_ends[-1] == 2 * half else half
    plan.booking_ends[-1] = start + half
    for resource in range(len(plan.booking_counts)):
        count = plan.booking_counts[resource]
        for position in range(count * with_contents):
            plan.bookings[start + position] = plan.bookings[plan.booking_starts[resource] + position]
        plan.booking_starts[resource] = start
        start = plan.booking_ends[resource] = start + count + count // 2 + SPARE_BOOKINGS
    plan.booking_starts[-1] = start


@inline_jit
def copy_journey(
    journeys: np.ndarray,
    visits: np.ndarray,
    row: int,
    to_journeys: np.ndarray,
    to_visits: np.ndarray,
    to_row: int,
) -> None:
    """What is left of it. Nothing is reserved or released."""
    to_journeys[to_row] = journeys[row]
    for index in range(journeys[row].cursor, journeys[row].length):
        to_visits[to_row, index] = visits[row, index]


def plan_state(plan: Plan) -> dict[str, np.ndarray]:
    """Without the room that is not in use."""
    return {
        **{name: getattr(plan, name) for name in _SAVED_WHOLE},
        "visits": plan.visits[_visits_in_use(plan)],
        "bookings": plan.bookings[_bookings_in_use(plan)],
    }


def restore_plan(plan: Plan, state: dict[str, np.ndarray]) -> None:
    for name in _SAVED_WHOLE:
        restore_array(getattr(plan, name), state[name])
    repack_bookings(plan, False)
    for name, in_use in (("visits", _visits_in_use(plan)), ("bookings", _bookings_in_use(plan))):
        table = getattr(plan, name)
        rows = np.zeros(len(state[name]), table.dtype)
        restore_array(rows, state[name])
        table[in_use] = rows


def _visits_in_use(plan: Plan) -> np.ndarray:
    return np.arange(plan.visits.shape[1]) < plan.journeys["length"][:, None]


def _bookings_in_use(plan: Plan) -> np.ndarray:
    counts = plan.booking_counts
    return np.repeat(plan.booking_starts[:-1] - (counts.cumsum() - counts), counts) + np.arange(counts.sum())


def _working_space(nodes: int, plan: Plan | None) -> dict[str, np.ndarray]:
    if plan is not None and len(plan.demand) >= nodes:
        return {name: getattr(plan, name) for name in ("searches", "states", "buckets", "queue", "demand")}
    return {
        "searches": np.zeros(1, np.int64),
        "states": np.zeros(MOST_STATES, SEARCH_STATE),
        "buckets": np.zeros(1 << 15, BUCKET),
        "queue": np.zeros(MOST_STATES, np.int64),
        "demand": np.zeros((2 * nodes, TIME_BINS), DEMAND),  # With room for a larger map.
    }


@jit
def _measure_routes(episode: Episode, calls: np.ndarray) -> int:
    """Fill in what is fixed about the calls. Returns the cells of the longest route."""
    longest = 0
    for train in episode.trains:
        for node in (np.int64(train.start), max(train.node, 0)):
            cells = episode.distances[train.goal, node]
            longest = max(longest, cells * (cells < UNREACHABLE))
        for index in range(train.first_stop, train.end_stop):
            stop, call = episode.stops[index], calls[index]
            call.shortcut, call.repeats = UNREACHABLE, NO_STOP
            for platform in episode.platforms[stop.first_platform : stop.end_platform]:
                call.shortcut = min(call.shortcut, episode.distances[train.goal, platform.node])
                for earlier in range(train.first_stop, index):
                    if episode.distances[episode.stops[earlier].goal, platform.node] == 0:
                        call.repeats = max(call.repeats, earlier)
            cells = episode.distances[stop.goal, train.start] + stop.onward
            longest = max(longest, cells * (cells < UNREACHABLE))
    return longest
