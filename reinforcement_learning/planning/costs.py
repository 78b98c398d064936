"""The objective: Flatland's own penalties, and small terms that prefer early and certain arrivals."""

import numpy as np

from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.planning.plan import DEMAND_UNIT, TIME_BINS, Plan
from reinforcement_learning.planning.stops import stops_cost, survey_stops
from reinforcement_learning.planning.timing import steps_to_cover
from reinforcement_learning.railway.episode import DONE, MOVING, NEVER, NOWHERE, UNREACHABLE, Episode, Record
from reinforcement_learning.railway.motion import is_symmetric_switch
from reinforcement_learning.railway.rewards import cancellation_cost, not_arrived_cost

USUAL_PACE = 2.0  # Steps for a cell, of an oncoming train.
PARKING_COST = 1000.0  # A train that stays on the map is in everybody's way.


@inline_jit
def halt_cost(episode: Episode, train: Record, node: int) -> float:
    parameters = episode.reward_parameters[0]
    if parameters.braking_charged or is_symmetric_switch(episode.nodes[node]):
        return parameters.collision * train.max_speed / episode.clock[0].cell_length
    return 0.0


@inline_jit
def lateness_cost(episode: Episode, train: Record, arrival: int) -> float:
    late = max(arrival - train.latest_arrival, 0)
    if arrival <= episode.clock[0].step_limit:
        return late
    return max(late, episode.reward_parameters[0].least_not_arrived)


@inline_jit
def risk_cost(episode: Episode, plan: Plan, train: Record, arrival: int) -> float:
    """What the objective adds. A train that is planned to arrive just in time is late after one breakdown."""
    step_limit, weights = episode.clock[0].step_limit, plan.objective[0]
    near_deadline = min(max(arrival + weights.margin - train.latest_arrival, 0), weights.margin)
    near_end = min(max(arrival + weights.margin - step_limit, 0), weights.margin)
    haste = weights.haste * (min(arrival, step_limit) - train.earliest_departure)
    margins = weights.margin_cost * (near_deadline + near_end)
    return haste + margins + weights.non_arrival_cost * (arrival > step_limit)


@inline_jit
def arrival_cost(episode: Episode, plan: Plan, train: Record, arrival: int) -> float:
    return lateness_cost(episode, train, arrival) + risk_cost(episode, plan, train, arrival)


@inline_jit
def stop_late_cost(episode: Episode, stop: Record, arrival: int) -> float:
    return episode.reward_parameters[0].stop_late * max(arrival - stop.latest_arrival, 0)


@jit
def cancelled_cost(episode: Episode, plan: Plan, train: Record) -> float:
    missed = (train.end_stop - train.first_stop) * episode.reward_parameters[0].stop_missed
    return cancellation_cost(episode, train) + missed + risk_cost(episode, plan, train, NEVER)


@jit
def journey_cost(episode: Episode, plan: Plan, handle: int) -> float:
    """All that the train can still be charged if it keeps to the plan, and the risks."""
    train, journey = episode.trains[handle], plan.journeys[handle]
    visits, step_limit = plan.visits[handle], episode.clock[0].step_limit
    if train.state == DONE:
        return 0.0
    if journey.length == 0 or visits[journey.cursor].enter > step_limit:
        return cancelled_cost(episode, plan, train)

    cost, index = 0.0, journey.cursor
    if train.end_stop > train.first_stop:
        cost = stops_cost(episode, plan, handle) - survey_stops(episode, plan, train)
    while index + 1 < journey.length:
        visit, leave = visits[index], visits[index + 1].enter
        standing = index == journey.cursor and train.node != NOWHERE and train.state != MOVING
        if visit.enter + visit.rolling < min(leave, step_limit + 1) and not standing:
            cost += halt_cost(episode, train, visit.node)
        if leave > step_limit:
            break
        index += 1

    if index + 1 == journey.length and not journey.parked:
        return cost + arrival_cost(episode, plan, train, visits[index].enter)
    cost += not_arrived_cost(episode, train, visits[index].node)
    return cost + risk_cost(episode, plan, train, NEVER) + (PARKING_COST if journey.parked else 0.0)


@inline_jit
def cost_ahead(
    episode: Episode, plan: Plan, train: Record, node: int, leg: int, step: int, progress: int
) -> float:
    """The search's estimate: the cost from here with the railway to itself, serving the stop `leg`.

    The train's stops must have been surveyed.
    """
    clock, parameters = episode.clock[0], episode.reward_parameters[0]
    cells = episode.distances[episode.stops[leg].goal if leg < train.end_stop else train.goal, node]
    if cells == UNREACHABLE or episode.distances[train.goal, node] == UNREACHABLE:
        return np.inf
    if leg == train.end_stop:
        return arrival_cost(episode, plan, train, step + steps_to_cover(cells, progress, train, clock))
    if plan.calls[leg].shortcut == UNREACHABLE:
        return np.inf

    braking = parameters.braking_charged * parameters.collision * train.max_speed / clock.cell_length
    reached = step + steps_to_cover(cells, progress, train, clock)
    next_stop = braking + stop_late_cost(episode, episode.stops[leg], reached)
    direct = step + 1 + steps_to_cover(cells + plan.calls[leg].shortcut, progress, train, clock)
    skipping = arrival_cost(episode, plan, train, direct)
    if episode.stops[leg].onward == UNREACHABLE:
        return next_stop + skipping + parameters.stop_missed

    # Leaving a stop early is allowed at a price, so waits for a departure time count only as a risk.
    cells += episode.stops[leg].onward
    serving, halts, waits, cheapest_skip = 0.0, 0, 0, np.inf
    for index in range(leg, train.end_stop):
        stop, call = episode.stops[index], plan.calls[index]
        if not call.is_open:
            continue
        cheapest_skip = min(cheapest_skip, call.skipping if index > leg else np.inf)
        if stop.onward == UNREACHABLE:
            serving += call.skipping
            continue
        reached = step + halts + steps_to_cover(cells - stop.onward, progress, train, clock)
        if index > leg:
            serving += min(braking + stop_late_cost(episode, stop, reached), call.skipping)
        halts += 1
        waits = max(waits, stop.earliest_departure - reached - 1 - steps_to_cover(1, 0, train, clock))
    arrival = step + halts + steps_to_cover(cells, progress, train, clock)
    serving += lateness_cost(episode, train, arrival) + risk_cost(episode, plan, train, arrival + waits)
    return next_stop + min(serving, skipping + cheapest_skip)


@inline_jit
def bin_steps(clock: Record) -> int:
    return clock.step_limit // TIME_BINS + 1


@inline_jit
def time_bin(clock: Record, step: int) -> int:
    return min(step // bin_steps(clock), TIME_BINS - 1)


@inline_jit
def demand_cost(episode: Episode, plan: Plan, train: Record, node: int, step: int) -> float:
    """Under dispatch: the price of track that trains without a path are likely to want.

    It grows with the time for which we block oncoming trains, or slow down faster ones.
    """
    if plan.objective[0].demand_weight == 0:
        return 0.0
    clock = episode.clock[0]
    demand, pace = plan.demand[node, time_bin(clock, step)], clock.cell_length / train.max_speed
    slowed = max(demand.following * pace - demand.following_steps, 0)
    hindered = demand.opposing * (pace + USUAL_PACE) + slowed
    return plan.objective[0].demand_weight * hindered / (DEMAND_UNIT * bin_steps(clock))
