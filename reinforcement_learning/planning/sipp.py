"""Safe-interval path planning (SIPP): the cheapest journey for one train around all reservations.

It is A* over safe intervals (Phillips and Likhachev 2011), with two additions. A state carries the penalties
so far, as a later but cheaper way may win. And it carries a range of times, so that a wait can be moved back
to a place where halting is free.
"""

import numpy as np

from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.kernels.heap import pop, push
from reinforcement_learning.kernels.rng import uniform
from reinforcement_learning.planning.costs import cost_ahead, demand_cost, halt_cost, stop_late_cost
from reinforcement_learning.planning.plan import NO_STOP, STATE_BITS, Plan
from reinforcement_learning.planning.reservations import (
    booking_at,
    first_booking_after,
    interval_closes,
    interval_opens,
)
from reinforcement_learning.planning.stops import survey_stops
from reinforcement_learning.planning.timing import earliest_entry, steps_to_cover, steps_to_leave
from reinforcement_learning.railway.episode import MOVING, NEVER, NOWHERE, Episode, Record
from reinforcement_learning.railway.motion import is_symmetric_switch
from reinforcement_learning.railway.rewards import has_halted_at

NO_STATE = -1
_STATE_MASK = (1 << STATE_BITS) - 1
_COST_RESOLUTION = 4096
_NO_ITEM = (1 << 63) - 1
_RUN_THROUGH, _MAY_WAIT, _SERVE_STOP = range(3)  # The ways to leave a cell.
# A later way must save this share of the demand weight, or the states would be countless.
DEMAND_MARGIN = 0.1


@jit
def find_journey(episode: Episode, plan: Plan, handle: int, bound: float) -> bool:
    """Write a journey that costs less than `bound`, if there is one. Nothing is reserved.

    The train's stops must have been surveyed.
    """
    train, search = episode.trains[handle], plan.search[0]
    plan.searches[0] += 1
    search.states, search.queued, search.best_offer, search.bound = 0, 0, _NO_ITEM, bound
    _offer_starts(episode, plan, train)
    while (search.queued > 0 or search.best_offer != _NO_ITEM) and search.states < search.most_states:
        index = _STATE_MASK - (_dequeue(plan) & _STATE_MASK)
        state = plan.states[index]
        if state.beaten:
            continue
        if episode.distances[train.goal, state.node] == 0:
            _write_journey(episode, plan, handle, index)
            return True
        plan.counters[0].expansions += 1
        if state.length < plan.visits.shape[1]:
            _expand(episode, plan, train, index)
    return False


@inline_jit
def _enqueue(plan: Plan, item: int) -> None:
    """The best new item stays out of the heap, as it is mostly the next to be taken."""
    search = plan.search[0]
    worse, search.best_offer = max(item, search.best_offer), min(item, search.best_offer)
    if worse != _NO_ITEM:
        search.queued = push(plan.queue, search.queued, worse)


@inline_jit
def _dequeue(plan: Plan) -> int:
    search = plan.search[0]
    item = search.best_offer
    if search.queued > 0 and plan.queue[0] < item:
        item, search.queued = pop(plan.queue, search.queued)
    else:
        search.best_offer = _NO_ITEM
    return item


@inline_jit
def _draft(plan: Plan) -> Record:
    """The state being filled in. `_offer` copies it."""
    return plan.states[-1]


@inline_jit
def _offer_starts(episode: Episode, plan: Plan, train: Record) -> None:
    clock, draft = episode.clock[0], _draft(plan)
    on_map = train.node != NOWHERE
    draft.node = train.node if on_map else train.start
    draft.progress, draft.lead, draft.parent, draft.length = train.progress, 0, NO_STATE, 1
    draft.served, draft.may_wait = NO_STOP, True
    resource = episode.nodes[draft.node].resource
    if episode.nodes[draft.node].exit_count == 0:
        return
    first = clock.step if on_map else earliest_entry(train, clock)
    last = clock.step if on_map else clock.step_limit
    for interval in range(first_booking_after(plan, resource, first), plan.booking_counts[resource] + 1):
        draft.interval = interval
        draft.first = max(first, interval_opens(plan, resource, interval))
        draft.last = min(last, interval_closes(plan, resource, interval))
        if draft.first <= draft.last:
            _offer_legs(episode, plan, train, train.first_stop, train.end_stop, 0.0)


@inline_jit
def _offer_legs(
    episode: Episode, plan: Plan, train: Record, first_leg: int, last_leg: int, cost: float
) -> None:
    """Offer the draft heading for each of these legs, with the stops before that one skipped."""
    draft = _draft(plan)
    for leg in range(first_leg, last_leg + 1):
        if leg < train.end_stop and not plan.calls[leg].is_open:
            continue
        draft.leg, draft.cost = leg, cost
        # Entering the target ends the journey, so no stop can be left open there.
        if leg == train.end_stop or episode.distances[train.goal, draft.node] > 0:
            _offer(episode, plan, train)
        cost += plan.calls[leg].skipping if leg < train.end_stop else 0.0


@inline_jit
def _offer(episode: Episode, plan: Plan, train: Record) -> None:
    search, draft = plan.search[0], _draft(plan)
    step = draft.first + (train.malfunction if draft.parent == NO_STATE and train.node != NOWHERE else 0)
    estimate = draft.cost + cost_ahead(episode, plan, train, draft.node, draft.leg, step, draft.progress)
    if not estimate < search.bound or search.states == _STATE_MASK:
        return

    key = draft.node + 7919 * draft.interval + 104_729 * draft.leg
    bucket = plan.buckets[key & (len(plan.buckets) - 1)]
    if bucket.search != plan.searches[0]:
        bucket.search, bucket.state = plan.searches[0], NO_STATE
    braking = halt_cost(episode, train, draft.node)
    margin = DEMAND_MARGIN * plan.objective[0].demand_weight + 1e-9
    index = bucket.state
    while index != NO_STATE:
        rival = plan.states[index]
        if rival.node == draft.node and rival.interval == draft.interval and rival.leg == draft.leg:
            if _is_as_good(rival, draft, braking, margin):
                return
            rival.beaten = rival.beaten or _is_as_good(draft, rival, braking, 1e-9)
        index = rival.rival

    draft.beaten, draft.rival, bucket.state = False, bucket.state, search.states
    plan.states[search.states] = draft
    cells = episode.distances[train.goal, draft.node]
    estimate += search.greed * cells * episode.clock[0].cell_length / train.max_speed
    # Of equal estimates the newest comes first, so that the search runs deep.
    priority = np.int64(min(estimate, 1e9) * _COST_RESOLUTION)
    _enqueue(plan, (priority << STATE_BITS) + _STATE_MASK - search.states)
    search.states += 1


@inline_jit
def _is_as_good(one: Record, other: Record, braking: float, margin: float) -> bool:
    """An earlier train can always wait for the later one's time, at the price of one halt."""
    waiting = 0.0 if one.last >= other.last else braking
    return one.first <= other.first and one.cost + waiting <= other.cost + margin


@inline_jit
def _rolling(episode: Episode, train: Record, state: Record) -> int:
    if state.parent == NO_STATE and train.node != NOWHERE:
        return steps_to_leave(train, episode.clock[0])
    return steps_to_cover(1, state.progress, train, episode.clock[0])


@inline_jit
def _expand(episode: Episode, plan: Plan, train: Record, index: int) -> None:
    state, draft, clock = plan.states[index], _draft(plan), episode.clock[0]
    node = episode.nodes[state.node]
    is_here_now = state.parent == NO_STATE and train.node != NOWHERE
    braking = 0.0 if is_here_now and train.state != MOVING else halt_cost(episode, train, state.node)
    must_run_through = plan.objective[0].headway > 0 and is_symmetric_switch(node) and not is_here_now
    rolling = _rolling(episode, train, state)
    first, last = state.first + rolling, interval_closes(plan, node.resource, state.interval)

    draft.parent, draft.length = index, state.length + 1
    covered = steps_to_cover(1, state.progress, train, clock) * train.max_speed
    draft.progress = state.progress + covered - clock.cell_length
    draft.lead = state.lead + rolling if must_run_through else 0
    draft.served = _stop_being_left(episode, train) if is_here_now else NO_STOP
    at_stop = state.leg < train.end_stop and episode.distances[episode.stops[state.leg].goal, state.node] == 0
    last_way = _RUN_THROUGH if must_run_through else _SERVE_STOP if at_stop else _MAY_WAIT
    # A loop with one call, so that all of the search can be inlined.
    for way in range(_RUN_THROUGH if braking > 0 else _MAY_WAIT, last_way + 1):
        draft.may_wait = way != _RUN_THROUGH
        begin, end, cost = first + (braking > 0), last, state.cost + braking
        if way == _RUN_THROUGH:
            begin, end, cost = first, min(state.last + rolling, last), state.cost
        elif way == _SERVE_STOP:
            draft.served, begin = state.leg, first + 1
            cost += stop_late_cost(episode, episode.stops[state.leg], state.first)
        _leave(episode, plan, train, begin, end, cost)


@inline_jit
def _stop_being_left(episode: Episode, train: Record) -> int:
    """A stop that the train has just served, and whose departure time still binds it."""
    for index in range(train.first_stop, train.end_stop):
        stop = episode.stops[index]
        if episode.distances[stop.goal, train.node] == 0 and has_halted_at(episode, stop):
            return index
    return NO_STOP


@inline_jit
def _leave(episode: Episode, plan: Plan, train: Record, first: int, last: int, cost: float) -> None:
    """Offer every safe interval of every exit that can be entered between these steps."""
    draft = _draft(plan)
    parent = plan.states[draft.parent]
    node = episode.nodes[parent.node]
    for exit_index in range(node.exit_count):
        draft.node = node.exits[exit_index]
        resource = episode.nodes[draft.node].resource
        stay = steps_to_cover(1, draft.progress, train, episode.clock[0])
        if episode.distances[train.goal, draft.node] == 0:
            stay = 1 - plan.objective[0].headway
        for interval in range(first_booking_after(plan, resource, first), plan.booking_counts[resource] + 1):
            opens = interval_opens(plan, resource, interval) + draft.lead
            if opens > last or opens >= NEVER:
                break
            draft.interval, draft.first = interval, max(first, opens)
            draft.last = min(last, interval_closes(plan, resource, interval) - stay)
            if draft.first > draft.last or (
                draft.first == opens and _swaps(plan, node.resource, parent, resource)
            ):
                continue
            priced = cost + demand_cost(episode, plan, train, draft.node, draft.first)
            _offer_departures(episode, plan, train, parent, priced)


@inline_jit
def _swaps(plan: Plan, here: int, parent: Record, there: int) -> bool:
    """Whether the train that makes room for the draft does so by entering the cell that we leave."""
    draft = _draft(plan)
    if draft.interval == 0 or parent.interval == plan.booking_counts[here]:
        return False
    leaving, coming = booking_at(plan, there, draft.interval - 1), booking_at(plan, here, parent.interval)
    return leaving.train == coming.train and leaving.end == coming.begin == draft.first


@inline_jit
def _offer_departures(episode: Episode, plan: Plan, train: Record, parent: Record, cost: float) -> None:
    """As soon as possible. From a stop that may cost for leaving early, so then also on time."""
    draft, price = _draft(plan), episode.reward_parameters[0].stop_early
    due = 0 if draft.served == NO_STOP else episode.stops[draft.served].earliest_departure
    has_served = draft.served == parent.leg
    first_leg, last_leg = (parent.leg + 1, train.end_stop) if has_served else (parent.leg, parent.leg)
    while True:
        early = price * max(due - draft.first, 0)
        _offer_legs(episode, plan, train, first_leg, last_leg, cost + early)
        if early == 0 or draft.first == draft.last:
            return
        draft.first = min(due, draft.last)


@inline_jit
def _write_journey(episode: Episode, plan: Plan, handle: int, index: int) -> None:
    """Walk back from the target, and settle on one step from each state's range."""
    train, journey, state = episode.trains[handle], plan.journeys[handle], plan.states[index]
    journey.length, journey.cursor, journey.parked = state.length, 0, False
    wait_early = uniform(plan.counters[0]) < plan.search[0].early_waits
    step, served, leave = state.first, NO_STOP, 0
    while True:
        visit = plan.visits[handle, state.length - 1]
        visit.node, visit.enter, visit.rolling = state.node, step, _rolling(episode, train, state)
        visit.stop, visit.tied = served, state.lead > 0
        visit.leave_after = 0 if served == NO_STOP else min(episode.stops[served].earliest_departure, leave)
        if state.parent == NO_STATE:
            return
        served, may_wait, leave, state = state.served, state.may_wait, step, plan.states[state.parent]
        step -= _rolling(episode, train, state)
        if may_wait:
            latest = min(state.last, step)
            if served != NO_STOP:
                latest = min(latest, step - 1, episode.stops[served].latest_arrival)
            step = max(latest, state.first) if wait_early else state.first


@jit
def least_cost(episode: Episode, plan: Plan, train: Record) -> float:
    """The search's estimate for the whole rest of the journey."""
    clock, on_map = episode.clock[0], train.node != NOWHERE
    node = train.node if on_map else train.start
    step = clock.step + train.malfunction if on_map else earliest_entry(train, clock)
    least, skipped = np.inf, 0.0
    survey_stops(episode, plan, train)
    for leg in range(train.first_stop, train.end_stop + 1):
        if leg == train.end_stop or plan.calls[leg].is_open:
            least = min(least, skipped + cost_ahead(episode, plan, train, node, leg, step, train.progress))
            skipped += plan.calls[leg].skipping if leg < train.end_stop else 0.0
    return least
