"""`route`, the trains that matter most to this one, and a summary of the episode for a critic.

A neighbour is a train on the map whose route meets one of ours. That covers those that come towards us,
run ahead of us, follow us, or compete for a junction. The sooner the meeting, the more it matters.
"""

from typing import Any

import numpy as np

from reinforcement_learning.control.signals.memory import JAM_STEPS, NOT_SEEN, SIGHT, SignalsMemory
from reinforcement_learning.control.signals.routing import trace_path
from reinforcement_learning.kernels.compiler import allocating_jit, inline_jit, jit
from reinforcement_learning.observations.parts import Part, Parts, names_of, numbered
from reinforcement_learning.observations.route import FirstRoute, Route, nearness, squash
from reinforcement_learning.railway.episode import (
    DONE,
    MOVING,
    NOWHERE,
    UNREACHABLE,
    Episode,
    Record,
    record_type,
)
from reinforcement_learning.railway.motion import can_depart

NEIGHBOUR = numbered(
    "present on_best on_other oncoming same_way in_our_way behind meeting_near their_meeting_near lead "
    "shared_near shared_length our_switches their_switches "
    "moving speed waited broken deadlocked slack spare_time journey_left has_priority asked"
)
SUMMARY = numbered("time trains waiting ready on_map standing broken jammed arrived late hopeless lost")
NEIGHBOUR_SIZE, SUMMARY_SIZE = len(NEIGHBOUR), len(SUMMARY)

# A resource on one of our routes. Our own cell is 0 cells away, and on neither branch.
MARK = record_type(row="i4", cells="i2", switches="i1", branches="i1", node="i4")
# Where another train's route first touches ours, and the stretch that they share from there.
MEETING = record_type(
    handle="i4",
    rank="i4",
    ours="i4",
    theirs="i4",
    nearest="i4",
    shared="i4",
    our_switches="i4",
    their_switches="i4",
    branches="i1",
    oncoming="?",
    same_way="?",
)


class FirstNeighbours(FirstRoute):
    name = "neighbours"
    option_names = ("neighbours",)

    def __init__(self, neighbours: int = 6) -> None:
        self.neighbours = neighbours
        self.size += neighbours * NEIGHBOUR_SIZE + SUMMARY_SIZE

    def parts(self) -> Parts:
        return super().parts() | {
            "neighbours": Part(names_of(NEIGHBOUR), members=self.neighbours),
            "summary": Part(names_of(SUMMARY), critic_only=True),
        }

    def describe(self, slots: np.ndarray, values: np.ndarray) -> None:
        super().describe(slots, values)
        _describe_all(*self.control.for_kernels(), slots, np.empty(self.neighbours + 1, MEETING), values)


class Neighbours(FirstNeighbours, Route):
    """On version 2 of `route`."""


@allocating_jit
def _describe_all(
    episodes: Any, memories: Any, max_trains: int, slots: np.ndarray, meetings: np.ndarray, values: np.ndarray
) -> None:
    first_column, row = values.shape[1] - SUMMARY_SIZE - (len(meetings) - 1) * NEIGHBOUR_SIZE, 0
    summary = np.zeros(SUMMARY_SIZE, np.float32)
    while row < len(slots):
        env_index = slots[row] // max_trains
        episode, memory = episodes[env_index], memories[env_index]
        marks = np.zeros(len(episode.resources), MARK)
        _summarise(episode, memory, summary)
        while row < len(slots) and slots[row] < (env_index + 1) * max_trains:
            handle = slots[row] - env_index * max_trains
            _mark_routes(episode, memory, handle, marks, row + 1)
            for place in range(_find_meetings(episode, memory, handle, marks, row + 1, meetings)):
                features = values[row, first_column + place * NEIGHBOUR_SIZE :]
                _describe_neighbour(episode, memory, handle, meetings[place], features)
            for column in range(SUMMARY_SIZE):
                values[row, column - SUMMARY_SIZE] = summary[column]
            row += 1


@jit
def _mark_routes(episode: Episode, memory: SignalsMemory, handle: int, marks: np.ndarray, row: int) -> None:
    """A mark counts only if it has this row's number, so none has to be wiped."""
    train, driver = episode.trains[handle], memory.drivers[handle]
    if train.node != NOWHERE:
        mark = marks[episode.nodes[train.node].resource]
        mark.row, mark.cells, mark.switches, mark.branches, mark.node = row, 0, 0, 0, train.node
    for branch in range(driver.branches_seen):
        if episode.distances[train.goal, driver.branches[branch]] == UNREACHABLE:
            continue
        switches = 0
        for cells in range(trace_path(episode, memory, train, driver, driver.branches[branch], 0)):
            node = episode.nodes[memory.scratch[cells]]
            mark = marks[node.resource]
            if mark.row != row:
                mark.row, mark.cells, mark.switches = row, cells + 1, switches
                mark.branches, mark.node = 0, memory.scratch[cells]
            mark.branches |= 1 << branch
            switches += node.exit_count > 1


@jit
def _find_meetings(
    episode: Episode, memory: SignalsMemory, handle: int, marks: np.ndarray, row: int, meetings: np.ndarray
) -> int:
    """Keep the first few by rank, in order, and count them. The last record is working space."""
    train, count, room = episode.trains[handle], 0, len(meetings) - 1
    if memory.drivers[handle].branches_seen == 0:
        return 0
    here, meeting = episode.nodes[train.start if train.node == NOWHERE else train.node], meetings[room]
    for other in range(len(episode.trains)):
        if other == handle or episode.trains[other].node == NOWHERE:
            continue
        there = episode.nodes[episode.trains[other].node]
        apart = abs(there.row - here.row) + abs(there.column - here.column)  # No rank is below this.
        if apart > (meetings[room - 1].rank if count == room else 2 * SIGHT):
            continue
        _follow_route(episode, memory, other, marks, row, meeting)
        if meeting.shared == 0 or (count == room and meeting.rank >= meetings[room - 1].rank):
            continue
        place = min(count, room - 1)
        while place > 0 and meetings[place - 1].rank > meeting.rank:
            meetings[place] = meetings[place - 1]
            place -= 1
        meetings[place] = meeting
        count = min(count + 1, room)
    return count


@inline_jit
def _follow_route(
    episode: Episode, memory: SignalsMemory, other: int, marks: np.ndarray, row: int, meeting: Record
) -> None:
    train, driver = episode.trains[other], memory.drivers[other]
    meeting.handle, meeting.shared, meeting.their_switches, meeting.branches = other, 0, 0, 0
    meeting.oncoming, meeting.same_way, meeting.nearest = False, False, NOT_SEEN
    length = 1 if train.deadlocked else trace_path(episode, memory, train, driver, train.node, 0)
    for cells in range(length):
        here = train.node if cells == 0 else memory.scratch[cells]
        node = episode.nodes[here]
        mark = marks[node.resource]
        if mark.row != row:
            if meeting.shared > 0:
                break
            meeting.their_switches += node.exit_count > 1
            continue
        if meeting.shared == 0:
            meeting.ours, meeting.theirs = mark.cells, cells
        if mark.cells < meeting.nearest:
            meeting.nearest, meeting.our_switches = mark.cells, mark.switches
        meeting.shared += 1
        meeting.branches |= mark.branches
        meeting.same_way = meeting.same_way or here == mark.node
        meeting.oncoming = meeting.oncoming or (mark.cells < meeting.ours and not meeting.same_way)
    # Trains that come towards us matter from further away.
    meeting.rank = (meeting.ours + meeting.theirs) * (1 if meeting.oncoming else 2)


@inline_jit
def _journey_steps(episode: Episode, train: Record, driver: Record) -> float:
    onward = episode.stops[driver.next_stop].onward if driver.next_stop < train.end_stop else 0
    return (driver.remaining + onward) * episode.clock[0].cell_length / train.max_speed


@jit
def _describe_neighbour(
    episode: Episode, memory: SignalsMemory, handle: int, meeting: Record, features: np.ndarray
) -> None:
    train, driver, clock = episode.trains[meeting.handle], memory.drivers[meeting.handle], episode.clock[0]
    our_steps = meeting.ours * clock.cell_length / episode.trains[handle].max_speed
    their_steps = train.malfunction + meeting.theirs * clock.cell_length / train.max_speed
    arrival = clock.step + _journey_steps(episode, train, driver)
    features[NEIGHBOUR.present] = 1
    features[NEIGHBOUR.on_best], features[NEIGHBOUR.on_other] = meeting.branches & 1, meeting.branches >> 1
    features[NEIGHBOUR.oncoming] = meeting.oncoming
    features[NEIGHBOUR.same_way] = meeting.same_way and not meeting.oncoming
    features[NEIGHBOUR.in_our_way], features[NEIGHBOUR.behind] = meeting.theirs == 0, meeting.ours == 0
    features[NEIGHBOUR.meeting_near] = nearness(meeting.ours)
    features[NEIGHBOUR.their_meeting_near] = nearness(meeting.theirs)
    features[NEIGHBOUR.lead] = squash(their_steps - our_steps, 15)
    features[NEIGHBOUR.shared_near] = nearness(meeting.nearest)
    features[NEIGHBOUR.shared_length] = squash(meeting.shared, 10)
    features[NEIGHBOUR.our_switches] = 1 / (1 + meeting.our_switches)
    features[NEIGHBOUR.their_switches] = 1 / (1 + meeting.their_switches)
    features[NEIGHBOUR.moving] = train.state == MOVING
    features[NEIGHBOUR.speed] = train.max_speed / clock.cell_length
    features[NEIGHBOUR.waited] = squash(clock.step - driver.since, 10)
    features[NEIGHBOUR.broken] = squash(train.malfunction, 10)
    features[NEIGHBOUR.deadlocked] = train.deadlocked
    features[NEIGHBOUR.slack] = squash(train.latest_arrival - arrival, 0.1 * clock.step_limit)
    features[NEIGHBOUR.spare_time] = squash(clock.step_limit - arrival, 0.15 * clock.step_limit)
    features[NEIGHBOUR.journey_left] = min((arrival - clock.step) / clock.step_limit, 1)
    features[NEIGHBOUR.has_priority] = driver.priority > memory.drivers[handle].priority
    features[NEIGHBOUR.asked] = driver.asked


@jit
def _summarise(episode: Episode, memory: SignalsMemory, summary: np.ndarray) -> None:
    """Mostly shares of all trains."""
    clock, share = episode.clock[0], 1 / len(episode.trains)
    for column in range(len(summary)):
        summary[column] = 0
    for handle in range(len(episode.trains)):
        train, driver = episode.trains[handle], memory.drivers[handle]
        if train.state == DONE:
            summary[SUMMARY.arrived] += share
            delay = max(train.arrival_step - train.latest_arrival, 0)
            summary[SUMMARY.lost] += share * delay / clock.step_limit
            continue
        arrival = max(clock.step, train.earliest_departure) + _journey_steps(episode, train, driver)
        summary[SUMMARY.late] += share * (arrival > train.latest_arrival)
        summary[SUMMARY.hopeless] += share * (arrival > clock.step_limit)
        summary[SUMMARY.lost] += share * min(max(arrival - train.latest_arrival, 0) / clock.step_limit, 1)
        if train.node == NOWHERE:
            summary[SUMMARY.ready if can_depart(train, clock) else SUMMARY.waiting] += share
            continue
        summary[SUMMARY.on_map] += share
        summary[SUMMARY.standing] += share * (train.state != MOVING)
        summary[SUMMARY.broken] += share * (train.malfunction > 0)
        summary[SUMMARY.jammed] += share * (train.deadlocked or clock.step - driver.since > JAM_STEPS)
    summary[SUMMARY.time], summary[SUMMARY.trains] = clock.step / clock.step_limit, squash(1 / share, 80)
