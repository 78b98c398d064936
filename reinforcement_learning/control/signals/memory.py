"""What the control knows about an episode, by name. Observations may read all of it."""

from typing import NamedTuple

import numpy as np

from reinforcement_learning.kernels.arrays import clear
from reinforcement_learning.kernels.compiler import inline_jit
from reinforcement_learning.kernels.references import by_reference
from reinforcement_learning.railway.episode import NEVER, NOBODY, NOWHERE, Episode, record_type

BEST, OTHER, HOLD = range(3)
JAM_STEPS = 60  # A train that has stood for longer is taken to be in a jam.
SIGHT = 70  # How many cells of a path are looked at.
NOT_SEEN = 1 << 20
MOST_IN_ORDER = 48  # Where more trains wait for each other, they are taken to have an order. Below 64.
BUCKETS = 1024  # Of the route search. No section costs more.

DRIVER = record_type(
    node="i4",  # Where the train was when last seen.
    since="i4",  # The step since which it has been there, or ready to depart.
    next_stop="i4",  # The stop that it is heading for, or its `end_stop`.
    stop_here="i4",  # The stop at whose platform it stands, or -1.
    goal="i4",  # That of the next stop, or else the target.
    remaining="i4",  # Cells to that goal.
    hold_until="i4",
    ask_until="i4",  # Before this step, a user's mask forbids what it would do by itself.
    priority="f4",  # Random, so that two trains in mirrored situations can act differently.
    at_signal="?",  # It goes no further without a decision.
    asked="?",
    waved_on="?",  # It takes the best branch without being asked.
    branches="2i4",  # The nodes that BEST and OTHER lead to.
    legal="3i1",
    booking="i4",  # The node that it was granted in this step.
    wait_reason="i1",  # Why it stands, if it does.
    masked_by="i1",
    is_forbidden="?",  # A user's mask lets it only hold, in this step.
    branches_seen="i1",  # How many of its outlooks were filled in this step.
    on_map="i2",  # The summary's two counts, as they stood when its signal was set.
    jammed="i2",
    # Of order.py.
    place="i4",  # The node at which it counts as standing.
    mark="i4",
    keeps_waiting="i8",  # A bit for each involved train that has found it in the way.
    orders="2i1",  # By branch: the trains involved until it gets clear. Negative for never, 0 if unknown.
    is_stuck="?",  # It does not get clear from where it is, either.
)

# What lies ahead of a train on one branch, along its route. Each `to_` field counts cells, or is NOT_SEEN.
OUTLOOK = record_type(
    free="?",  # It can enter the branch now.
    detour="i4",  # Cells more than by the shortest path.
    congestion="f8",  # What other trains add to the route's cost, in cells.
    to_target="i4",
    to_jam="i4",
    room="i4",  # Free cells before the first place where an oncoming train could turn off.
    to_oncoming="i4",
    oncoming="3i4",  # The handles of the first such trains.
    oncoming_near="i4",  # How many of those are near enough for their escape to count.
    oncoming_count="i4",
    our_switches="i4",  # Where we, and where it, could turn off before we meet.
    their_switches="i4",
    to_leader="i4",
    leader="i4",  # The handle of the first train that runs our way.
    leader_count="i4",
    hold_up="f4",  # Steps that we would lose by staying behind them all.
    to_clash="i4",  # A clash is the first stretch of our route that other trains' paths run against.
    to_clash_end="i4",
    clash_nodes="2i4",  # At those two ends, in our direction.
    clash_trains="i4",
    opposed_cells="i4",  # Of all such stretches.
    to_meeting="i4",  # The first opposed cell that we and another train reach at about the same time.
    our_escape="f8",  # How far we could get round the oncoming trains, as in escape.py. 1 is all the way.
    their_escape="f8",  # The same for the worst placed of them, once we have moved.
    shuts_them_in="?",  # One of them has a way round us only if we stay.
)

# The trains on the map whose paths lead over a node, and how many steps after the survey the first and
# last get there. Valid only if `step` is that of the latest survey.
TRAFFIC = record_type(step="i4", trains="i2", soonest="i2", latest="i2", fastest="f4")  # In steps a cell.

SUMMARY = record_type(
    random="i8",
    counted="i4",
    surveyed="i4",
    priced="i4",
    on_map="i4",
    jammed="i4",
    ready="i4",  # Trains that may depart.
    work="f4",  # Steps that all trains have yet to drive.
    searches="i4",
    orders="i4",
    involved="i4",
    granted="i4",  # Moves, in this step.
)


class Constants(NamedTuple):
    """What utils/tune.py may change, and users may not. A plain cell costs a route 4."""

    opposed_cost: float  # Of a cell, for each train that will come the other way, up to 3.
    oncoming_cost: float  # Where such a train is now.
    halted_cost: float  # Where a train in our direction stands.
    jam_cost: float  # For each step that either has stood there, beyond 20.
    order_reach: float  # Cells that a train must go to be clear of the others.
    order_reach_with_stops: float  # Stops tie trains to their lines, so that fewer can turn off for another.


OPTIONS = record_type(
    trap_mask="?",
    standoff_mask="?",
    order_mask="?",
    ask_when_clear="?",
    congestion_costs="?",
    hold_steps="i4",
    hold_steps_off_map="i4",
    **dict.fromkeys(Constants._fields, "f8"),
)

# A train's path when it was last traced, and the step of the routes that it followed.
LAST_PATH = record_type(routed="i4", length="i4", nodes=f"{SIGHT}u4")
SECTION_MARKS = record_type(oncoming="i4", searched="i4", next_in_bucket="i4")


@by_reference
class SignalsMemory(NamedTuple):
    options: np.ndarray  # one record
    summary: np.ndarray  # one record
    drivers: np.ndarray
    outlooks: np.ndarray  # [train, branch]
    last_paths: np.ndarray
    section_costs: np.ndarray
    costs_to_go: np.ndarray  # [goal, section], from the section's first node
    routed: np.ndarray  # By goal: the step at which its `costs_to_go` were worked out.
    traffic: np.ndarray
    sections: np.ndarray
    holders: np.ndarray  # [resource, 2]: the train that counts as standing there, and one that follows it in.
    booked: np.ndarray  # By resource: the node at which a train will enter it in this step.
    # Working space. The episodes of one thread share it, which keeps it in the processor's cache.
    buckets: np.ndarray  # The first section in each. A search leaves them empty.
    escape_stack: np.ndarray
    involved: np.ndarray
    scratch: np.ndarray


KEPT_FIELDS = (
    "summary",
    "drivers",
    "outlooks",
    "section_costs",
    "costs_to_go",
    "routed",
    "traffic",
    "holders",
)


def new_shared_arrays(options: dict[str, float]) -> dict[str, np.ndarray]:
    return {
        "options": np.array([tuple(options[name] for name in OPTIONS.names or ())], OPTIONS),
        "buckets": np.full(BUCKETS, NOWHERE, np.int32),
        "escape_stack": np.empty(3 * SIGHT, record_type(start="i4", cells="i4")),
        "involved": np.empty(MOST_IN_ORDER, np.int64),
        "scratch": np.empty(4 * SIGHT, np.uint32),  # Unsigned indices need no check for a count from the end.
    }


def new_memory(episode: Episode, shared: dict[str, np.ndarray]) -> SignalsMemory:
    """`clear_memory` makes it ready."""
    goals, sections = len(episode.distances), len(episode.sections)
    return SignalsMemory(
        summary=np.zeros(1, SUMMARY),
        drivers=np.empty(len(episode.trains), DRIVER),
        outlooks=np.zeros((len(episode.trains), 2), OUTLOOK),
        last_paths=np.empty(len(episode.trains), LAST_PATH),
        section_costs=np.zeros(sections, np.int32),
        costs_to_go=np.zeros((goals, sections), np.int32),
        routed=np.empty(goals, np.int32),
        traffic=np.empty(len(episode.nodes), TRAFFIC),
        sections=np.empty(sections, SECTION_MARKS),
        holders=np.empty((len(episode.resources), 2), np.int16),
        booked=np.empty(len(episode.resources), np.int32),
        **shared,
    )


@inline_jit
def clear_memory(memory: SignalsMemory, seed: int) -> None:
    summary = memory.summary[0]
    clear(memory.summary)
    summary.random = seed
    summary.counted = summary.surveyed = summary.priced = -NEVER
    memory.routed[:], memory.booked[:], memory.holders[:] = -NEVER, NOWHERE, NOBODY
    clear(memory.drivers)
    clear(memory.last_paths)
    clear(memory.traffic)
    clear(memory.sections)
