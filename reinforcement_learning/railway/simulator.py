"""The compiled twin of `RailEnv.step`. Set each train's `action`, then call `step`."""

from typing import Any

import numpy as np

from reinforcement_learning.kernels.arrays import prefetch
from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.kernels.rng import below, skip, uniform
from reinforcement_learning.railway.deadlocks import mark_deadlocks
from reinforcement_learning.railway.episode import (
    BROKEN,
    BROKEN_OFF_MAP,
    COLLISION,
    DONE,
    FORWARD,
    LEFT,
    MOVING,
    NOBODY,
    NOWHERE,
    READY,
    RIGHT,
    STOP,
    STOPPED,
    WAITING,
    Episode,
    Record,
)
from reinforcement_learning.railway.rewards import charge, note_platform_visits, settle_journey


@jit
def step_all(episodes: Any, first: int, end: int, ended: np.ndarray, draws_malfunctions: bool) -> int:
    """Step the running episodes of these envs. Lists those that have just ended, and counts them."""
    count = 0
    for index in range(first, end):
        episode = episodes[index]
        if index + 1 < end:
            prefetch(episodes[index + 1].clock)
            prefetch(episodes[index + 1].trains)
        if not episode.clock[0].over:
            if draws_malfunctions:
                draw_malfunctions(episode)
            apply_actions(episode)
            mark_deadlocks(episode)
            if episode.clock[0].over:
                ended[count] = index
                count += 1
    return count


@jit
def step(episode: Episode) -> None:
    draw_malfunctions(episode)
    apply_actions(episode)
    mark_deadlocks(episode)


@jit
def draw_malfunctions(episode: Episode) -> None:
    clock = episode.clock[0]
    # Who stands at a stop depends on the policy. If every train then always uses up two numbers, all
    # plays of an episode still get the same ones.
    in_lockstep = False
    for disruption in episode.disruptions:
        in_lockstep |= disruption.at_stops_only
    for disruption in episode.disruptions:
        if clock.step + 1 < disruption.first_step:
            continue
        for train in episode.trains:
            is_safe = train.malfunction > 0 or (
                disruption.at_stops_only and not _stands_at_waypoint(episode, train)
            )
            if not is_safe and uniform(clock) < disruption.probability:
                spread = disruption.longest - disruption.shortest + 1
                train.malfunction = disruption.shortest + below(clock, spread) + 1
            elif in_lockstep:
                skip(clock, 1 + is_safe)


@inline_jit
def _stands_at_waypoint(episode: Episode, train: Record) -> bool:
    if train.state != STOPPED:
        return False
    for index in range(train.first_stop, train.end_stop):
        if episode.distances[episode.stops[index].goal, train.node] == 0:
            return True
    return train.node == train.start


@jit
def apply_actions(episode: Episode) -> None:
    """One step, with its malfunctions already drawn."""
    clock, trains = episode.clock[0], episode.trains
    clock.step += 1
    anyone_moves = False
    for train in trains:
        train.reward = 0.0
        _choose_move(episode, train)
        anyone_moves |= train.next_node != train.node
    if anyone_moves:
        _resolve_conflicts(episode)

    all_arrived = True
    for handle in range(len(trains)):
        train = trains[handle]
        if train.state != DONE:
            _carry_out_move(episode, handle)
        train.malfunction = max(train.malfunction - 1, 0)
        all_arrived &= train.state == DONE

    clock.over = all_arrived or clock.step >= clock.step_limit
    if clock.over:
        for handle in range(len(trains)):
            if trains[handle].state != DONE:
                settle_journey(episode, handle)


@inline_jit
def _choose_move(episode: Episode, train: Record) -> None:
    """Set `next_node`, `next_speed` and `may_move` as if the train were alone."""
    train.next_node = train.node
    if train.state == WAITING or train.state == DONE:
        return
    clock = episode.clock[0]
    node = episode.nodes[train.start if train.node == NOWHERE else train.node]
    told_to_go = LEFT <= train.action <= RIGHT
    after = node.after_action[(train.action if told_to_go else FORWARD) - LEFT]
    valid = after != NOWHERE

    if train.node == NOWHERE:
        repaired = train.malfunction == 0 and train.earliest_departure <= clock.step
        # A ready train claims its cell even in the step in which it breaks down.
        enters = told_to_go if train.state == READY else repaired and (told_to_go or train.action == STOP)
        train.may_move = valid and enters
        if train.may_move:
            train.next_node = train.start
        return

    speed = train.speed
    if not valid:
        speed = 0
    elif told_to_go and train.state != MOVING:
        speed += clock.acceleration
    elif train.action == FORWARD and episode.nodes[after].heading % 2 == node.heading % 2:
        speed += clock.acceleration  # A moving train gains no speed in a curve.
    elif train.action == STOP:
        speed -= clock.braking
    train.next_speed = min(max(speed, 0), train.max_speed)
    train.may_move = valid
    rolls = valid and train.malfunction == 0 and (told_to_go or train.state == MOVING)
    if rolls and train.progress + train.next_speed >= clock.cell_length:
        train.next_node = after


@inline_jit
def _resolve_conflicts(episode: Episode) -> None:
    """The lowest handle wins a contested resource; nobody swaps; whoever stays blocks those behind."""
    nodes, trains, resources = episode.nodes, episode.trains, episode.resources
    for handle in range(len(trains)):
        train = trains[handle]
        if train.next_node != train.node:
            wanted = resources[nodes[train.next_node].resource]
            if wanted.claimant == NOBODY:
                wanted.claimant = handle
            else:
                train.may_move, train.next_node = False, train.node

    for handle in range(len(trains)):
        if trains[handle].next_node == trains[handle].node:
            continue
        ahead = resources[nodes[trains[handle].next_node].resource].occupant
        if ahead == NOBODY:
            continue
        leader = trains[ahead]
        if leader.next_node == leader.node or resources[nodes[leader.next_node].resource].occupant == handle:
            _block_queue(episode, handle)

    for train in trains:
        if train.next_node != train.node:
            resources[nodes[train.next_node].resource].claimant = NOBODY


@inline_jit
def _block_queue(episode: Episode, handle: int) -> None:
    """Cancel a train's move, and the moves of all that would have followed it."""
    while handle != NOBODY:
        train = episode.trains[handle]
        episode.resources[episode.nodes[train.next_node].resource].claimant = NOBODY
        train.may_move, train.next_node = False, train.node
        if train.node == NOWHERE:
            return
        handle = episode.resources[episode.nodes[train.node].resource].claimant


@inline_jit
def _next_state(train: Record, step: int) -> int:
    goes = LEFT <= train.action <= RIGHT and train.may_move
    if train.node != NOWHERE:
        if train.malfunction > 0:
            return BROKEN
        if train.state == MOVING:
            goes = train.may_move and not (train.action == STOP and train.next_speed == 0)
        return MOVING if goes else STOPPED
    if train.malfunction > 0:
        return BROKEN_OFF_MAP
    if train.state != READY and train.earliest_departure > step:
        return WAITING
    if train.state == WAITING or not train.may_move:
        return READY
    return MOVING if goes else STOPPED


@inline_jit
def _carry_out_move(episode: Episode, handle: int) -> None:
    train, clock = episode.trains[handle], episode.clock[0]
    previous_state, previous_node = train.state, train.node
    train.state = _next_state(train, clock.step)
    if train.state < MOVING:
        return

    if previous_state == MOVING and train.state == STOPPED:
        parameters = episode.reward_parameters[0]
        if parameters.braking_charged or not train.may_move:
            charge(episode, handle, COLLISION, parameters.collision * (train.speed / clock.cell_length))
    if train.state != MOVING:
        train.speed = 0
    elif previous_node != NOWHERE:  # A train covers no distance in the step in which it appears.
        train.speed = train.next_speed
        train.progress += train.speed
        if train.progress >= clock.cell_length:
            train.progress -= clock.cell_length

    destination = train.next_node
    newly_moving = destination != previous_node or previous_state != MOVING
    if train.state == MOVING and newly_moving and episode.distances[train.goal, destination] == 0:
        train.state, train.arrival_node, train.arrival_step = DONE, destination, clock.step
        destination = NOWHERE
    if destination != previous_node:
        relocate(episode, handle, destination)
    if train.end_stop > train.first_stop:
        note_platform_visits(episode, train, previous_node)
    if train.state == DONE:
        settle_journey(episode, handle)


@inline_jit
def relocate(episode: Episode, handle: int, destination: int) -> None:
    train = episode.trains[handle]
    if train.node != NOWHERE:
        vacated = episode.resources[episode.nodes[train.node].resource]
        if vacated.occupant == handle:  # A follower may have been moved in already.
            vacated.occupant = NOBODY
    train.node = destination
    if destination != NOWHERE:
        episode.resources[episode.nodes[destination].resource].occupant = handle
