"""Looking along a branch. The masks and the `route` observation both read what is found here."""

import numpy as np

from reinforcement_learning.control.signals.escape import ESCAPE_CELLS, count_as_oncoming, escape_share
from reinforcement_learning.control.signals.interlocking import can_enter
from reinforcement_learning.control.signals.memory import BEST, JAM_STEPS, NOT_SEEN, SignalsMemory
from reinforcement_learning.control.signals.routing import PLAIN_COST, cost_to_go, trace_best_path, trace_path
from reinforcement_learning.control.signals.traffic import trains_against
from reinforcement_learning.kernels.compiler import inline_jit
from reinforcement_learning.railway.episode import NOBODY, NOWHERE, UNREACHABLE, Episode, Record
from reinforcement_learning.railway.motion import can_come_towards

MEETING_STEPS = 6  # Two trains that are due at a cell within this many steps are taken to meet there.


@inline_jit
def look_ahead(episode: Episode, memory: SignalsMemory, handle: int, entry: int, outlook: Record) -> None:
    """Fill in the outlook along the route that begins at `entry`."""
    train, driver = episode.trains[handle], memory.drivers[handle]
    distance = episode.distances[driver.goal, entry]
    _clear(outlook)
    outlook.free = can_enter(episode, memory, train, entry)
    outlook.detour = distance + (train.node != NOWHERE) - driver.remaining
    if episode.distances[train.goal, entry] == UNREACHABLE:
        return
    into_section = entry - episode.sections[episode.nodes[entry].section].first
    cost = cost_to_go(episode, memory, entry, driver.goal)
    outlook.congestion = cost / PLAIN_COST - distance - into_section
    if entry == driver.branches[BEST]:
        length = trace_best_path(episode, memory, handle, entry)
    else:
        length = trace_path(episode, memory, train, driver, entry, 0)
    if episode.distances[train.goal, memory.scratch[length - 1]] == 0:
        outlook.to_target = length - 1
    _find_trains(episode, memory, handle, memory.scratch[:length], outlook)
    _find_opposing_paths(episode, memory, train, memory.scratch[:length], outlook)
    _find_escapes(episode, memory, handle, memory.scratch[: min(length, ESCAPE_CELLS)], outlook)


@inline_jit
def _clear(outlook: Record) -> None:
    outlook.to_target = outlook.to_jam = outlook.to_oncoming = outlook.to_leader = NOT_SEEN
    outlook.to_clash = outlook.to_meeting = NOT_SEEN
    outlook.room = outlook.oncoming_count = outlook.leader_count = outlook.clash_trains = 0
    outlook.opposed_cells, outlook.congestion, outlook.hold_up = 0, 0.0, 0.0
    outlook.our_escape, outlook.their_escape, outlook.shuts_them_in = 1.0, 1.0, False


@inline_jit
def _find_trains(
    episode: Episode, memory: SignalsMemory, handle: int, path: np.ndarray, outlook: Record
) -> None:
    ours = theirs = oncoming = leaders = outlook.oncoming_near = 0
    for cells in range(len(path)):
        node = episode.nodes[path[cells]]
        joined = node.joined & (cells > 0)
        if theirs + oncoming == 0 and joined:
            outlook.room = cells - 1 - leaders
        theirs += joined
        occupant = episode.resources[node.resource].occupant
        if occupant != NOBODY and occupant != handle:
            other = episode.trains[occupant]
            if other.deadlocked or episode.clock[0].step - memory.drivers[occupant].since > JAM_STEPS:
                outlook.to_jam = min(outlook.to_jam, cells)
            if can_come_towards(episode.nodes[other.node], node):
                if oncoming == 0:
                    outlook.to_oncoming, outlook.our_switches, outlook.their_switches = cells, ours, theirs
                if oncoming < len(outlook.oncoming):
                    outlook.oncoming[oncoming] = occupant
                    outlook.oncoming_near += cells < ESCAPE_CELLS
                oncoming += 1
            else:
                if leaders == 0:
                    outlook.to_leader, outlook.leader = cells, occupant
                leaders += 1
                lag = (len(path) - cells) / other.max_speed - len(path) / episode.trains[handle].max_speed
                outlook.hold_up = max(outlook.hold_up, other.malfunction + lag * episode.clock[0].cell_length)
        ours += node.exit_count > 1
    outlook.oncoming_count, outlook.leader_count = oncoming, leaders


@inline_jit
def _find_opposing_paths(
    episode: Episode, memory: SignalsMemory, train: Record, path: np.ndarray, outlook: Record
) -> None:
    pace = episode.clock[0].cell_length / train.max_speed
    age = episode.clock[0].step - memory.summary[0].surveyed
    first = last = -1
    opposed = most = 0
    for cells in range(len(path)):
        node = episode.nodes[path[cells]]
        against = trains_against(memory, node)
        if against == 0:
            continue
        opposed += 1
        if first < 0 or last == cells - 1:
            first, last, most = cells if first < 0 else first, cells, max(most, against)
        theirs = memory.traffic[node.opposite]
        if outlook.to_meeting == NOT_SEEN and (
            theirs.soonest - MEETING_STEPS <= age + cells * pace <= theirs.latest + MEETING_STEPS
        ):
            outlook.to_meeting = cells
    if first >= 0:
        outlook.to_clash, outlook.to_clash_end = first, last
        outlook.clash_nodes[0], outlook.clash_nodes[1] = path[first], path[last]
        outlook.clash_trains, outlook.opposed_cells = most, opposed


@inline_jit
def _find_escapes(
    episode: Episode, memory: SignalsMemory, handle: int, path: np.ndarray, outlook: Record
) -> None:
    """Once we have gone on to the next signal: can we get round the oncoming trains, or they round us?"""
    outlook.our_escape = escape_share(episode, memory, path[0], memory.drivers[handle].goal)
    if outlook.oncoming_near == 0:
        return
    here, there = episode.trains[handle].node, _next_halt(episode, path)
    _move_obstacle(episode, memory, here, there)
    for index in range(outlook.oncoming_near):
        other = outlook.oncoming[index]
        theirs, goal = episode.trains[other].node, memory.drivers[other].goal
        escape = escape_share(episode, memory, theirs, goal)
        outlook.their_escape = min(outlook.their_escape, escape)
        if escape < 1 and not outlook.shuts_them_in:
            _move_obstacle(episode, memory, there, here)
            outlook.shuts_them_in = escape_share(episode, memory, theirs, goal) == 1
            _move_obstacle(episode, memory, here, there)
    _move_obstacle(episode, memory, there, here)


@inline_jit
def _next_halt(episode: Episode, path: np.ndarray) -> int:
    """The node of the next signal, or the one before the next train."""
    ahead = 0
    while ahead + 1 < len(path) and episode.nodes[path[ahead]].exit_count == 1:
        if ahead > 0 and episode.nodes[path[ahead + 1]].junction and not episode.nodes[path[ahead]].junction:
            break
        if episode.resources[episode.nodes[path[ahead + 1]].resource].occupant != NOBODY:
            break
        ahead += 1
    return path[ahead]


@inline_jit
def _move_obstacle(episode: Episode, memory: SignalsMemory, old: int, new: int) -> None:
    if old != NOWHERE:
        count_as_oncoming(episode, memory, old, -1)
    if new != NOWHERE:
        count_as_oncoming(episode, memory, new, 1)
