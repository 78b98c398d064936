"""Prioritised planning: trains one at a time, each around the reservations of those before it."""

import numpy as np

from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.planning.costs import cancelled_cost, journey_cost
from reinforcement_learning.planning.plan import NO_STOP, Plan
from reinforcement_learning.planning.reservations import release_journey, reserve_journey
from reinforcement_learning.planning.sipp import find_journey, least_cost
from reinforcement_learning.planning.stops import give_up_stops, survey_stops
from reinforcement_learning.railway.episode import DONE, NOWHERE, Episode, Record

FAR_DEPARTURE_DECAY = 0.6


@jit
def plan_train(episode: Episode, plan: Plan, handle: int, bound: float) -> bool:
    """Reserve the best journey below `bound`, or cancel the train. False if it is on the map and has none."""
    train, journey = episode.trains[handle], plan.journeys[handle]
    cancelled = cancelled_cost(episode, plan, train) if train.node == NOWHERE else np.inf
    cost = _search(episode, plan, handle, min(bound, cancelled), np.bool_(False))
    # The search prices a repeated call as if the earlier one were served, and so overlooks driving through.
    if _has_repeated_call(plan, train):
        through = _search(episode, plan, handle, min(bound, cancelled, cost), np.bool_(True))
        if cost < through < np.inf:  # It has overwritten the better journey.
            cost = _search(episode, plan, handle, min(bound, cancelled), np.bool_(False))
        else:
            cost = min(cost, through)
    journey.cost = min(cost, cancelled)
    if cost == np.inf or cost > cancelled:
        journey.length, journey.cursor, journey.parked = 0, 0, False
    reserve_journey(episode, plan, handle)
    return cost < np.inf or train.node == NOWHERE


@jit
def _search(episode: Episode, plan: Plan, handle: int, bound: float, drives_through: np.bool_) -> float:
    """Write a journey, and return its cost. Infinite if there is none."""
    train = episode.trains[handle]
    survey_stops(episode, plan, train)
    if drives_through:
        bound -= give_up_stops(episode, plan, train)
    # The search's estimate of a journey that outlasts the episode is a little too high.
    return journey_cost(episode, plan, handle) if find_journey(episode, plan, handle, bound + 1) else np.inf


@inline_jit
def _has_repeated_call(plan: Plan, train: Record) -> bool:
    found = False
    for call in plan.calls[train.first_stop : train.end_stop]:
        found |= call.repeats != NO_STOP
    return found


@inline_jit
def park(episode: Episode, plan: Plan, handle: int) -> None:
    journey, visit = plan.journeys[handle], plan.visits[handle, 0]
    journey.length, journey.cursor, journey.parked = 1, 0, True
    visit.node, visit.enter = episode.trains[handle].node, episode.clock[0].step
    visit.stop, visit.tied = NO_STOP, False
    journey.cost = journey_cost(episode, plan, handle)
    reserve_journey(episode, plan, handle)


@jit
def plan_trains_on_map(episode: Episode, plan: Plan) -> None:
    """When taking over: park them all, then send off whoever has a way, which may clear another's."""
    for handle in range(len(episode.trains)):
        if episode.trains[handle].node != NOWHERE:
            park(episode, plan, handle)
    send_off_parked(episode, plan)


@jit
def send_off_parked(episode: Episode, plan: Plan) -> None:
    progressed = True
    while progressed:
        progressed = False
        for handle in range(len(episode.trains)):
            if plan.journeys[handle].parked and not episode.trains[handle].deadlocked:
                release_journey(episode, plan, handle)
                if plan_train(episode, plan, handle, np.inf):
                    progressed = True
                else:
                    park(episode, plan, handle)


@jit
def appraise(episode: Episode, plan: Plan) -> None:
    """Bring every journey's cost and lower bound up to date."""
    for handle in range(len(episode.trains)):
        appraise_train(episode, plan, handle)


@jit
def appraise_train(episode: Episode, plan: Plan, handle: int) -> None:
    train, journey = episode.trains[handle], plan.journeys[handle]
    excess_before = journey.cost - journey.lower_bound
    journey.cost = journey.lower_bound = journey_cost(episode, plan, handle)
    if train.state != DONE and not train.deadlocked:
        journey.lower_bound = min(least_cost(episode, plan, train), journey.cost)
    is_to_depart = train.node == NOWHERE and journey.length > 0
    notice = plan.visits[handle, 0].enter - episode.clock[0].step if is_to_depart else 0
    journey.weight = 1 / (1 + FAR_DEPARTURE_DECAY * plan.objective[0].focus * max(notice, 0))
    if journey.cost - journey.lower_bound > excess_before + 0.5:
        journey.tries = 0
