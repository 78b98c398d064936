"""Which moves are safe, and how the answers become Flatland's actions."""

import numpy as np

from reinforcement_learning.control.signals.memory import BEST, HOLD, SIGHT, SignalsMemory
from reinforcement_learning.control.signals.order import order_after, place_beyond
from reinforcement_learning.kernels.compiler import inline_jit
from reinforcement_learning.railway.episode import (
    DO_NOTHING,
    MOVING,
    NOBODY,
    NOWHERE,
    STOP,
    UNREACHABLE,
    Episode,
    Record,
)
from reinforcement_learning.railway.motion import action_towards, is_symmetric_switch
from reinforcement_learning.railway.waits import BLOCKED, CHOSE, MASKED, USERS_MASK, note_wait


@inline_jit
def must_brake_now(train: Record, clock: Record) -> bool:
    """Whether one more step of driving would make it too late to halt in this cell."""
    speed, progress = min(train.speed + clock.acceleration, train.max_speed), train.progress
    while speed > 0 and progress < clock.cell_length:
        progress += speed
        speed -= clock.braking
    return progress >= clock.cell_length


@inline_jit
def cannot_brake(episode: Episode, train: Record) -> bool:
    charged = episode.reward_parameters[0].collision > 0
    return charged and train.state == MOVING and is_symmetric_switch(episode.nodes[train.node])


@inline_jit
def can_enter(episode: Episode, memory: SignalsMemory, train: Record, after: int) -> bool:
    """Whether a move there can succeed in this step, and, where a failure is charged, is sure to."""
    node, clock = episode.nodes[after], episode.clock[0]
    if memory.booked[node.resource] != NOWHERE:
        return False
    occupant = episode.resources[node.resource].occupant
    if episode.reward_parameters[0].collision == 0:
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


@inline_jit
def is_facing(episode: Episode, theirs: int, node: Record) -> bool:
    """Whether a train at `theirs`, in the cell of `node`, can only leave by the way that we come."""
    return episode.nodes[theirs].exit_count == 1 and episode.nodes[theirs].exits[0] == node.opposite


@inline_jit
def is_trap(episode: Episode, memory: SignalsMemory, train: Record, entry: int) -> bool:
    """Whether every way on ends at an oncoming or deadlocked train before there is a place to give way."""
    if not memory.options[0].trap_mask:
        return False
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
        if node.passing and here != entry:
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


@inline_jit
def _is_met_from_beyond(episode: Episode, memory: SignalsMemory, target: int) -> bool:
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


@inline_jit
def command_trains(episode: Episode, memory: SignalsMemory, choices: np.ndarray, waits: np.ndarray) -> None:
    """Like an interlocking, grant one move after the other, so that two never trap each other."""
    trains = episode.trains
    if episode.reward_parameters[0].collision > 0:
        for handle in range(len(trains)):
            if cannot_brake(episode, trains[handle]):
                _command_train(episode, memory, handle, choices[handle])
    for handle in range(len(trains)):
        if not cannot_brake(episode, trains[handle]):
            _command_train(episode, memory, handle, choices[handle])
    for handle in range(len(trains)):
        driver = memory.drivers[handle]
        waits[handle].mask = driver.masked_by
        note_wait(episode, trains[handle], waits[handle], driver.wait_reason)
        if driver.booking != NOWHERE:
            memory.booked[episode.nodes[driver.booking].resource] = NOWHERE


@inline_jit
def _command_train(episode: Episode, memory: SignalsMemory, handle: int, choice: int) -> None:
    train, driver, clock = episode.trains[handle], memory.drivers[handle], episode.clock[0]
    # A stop would put a repaired train on the map.
    train.action = DO_NOTHING if train.node == NOWHERE else STOP
    driver.booking = NOWHERE
    if not driver.at_signal or driver.asked or driver.waved_on:
        driver.wait_reason = BLOCKED
    if not driver.at_signal:
        if train.node == NOWHERE:
            return
        node = episode.nodes[train.node]
        if episode.reward_parameters[0].collision > 0 and must_brake_now(train, clock):
            if not can_enter(episode, memory, train, node.exits[0]):
                return
            _book(episode, memory, driver, node.exits[0])
        train.action = action_towards(node, node.exits[0])
    elif driver.asked or driver.waved_on:
        choice = BEST if driver.waved_on else choice
        if choice < 0 or choice == HOLD or not driver.legal[choice]:
            driver.wait_reason = CHOSE if choice < 0 or choice == HOLD else MASKED
            if driver.is_forbidden:
                driver.wait_reason, driver.masked_by = MASKED, USERS_MASK
            driver.hold_until = clock.step + _hold_steps(episode, memory.options[0], train, driver)
            return
        after = driver.branches[choice]
        if episode.reward_parameters[0].collision > 0 and not can_enter(episode, memory, train, after):
            return
        if memory.booked[episode.nodes[after].resource] != NOWHERE or is_trap(episode, memory, train, after):
            return
        if memory.options[0].order_mask:
            # The moves granted before this one may have taken its order away.
            is_in_doubt = memory.summary[0].granted and driver.orders[choice] > 0 and driver.legal[HOLD]
            if is_in_doubt and order_after(episode, memory, handle, after) < 0:
                return
            memory.summary[0].granted += 1
            place_beyond(episode, memory, handle, after)
        _book(episode, memory, driver, after)
        if train.node == NOWHERE:
            start = episode.nodes[train.start]
            train.action = action_towards(start, start.exits[0])
        else:
            train.action = action_towards(episode.nodes[train.node], after)


@inline_jit
def _book(episode: Episode, memory: SignalsMemory, driver: Record, after: int) -> None:
    driver.booking = memory.booked[episode.nodes[after].resource] = after


@inline_jit
def _hold_steps(episode: Episode, options: Record, train: Record, driver: Record) -> int:
    if train.node == NOWHERE:
        return options.hold_steps_off_map
    if driver.stop_here < 0:
        return options.hold_steps
    # At a stop, the train is asked again as soon as it may leave.
    steps_left = episode.stops[driver.stop_here].earliest_departure - episode.clock[0].step - 1
    return min(max(steps_left, 1), options.hold_steps)
