"""The numbers that describe a train and its two branches. All lie between -1 and 1."""

import numpy as np

from reinforcement_learning.observations.route_escape import ESCAPE_CELLS, count_as_oncoming, escape_share
from reinforcement_learning.observations.route_memory import JAM_STEPS, SIGHT, RouteMemory
from reinforcement_learning.observations.route_signals import can_enter
from reinforcement_learning.observations.route_traffic import (
    PLAIN_COST,
    cost_to_go,
    next_on_route,
    next_servable_stop,
    trains_against,
)
from reinforcement_learning.railway.compiled import inline_kernel, kernel
from reinforcement_learning.railway.episode import DONE, MOVING, NOBODY, NOWHERE, UNREACHABLE, Episode, Record
from reinforcement_learning.railway.motion import goal_of
from reinforcement_learning.railway.rewards import has_halted_at

(
    OFF_MAP, IS_MOVING, SPEED, SLACK, SPARE_TIME, TIME_LEFT, JOURNEY_LEFT, WAITED, LOAD, MAP_LOAD, JAMMED,
    PRIORITY, ON_JUNCTION, IN_THE_WAY, FOLLOWED, STOP_UNSERVED, STOP_WAIT, STOP_SLACK, TRAIN_SIZE,
) = range(19)  # fmt: skip
(
    LEGAL, FREE, DETOUR, CONGESTION, ENTERS_JOIN, ROOM, TARGET_NEAR, JAM_NEAR,
    ONCOMING_NEAR, ONCOMING_COUNT, ONCOMING_WAITED, ONCOMING_BROKEN, OUR_SWITCHES, THEIR_SWITCHES,
    LEADER_NEAR, LEADER_COUNT, LEADER_SPEED, LEADER_WAITED, LEADER_BROKEN,
    CLASH_NEAR, CLASH_LENGTH, CLASH_TRAINS, CLASH_LEAD, CLASH_CLEARS, OPPOSED_SHARE, MEETING_NEAR,
    WE_ARE_SHUT_IN, THEY_ARE_SHUT_IN, WE_SHUT_THEM_IN, STANDOFF, BRANCH_SIZE,
) = range(31)  # fmt: skip
MOST_ONCOMING_CHECKED = 3
SIZE = TRAIN_SIZE + 2 * BRANCH_SIZE


@inline_kernel
def _squash(value: float, scale: float) -> float:
    """Keeps the sign, is a half at `scale`, and never reaches 1."""
    return value / (abs(value) + scale)


@inline_kernel
def nearness(cells: int) -> float:
    return 8 / (8 + cells)


@inline_kernel
def describe_train(episode: Episode, memory: RouteMemory, handle: int, features: np.ndarray) -> None:
    """Leaves zeros for the branches, and everywhere for a train that has arrived."""
    train, driver = episode.trains[handle], memory.drivers[handle]
    for index in range(SIZE):
        features[index] = 0
    if train.state == DONE:
        return
    clock, summary = episode.clock[0], memory.summary[0]
    pace = clock.cell_length / train.max_speed
    journey = driver.remaining * pace
    if driver.next_stop < train.end_stop:
        stop = episode.stops[driver.next_stop]
        features[STOP_SLACK] = _squash(stop.latest_arrival - clock.step - journey, 30)
        journey += stop.onward * pace
    features[OFF_MAP] = train.node == NOWHERE
    features[IS_MOVING] = train.state == MOVING
    features[SPEED] = 1 / pace
    features[SLACK] = _squash(train.latest_arrival - clock.step - journey, 0.1 * clock.step_limit)
    features[SPARE_TIME] = _squash(clock.step_limit - clock.step - journey, 0.15 * clock.step_limit)
    features[TIME_LEFT] = 1 - clock.step / clock.step_limit
    features[JOURNEY_LEFT] = min(journey / clock.step_limit, 1)
    features[WAITED] = _squash(max(clock.step - driver.since, 0), 20)
    features[LOAD] = _squash(summary.on_map, 15)
    features[MAP_LOAD] = _squash(summary.on_map / len(episode.resources), 0.05)
    features[JAMMED] = _squash(summary.jammed, 4)
    features[PRIORITY] = driver.priority
    if driver.stop_here >= 0:
        stop = episode.stops[driver.stop_here]
        features[STOP_UNSERVED] = not has_halted_at(episode, stop)
        features[STOP_WAIT] = _squash(max(stop.earliest_departure - clock.step - 1, 0), 2)
    if train.node == NOWHERE or not driver.asked:
        return
    node, behind = episode.nodes[train.node], memory.traffic[train.node]
    features[ON_JUNCTION] = node.junction
    if trains_against(memory, node):
        features[IN_THE_WAY] = nearness(memory.traffic[node.opposite].soonest)
    if behind.step == summary.surveyed + 1:
        own_path = driver.since > summary.surveyed  # It was laid before the train came here.
        features[FOLLOWED] = _squash(max(behind.trains - own_path, 0), 1)


@kernel
def describe_branch(
    episode: Episode, memory: RouteMemory, handle: int, branch: int, features: np.ndarray
) -> None:
    train, driver = episode.trains[handle], memory.drivers[handle]
    entry = driver.branches[branch]
    distance = episode.distances[driver.goal, entry]
    features[LEGAL] = driver.legal[branch]
    features[FREE] = can_enter(episode, memory, train, entry)
    features[DETOUR] = _squash(distance + (train.node != NOWHERE) - driver.remaining, 10)
    features[ENTERS_JOIN] = episode.nodes[entry].joined
    if episode.distances[train.goal, entry] == UNREACHABLE:
        return
    section = episode.sections[episode.nodes[entry].section]
    excess = cost_to_go(episode, memory, entry, driver.goal) / PLAIN_COST - distance - (entry - section.first)
    features[CONGESTION] = _squash(excess, 40)
    length = _trace_path(episode, memory, train, driver, entry)
    if episode.distances[train.goal, memory.scratch[length - 1]] == 0:
        features[TARGET_NEAR] = nearness(length - 1)
    _describe_trains_met(episode, memory, handle, memory.scratch[:length], features)
    _describe_opposing_paths(episode, memory, train, memory.scratch[:length], features)
    _describe_escapes(episode, memory, handle, memory.scratch[: min(length, ESCAPE_CELLS)], features)


@inline_kernel
def _trace_path(episode: Episode, memory: RouteMemory, train: Record, driver: Record, here: int) -> int:
    """Write the nodes ahead into `scratch`, and count them."""
    stop, goal = driver.next_stop, driver.goal
    for length in range(1, SIGHT + 1):
        memory.scratch[length - 1] = here
        if episode.distances[goal, here] == 0:
            if stop == train.end_stop:
                return length
            stop = next_servable_stop(episode, train, stop + 1, here)
            goal = goal_of(episode, train, stop)
        here = next_on_route(episode, memory, here, goal)
        if here == NOWHERE:
            return length
    return SIGHT


@inline_kernel
def _describe_trains_met(
    episode: Episode, memory: RouteMemory, handle: int, path: np.ndarray, features: np.ndarray
) -> None:
    clock = episode.clock[0]
    ours = theirs = oncoming = leaders = 0
    for cells in range(len(path)):
        node = episode.nodes[path[cells]]
        if node.joined and cells > 0:
            if theirs == 0 and oncoming == 0:  # The first place to give way: is there room before it?
                features[ROOM] = _squash(cells - 1 - leaders, 3)
            theirs += 1
        occupant = episode.resources[node.resource].occupant
        if occupant != NOBODY and occupant != handle:
            other = episode.trains[occupant]
            waited = _squash(clock.step - memory.drivers[occupant].since, 10)
            if other.deadlocked or clock.step - memory.drivers[occupant].since > JAM_STEPS:
                features[JAM_NEAR] = max(features[JAM_NEAR], nearness(cells))
            if _can_come_towards(episode.nodes[other.node], node):
                if oncoming == 0:
                    features[ONCOMING_NEAR], features[ONCOMING_WAITED] = nearness(cells), waited
                    features[ONCOMING_BROKEN] = _squash(other.malfunction, 10)
                    features[OUR_SWITCHES], features[THEIR_SWITCHES] = 1 / (1 + ours), 1 / (1 + theirs)
                oncoming += 1
            else:
                if leaders == 0:
                    features[LEADER_NEAR], features[LEADER_WAITED] = nearness(cells), waited
                    features[LEADER_BROKEN] = _squash(other.malfunction, 10)
                    features[LEADER_SPEED] = other.max_speed / clock.cell_length
                leaders += 1
        ours += node.exit_count > 1
    features[ONCOMING_COUNT], features[LEADER_COUNT] = _squash(oncoming, 2), _squash(leaders, 3)


@inline_kernel
def _can_come_towards(theirs: Record, ours: Record) -> bool:
    towards = False
    for index in range(theirs.exit_count):
        towards |= theirs.exits[index] == ours.opposite
    return towards


@inline_kernel
def _describe_opposing_paths(
    episode: Episode, memory: RouteMemory, train: Record, path: np.ndarray, features: np.ndarray
) -> None:
    """A *clash* is the first stretch of our path that other trains' paths run against."""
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
        traffic = memory.traffic[node.opposite]
        if features[MEETING_NEAR] == 0 and traffic.soonest - 6 <= age + cells * pace <= traffic.latest + 6:
            features[MEETING_NEAR] = nearness(cells)
    if first < 0:
        return
    near_end = memory.traffic[episode.nodes[path[first]].opposite]
    far_end = memory.traffic[episode.nodes[path[last]].opposite]
    features[CLASH_NEAR], features[CLASH_LENGTH] = nearness(first), _squash(last - first + 1, 10)
    features[CLASH_TRAINS] = _squash(most, 2)
    # Are we through before they enter? Or they, before we do?
    features[CLASH_LEAD] = _squash(far_end.soonest - age - last * pace, 15)
    features[CLASH_CLEARS] = _squash(near_end.latest - age - first * pace, 25)
    features[OPPOSED_SHARE] = opposed / SIGHT


@inline_kernel
def _describe_escapes(
    episode: Episode, memory: RouteMemory, handle: int, path: np.ndarray, features: np.ndarray
) -> None:
    """Once we have gone on to the next signal: can we get round the oncoming trains, or they round us?"""
    train, ahead = episode.trains[handle], 0
    while ahead + 1 < len(path) and episode.nodes[path[ahead]].exit_count == 1:
        if ahead > 0 and episode.nodes[path[ahead + 1]].junction and not episode.nodes[path[ahead]].junction:
            break
        if episode.resources[episode.nodes[path[ahead + 1]].resource].occupant != NOBODY:
            break
        ahead += 1
    features[WE_ARE_SHUT_IN] = 1 - escape_share(episode, memory, path[0], memory.drivers[handle].goal)
    checked = 0
    for here in path:
        occupant = episode.resources[episode.nodes[here].resource].occupant
        if occupant in (NOBODY, handle) or checked == MOST_ONCOMING_CHECKED:
            continue
        theirs, goal = episode.trains[occupant].node, memory.drivers[occupant].goal
        if not _can_come_towards(episode.nodes[theirs], episode.nodes[here]):
            continue
        checked += 1
        before = escape_share(episode, memory, theirs, goal)
        _move_obstacle(episode, memory, train.node, path[ahead])
        after = escape_share(episode, memory, theirs, goal)
        _move_obstacle(episode, memory, path[ahead], train.node)
        features[THEY_ARE_SHUT_IN] = max(features[THEY_ARE_SHUT_IN], 1 - after)
        features[WE_SHUT_THEM_IN] = max(features[WE_SHUT_THEM_IN], before == 1 and after < 1)
    features[STANDOFF] = features[WE_ARE_SHUT_IN] > 0 and features[THEY_ARE_SHUT_IN] > 0


@inline_kernel
def _move_obstacle(episode: Episode, memory: RouteMemory, old: int, new: int) -> None:
    if old != NOWHERE:
        count_as_oncoming(episode, memory, old, -1)
    if new != NOWHERE:
        count_as_oncoming(episode, memory, new, 1)
