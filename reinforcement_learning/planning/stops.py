"""What a train's stops cost.

Flatland settles each stop by the cheapest visit to a platform at which the train has ever halted. So a
halt for one call also counts for a later call at the same platform, as leaving that one far too early.
"""

from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.planning.plan import NO_STOP, Plan
from reinforcement_learning.railway.episode import NOWHERE, Episode, Record
from reinforcement_learning.railway.rewards import best_visit, close_visit, has_halted_at


@jit
def survey_stops(episode: Episode, plan: Plan, train: Record) -> float:
    """Note which stops are open, and what skipping each would cost. Returns what the others have cost."""
    parameters, settled = episode.reward_parameters[0], 0.0
    _copy_platforms(episode, plan, train)
    for index in range(train.first_stop, train.end_stop):
        stop, call = episode.stops[index], plan.calls[index]
        is_repeat = call.repeats != NO_STOP
        leaving = episode.clock[0].step + 1 if is_repeat else stop.earliest_departure
        served, late, early = best_visit(parameters, stop, plan.platforms, leaving)
        call.is_open, call.skipping = not served or (is_repeat and early > 0), late + early
        if not served and is_repeat:
            gap = stop.earliest_departure - episode.stops[call.repeats].earliest_departure
            call.skipping = parameters.stop_early * max(gap, 0)
        elif not served:
            call.skipping = parameters.stop_missed
        settled += 0.0 if call.is_open else late + early
    return settled


@inline_jit
def give_up_stops(episode: Episode, plan: Plan, train: Record) -> float:
    """Close all that the survey has left open. Returns what those cost if the train halts at no more."""
    cost, missed = 0.0, episode.reward_parameters[0].stop_missed
    for index in range(train.first_stop, train.end_stop):
        call = plan.calls[index]
        if call.is_open:
            cost += call.skipping if has_halted_at(episode, episode.stops[index]) else missed
        call.is_open = False
    return cost


@jit
def stops_cost(episode: Episode, plan: Plan, handle: int) -> float:
    """Of all its stops, past ones included, if the train keeps to its journey."""
    train, journey, visits = episode.trains[handle], plan.journeys[handle], plan.visits[handle]
    parameters, step_limit = episode.reward_parameters[0], episode.clock[0].step_limit
    _copy_platforms(episode, plan, train)
    for index in range(journey.cursor, journey.length - (not journey.parked)):
        visit = visits[index]
        if plan.is_platform[visit.node] and visit.enter <= step_limit:
            leave = step_limit + 1 if journey.parked else visits[index + 1].enter
            is_there = index == journey.cursor and train.node != NOWHERE
            _pay_visit(episode, plan, train, visit, is_there, leave)
    cost = 0.0
    for stop in episode.stops[train.first_stop : train.end_stop]:
        served, late, early = best_visit(parameters, stop, plan.platforms, stop.earliest_departure)
        cost += late + early if served else parameters.stop_missed
    return cost


@inline_jit
def _pay_visit(
    episode: Episode, plan: Plan, train: Record, visit: Record, is_there: bool, leave: int
) -> None:
    step_limit = episode.clock[0].step_limit
    for stop in episode.stops[train.first_stop : train.end_stop]:
        for platform in plan.platforms[stop.first_platform : stop.end_platform]:
            if platform.node == visit.node:
                platform.halted |= visit.enter + visit.rolling < min(leave, step_limit + 1)
                platform.entered = platform.entered if is_there else visit.enter
                if leave <= step_limit:
                    close_visit(episode.reward_parameters[0], stop, platform, leave)


@inline_jit
def _copy_platforms(episode: Episode, plan: Plan, train: Record) -> None:
    for stop in episode.stops[train.first_stop : train.end_stop]:
        for index in range(stop.first_platform, stop.end_platform):
            plan.platforms[index] = episode.platforms[index]
