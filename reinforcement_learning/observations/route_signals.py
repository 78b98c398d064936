"""When a train is asked, which answers are legal, and how the answers become Flatland's actions."""

import numpy as np

from reinforcement_learning.observations.route_memory import BEST, HOLD, OTHER, SIGHT, RouteMemory
from reinforcement_learning.observations.route_traffic import (
    cost_to_go,
    next_servable_stop,
    refresh_routes,
    survey_traffic,
)
from reinforcement_learning.railway.chance import uniform
from reinforcement_learning.railway.compiled import inline_kernel, kernel
from reinforcement_learning.railway.episode import (
    DO_NOTHING,
    DONE,
    MOVING,
    NOBODY,
    NOWHERE,
    STOP,
    UNREACHABLE,
    Episode,
    Record,
)
from reinforcement_learning.railway.motion import action_towards, can_depart, goal_of, is_symmetric_switch
from reinforcement_learning.railway.rewards import has_halted_at

HOLD_STEPS = 4
HOLD_STEPS_OFF_MAP = 8
MISSED_STOP_DETOUR = 40  # A stop is given up when a turn makes the way there this many cells longer.


@kernel
def start_drivers(episode: Episode, memory: RouteMemory) -> None:
    for handle in range(len(episode.trains)):
        train, driver = episode.trains[handle], memory.drivers[handle]
        driver.priority = uniform(memory.summary[0])
        driver.next_stop, driver.remaining = train.first_stop, UNREACHABLE
        for stop in range(train.first_stop, train.end_stop):  # The episode may be under way.
            if has_halted_at(episode, episode.stops[stop]):
                driver.next_stop = stop + 1
        _enter_node(episode, train, driver)
        driver.since = max(driver.since, train.earliest_departure)


@inline_kernel
def update_drivers(episode: Episode, memory: RouteMemory) -> None:
    for handle in range(len(episode.trains)):
        if episode.trains[handle].node != memory.drivers[handle].node:
            _enter_node(episode, episode.trains[handle], memory.drivers[handle])


@inline_kernel
def _enter_node(episode: Episode, train: Record, driver: Record) -> None:
    here = train.start if train.node == NOWHERE else train.node
    driver.node, driver.since, driver.hold_until, driver.stop_here = train.node, episode.clock[0].step, 0, -1
    stop = driver.next_stop
    if stop < train.end_stop and train.node != NOWHERE:
        distance = episode.distances[episode.stops[stop].goal, here]
        if distance == 0:
            driver.stop_here = stop
        if distance == 0 or distance > driver.remaining + MISSED_STOP_DETOUR:
            stop += 1
    driver.next_stop = next_servable_stop(episode, train, stop, here)
    driver.goal = goal_of(episode, train, driver.next_stop)
    driver.remaining = episode.distances[driver.goal, here]


@inline_kernel
def set_signal(episode: Episode, memory: RouteMemory, handle: int) -> bool:
    """Says whether the train is asked."""
    train, driver, clock = episode.trains[handle], memory.drivers[handle], episode.clock[0]
    driver.asked, driver.waved_on, driver.at_signal = False, False, True
    if train.state == DONE or train.deadlocked or clock.over:
        return False
    if train.node != NOWHERE:
        node = episode.nodes[train.node]
        decision_point = (
            node.exit_count != 1 or driver.stop_here >= 0 or episode.nodes[node.exits[0]].junction
        )
        driver.at_signal = decision_point and must_brake_now(train, clock)
    elif not can_depart(train, clock):
        return False
    if driver.at_signal and train.malfunction == 0 and clock.step >= driver.hold_until:
        driver.asked = _offer_branches(episode, memory, train, driver)
    return driver.asked


@inline_kernel
def must_brake_now(train: Record, clock: Record) -> bool:
    """Whether one more step of driving would make it too late to halt in this cell."""
    speed, progress = min(train.speed + clock.acceleration, train.max_speed), train.progress
    while speed > 0 and progress < clock.cell_length:
        progress += speed
        speed -= clock.braking
    return progress >= clock.cell_length


@kernel
def _offer_branches(episode: Episode, memory: RouteMemory, train: Record, driver: Record) -> bool:
    """Fill in the branches and the mask. False if the train could not move anyway."""
    driver.branches[BEST], driver.branches[OTHER] = train.start, NOWHERE
    if train.node != NOWHERE:
        for branch in (BEST, OTHER):
            driver.branches[branch] = episode.nodes[train.node].exits[branch]
    if not _any_branch_is_free(episode, memory, train, driver):  # Spares a queue the search for traps.
        return False
    can_move = False
    for branch in (BEST, OTHER):
        after = driver.branches[branch]
        passable = after != NOWHERE and episode.distances[train.goal, after] < UNREACHABLE
        free = passable and can_enter(episode, memory, train, after)
        driver.legal[branch] = (free or (passable and train.node != NOWHERE)) and not is_trap(
            episode, memory, train, after
        )
        can_move |= free and driver.legal[branch]
    driver.legal[HOLD] = True
    if not can_move:
        return False

    survey_traffic(episode, memory)
    refresh_routes(episode, memory, train, driver)
    first, second = driver.branches[BEST], driver.branches[OTHER]
    if second != NOWHERE and cost_to_go(episode, memory, second, driver.goal) < cost_to_go(
        episode, memory, first, driver.goal
    ):
        driver.branches[BEST], driver.branches[OTHER] = second, first
        driver.legal[BEST], driver.legal[OTHER] = driver.legal[OTHER], driver.legal[BEST]
    if _cannot_brake(episode, train):
        driver.legal[HOLD] = False
        for branch in (BEST, OTHER):
            driver.legal[branch] = driver.legal[branch] and can_enter(
                episode, memory, train, driver.branches[branch]
            )
    return True


@inline_kernel
def _any_branch_is_free(episode: Episode, memory: RouteMemory, train: Record, driver: Record) -> bool:
    free = False
    for branch in (BEST, OTHER):
        after = driver.branches[branch]
        free |= after != NOWHERE and can_enter(episode, memory, train, after)
    return free


@inline_kernel
def _cannot_brake(episode: Episode, train: Record) -> bool:
    charged = episode.tariff[0].collision > 0
    return charged and train.state == MOVING and is_symmetric_switch(episode.nodes[train.node])


@inline_kernel
def can_enter(episode: Episode, memory: RouteMemory, train: Record, after: int) -> bool:
    """Whether a move there can succeed in this step, and, where a failure is charged, is sure to."""
    node, clock = episode.nodes[after], episode.clock[0]
    if memory.booked[node.resource] != NOWHERE:
        return False
    occupant = episode.resources[node.resource].occupant
    if episode.tariff[0].collision == 0:
        if occupant == NOBODY:
            return True
        leader = episode.trains[occupant]
        leaving = leader.state == MOVING and leader.progress + leader.max_speed >= clock.cell_length
        return leaving and not is_facing(episode, leader.node, node)
    if occupant != NOBODY or not is_symmetric_switch(node):
        return occupant == NOBODY
    for index in range(node.exit_count):
        beyond = node.exits[index]
        empty = episode.resources[episode.nodes[beyond].resource].occupant == NOBODY
        if empty and episode.distances[train.goal, beyond] < UNREACHABLE:
            return True
    return False


@inline_kernel
def is_facing(episode: Episode, theirs: int, node: Record) -> bool:
    """Whether a train at `theirs`, in the cell of `node`, can only leave by the way that we come."""
    return episode.nodes[theirs].exit_count == 1 and episode.nodes[theirs].exits[0] == node.opposite


@kernel
def is_trap(episode: Episode, memory: RouteMemory, train: Record, entry: int) -> bool:
    """Whether every way on ends at an oncoming or deadlocked train before there is a place to give way."""
    stack, size = memory.scratch, 1
    stack[0] = entry
    for _ in range(SIGHT):
        if size == 0:
            return True
        size -= 1
        here = stack[size]
        node = episode.nodes[here]
        occupant, booked = episode.resources[node.resource].occupant, memory.booked[node.resource]
        if occupant != NOBODY and episode.trains[occupant].node != train.node:
            other = episode.trains[occupant]
            if other.deadlocked or is_facing(episode, other.node, node):
                continue
        if booked != NOWHERE and is_facing(episode, booked, node):
            continue
        if node.joined and here != entry:
            return False
        if episode.distances[train.goal, here] == 0:
            if _is_met_from_beyond(episode, memory, here):
                continue
            return False
        for index in range(node.exit_count):
            if episode.distances[train.goal, node.exits[index]] < UNREACHABLE:
                stack[size] = node.exits[index]
                size += 1
    return False


@inline_kernel
def _is_met_from_beyond(episode: Episode, memory: RouteMemory, target: int) -> bool:
    """A train on the plain track past our target has no signal left to stop at, and may get there first."""
    section = episode.sections[episode.nodes[target].section]
    for node in episode.nodes[target + 1 : section.first + section.length]:
        occupant, booked = episode.resources[node.resource].occupant, memory.booked[node.resource]
        theirs = booked if occupant == NOBODY else episode.trains[occupant].node
        if theirs != NOWHERE and is_facing(episode, theirs, node):
            return True
        if node.junction:
            break
    return False


@inline_kernel
def command_trains(episode: Episode, memory: RouteMemory, choices: np.ndarray) -> None:
    """Like an interlocking, grant one move after the other, so that two never trap each other."""
    trains = episode.trains
    if episode.tariff[0].collision > 0:
        for handle in range(len(trains)):
            if _cannot_brake(episode, trains[handle]):
                _command_train(episode, memory, handle, choices[handle])
    for handle in range(len(trains)):
        if not _cannot_brake(episode, trains[handle]):
            _command_train(episode, memory, handle, choices[handle])
    for driver in memory.drivers:
        if driver.booking != NOWHERE:
            memory.booked[episode.nodes[driver.booking].resource] = NOWHERE


@inline_kernel
def _command_train(episode: Episode, memory: RouteMemory, handle: int, choice: int) -> None:
    train, driver, clock = episode.trains[handle], memory.drivers[handle], episode.clock[0]
    # A stop would put a repaired train on the map.
    train.action = DO_NOTHING if train.node == NOWHERE else STOP
    driver.booking = NOWHERE
    if not driver.at_signal:
        if train.node == NOWHERE:
            return
        node = episode.nodes[train.node]
        if episode.tariff[0].collision > 0 and must_brake_now(train, clock):
            if not can_enter(episode, memory, train, node.exits[0]):
                return
            _book(episode, memory, driver, node.exits[0])
        train.action = action_towards(node, node.exits[0])
    elif driver.asked or driver.waved_on:
        choice = BEST if driver.waved_on else choice
        if choice < 0 or choice == HOLD or not driver.legal[choice]:
            driver.hold_until = clock.step + _hold_steps(episode, train, driver)
            return
        after = driver.branches[choice]
        if episode.tariff[0].collision > 0 and not can_enter(episode, memory, train, after):
            return
        if memory.booked[episode.nodes[after].resource] != NOWHERE or is_trap(episode, memory, train, after):
            return
        _book(episode, memory, driver, after)
        start = episode.nodes[train.start]
        off_map = train.node == NOWHERE
        train.action = (
            action_towards(start, start.exits[0])
            if off_map
            else action_towards(episode.nodes[train.node], after)
        )


@inline_kernel
def _book(episode: Episode, memory: RouteMemory, driver: Record, after: int) -> None:
    driver.booking = memory.booked[episode.nodes[after].resource] = after


@inline_kernel
def _hold_steps(episode: Episode, train: Record, driver: Record) -> int:
    if train.node == NOWHERE:
        return HOLD_STEPS_OFF_MAP
    if driver.stop_here < 0:
        return HOLD_STEPS
    # At a stop, the train is asked again as soon as it may leave.
    return min(
        max(episode.stops[driver.stop_here].earliest_departure - episode.clock[0].step - 1, 1), HOLD_STEPS
    )
