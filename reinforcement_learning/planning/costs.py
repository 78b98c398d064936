"""The objective: Flatland's own penalties, and small terms that prefer early and certain arrivals."""

import numpy as np

from reinforcement_learning.kernels.compiler import inline_kernel, kernel
from reinforcement_learning.planning.plan import NO_STOP, Plan
from reinforcement_learning.planning.timing import steps_to_cover
from reinforcement_learning.railway.episode import DONE, MOVING, NOWHERE, UNREACHABLE, Episode, Record
from reinforcement_learning.railway.motion import is_symmetric_switch
from reinforcement_learning.railway.rewards import cancellation_cost, has_halted_at, not_arrived_cost

# What the objective adds to Flatland's penalties.
DELIVERY = 20.0  # For a train that does not arrive.
HASTE = 0.01  # For each step until it does.
MARGIN = 40  # About as long as a breakdown.
MARGIN_COST = 0.2  # For each step of the margin that is used up before its deadline, or the step limit.
PARKING_COST = 1000.0  # A train that stays on the map is in everybody's way.


@inline_kernel
def halt_cost(episode: Episode, train: Record, node: int) -> float:
    parameters = episode.reward_parameters[0]
    if parameters.braking_charged or is_symmetric_switch(episode.nodes[node]):
        return parameters.collision * train.max_speed / episode.clock[0].cell_length
    return 0.0


@inline_kernel
def lateness_cost(episode: Episode, train: Record, arrival: int) -> float:
    late = max(arrival - train.latest_arrival, 0)
    if arrival <= episode.clock[0].step_limit:
        return late
    return max(late, episode.reward_parameters[0].least_not_arrived) + DELIVERY


@inline_kernel
def risk_cost(episode: Episode, train: Record, arrival: int) -> float:
    """A train that is planned to arrive just in time is late after one breakdown."""
    step_limit = episode.clock[0].step_limit
    near_deadline = min(max(arrival + MARGIN - train.latest_arrival, 0), MARGIN)
    near_end = min(max(arrival + MARGIN - step_limit, 0), MARGIN)
    return HASTE * (min(arrival, step_limit) - train.earliest_departure) + MARGIN_COST * (
        near_deadline + near_end
    )


@inline_kernel
def open_stops_cost(episode: Episode, first: int, end: int) -> float:
    """For missing those of these stops that the train has not yet served."""
    missed = 0
    for index in range(first, end):
        missed += not has_halted_at(episode, episode.stops[index])
    return missed * episode.reward_parameters[0].stop_missed


@kernel
def cancelled_cost(episode: Episode, train: Record) -> float:
    unsent = cancellation_cost(episode, train) + open_stops_cost(episode, train.first_stop, train.end_stop)
    return unsent + DELIVERY + risk_cost(episode, train, UNREACHABLE)


@kernel
def journey_cost(episode: Episode, plan: Plan, handle: int) -> float:
    """All that is still to be paid for this train, if it keeps to the plan."""
    train, journey, parameters = episode.trains[handle], plan.journeys[handle], episode.reward_parameters[0]
    visits, step_limit = plan.visits[handle], episode.clock[0].step_limit
    if train.state == DONE:
        return 0.0
    if journey.length == 0 or visits[journey.cursor].enter > step_limit:
        return cancelled_cost(episode, train)

    cost = open_stops_cost(episode, train.first_stop, train.end_stop)
    index = journey.cursor
    while index + 1 < journey.length:
        visit, leave = visits[index], visits[index + 1].enter
        standing = index == journey.cursor and train.node != NOWHERE and train.state != MOVING
        if leave > visit.enter + visit.rolling and visit.enter + visit.rolling <= step_limit:
            cost += 0.0 if standing else halt_cost(episode, train, visit.node)
        if visit.stop != NO_STOP and visit.enter + visit.rolling <= step_limit:
            stop = episode.stops[visit.stop]
            cost += parameters.stop_early * max(stop.earliest_departure - leave, 0)
            if not has_halted_at(episode, stop):
                cost += stop_late_cost(episode, stop, visit.enter) - parameters.stop_missed
        if leave > step_limit:
            break
        index += 1

    if index + 1 == journey.length and not journey.parked:
        arrival = visits[index].enter
        return cost + lateness_cost(episode, train, arrival) + risk_cost(episode, train, arrival)
    cost += not_arrived_cost(episode, train, visits[index].node) + DELIVERY
    return cost + risk_cost(episode, train, UNREACHABLE) + (PARKING_COST if journey.parked else 0.0)


@inline_kernel
def stop_late_cost(episode: Episode, stop: Record, arrival: int) -> float:
    return episode.reward_parameters[0].stop_late * max(arrival - stop.latest_arrival, 0)


@inline_kernel
def cost_ahead(
    episode: Episode, plan: Plan, train: Record, node: int, leg: int, step: int, progress: int
) -> float:
    """The search's estimate: the cost from here with the railway to itself, serving the stop `leg`."""
    clock, parameters = episode.clock[0], episode.reward_parameters[0]
    cells = episode.distances[episode.stops[leg].goal if leg < train.end_stop else train.goal, node]
    if cells == UNREACHABLE or episode.distances[train.goal, node] == UNREACHABLE:
        return np.inf
    if leg == train.end_stop:
        arrival = step + steps_to_cover(cells, progress, train, clock)
        return lateness_cost(episode, train, arrival) + risk_cost(episode, train, arrival)
    if plan.shortcuts[leg] == UNREACHABLE:
        return np.inf

    braking = parameters.braking_charged * parameters.collision * train.max_speed / clock.cell_length
    reached = step + steps_to_cover(cells, progress, train, clock)
    next_stop = braking + stop_late_cost(episode, episode.stops[leg], reached)
    direct = step + 1 + steps_to_cover(cells + plan.shortcuts[leg], progress, train, clock)
    skipping = lateness_cost(episode, train, direct) + risk_cost(episode, train, direct)
    if episode.stops[leg].onward == UNREACHABLE:
        return next_stop + skipping + parameters.stop_missed

    # Leaving a stop early is allowed at a price, so waits for a departure time count only as a risk.
    cells += episode.stops[leg].onward
    serving, halts, waits, any_open = 0.0, 0, 0, False
    for index in range(leg, train.end_stop):
        stop = episode.stops[index]
        if index > leg and has_halted_at(episode, stop):
            continue
        any_open |= index > leg
        if stop.onward == UNREACHABLE:
            serving += parameters.stop_missed
            continue
        reached = step + halts + steps_to_cover(cells - stop.onward, progress, train, clock)
        if index > leg:
            serving += min(braking + stop_late_cost(episode, stop, reached), parameters.stop_missed)
        halts += 1
        waits = max(waits, stop.earliest_departure - reached - 1 - steps_to_cover(1, 0, train, clock))
    arrival = step + halts + steps_to_cover(cells, progress, train, clock)
    serving += lateness_cost(episode, train, arrival) + risk_cost(episode, train, arrival + waits)
    return next_stop + (min(serving, skipping + parameters.stop_missed) if any_open else serving)
