"""The cheapest journey for one train around all reservations: A* over safe intervals.

This is SIPP (Phillips and Likhachev 2011) with two additions. A label carries the penalties so far,
as a later but cheaper way may win. And it carries a range of times, so that a wait can be moved back
to a place where halting is free.
"""

import numpy as np

from reinforcement_learning.kernels.compiler import inline_kernel, kernel
from reinforcement_learning.kernels.heap import pop, push
from reinforcement_learning.kernels.rng import uniform
from reinforcement_learning.planning.costs import cost_ahead, halt_cost, stop_late_cost
from reinforcement_learning.planning.plan import LABEL_BITS, NO_STOP, Plan
from reinforcement_learning.planning.reservations import (
    booking_at,
    first_booking_after,
    interval_closes,
    interval_opens,
)
from reinforcement_learning.planning.stops import survey_stops
from reinforcement_learning.planning.timing import earliest_entry, steps_to_cover, steps_to_leave
from reinforcement_learning.planning.tolls import toll_at
from reinforcement_learning.railway.episode import MOVING, NEVER, NOWHERE, Episode, Record
from reinforcement_learning.railway.motion import is_symmetric_switch
from reinforcement_learning.railway.rewards import has_halted_at

NO_LABEL = -1
_LABEL_MASK = (1 << LABEL_BITS) - 1
_COST_RESOLUTION = 4096
_NO_ITEM = (1 << 63) - 1
_RUN_THROUGH, _MAY_WAIT, _SERVE_STOP = range(3)  # The ways to leave a cell.
TOLL_MARGIN = 0.1  # A later way must save this much toll, or the labels would be countless.


@kernel
def find_journey(episode: Episode, plan: Plan, handle: int, bound: float) -> bool:
    """Write a journey that costs less than `bound`, if there is one. Nothing is reserved."""
    train, control = episode.trains[handle], plan.control[0]
    plan.searches[0] += 1
    control.labels, control.queued, control.best_offer, control.bound = 0, 0, _NO_ITEM, bound
    survey_stops(episode, plan, train)
    _offer_starts(episode, plan, train)
    while (control.queued > 0 or control.best_offer != _NO_ITEM) and control.labels < control.most_labels:
        index = _LABEL_MASK - (_dequeue(plan) & _LABEL_MASK)
        label = plan.labels[index]
        if label.beaten:
            continue
        if episode.distances[train.goal, label.node] == 0:
            _write_journey(episode, plan, handle, index)
            return True
        control.expansions += 1
        if label.length < plan.visits.shape[1]:
            _expand(episode, plan, train, index)
    return False


@inline_kernel
def _enqueue(plan: Plan, item: int) -> None:
    """The best new item stays out of the heap, as it is mostly the next to be taken."""
    control = plan.control[0]
    worse, control.best_offer = max(item, control.best_offer), min(item, control.best_offer)
    if worse != _NO_ITEM:
        control.queued = push(plan.queue, control.queued, worse)


@inline_kernel
def _dequeue(plan: Plan) -> int:
    control = plan.control[0]
    item = control.best_offer
    if control.queued > 0 and plan.queue[0] < item:
        item, control.queued = pop(plan.queue, control.queued)
    else:
        control.best_offer = _NO_ITEM
    return item


@inline_kernel
def _draft(plan: Plan) -> Record:
    """The label being filled in. `_offer` copies it."""
    return plan.labels[-1]


@inline_kernel
def _offer_starts(episode: Episode, plan: Plan, train: Record) -> None:
    clock, draft = episode.clock[0], _draft(plan)
    on_map = train.node != NOWHERE
    draft.node = train.node if on_map else train.start
    draft.progress, draft.lead, draft.parent, draft.length = train.progress, 0, NO_LABEL, 1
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


@inline_kernel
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


@inline_kernel
def _offer(episode: Episode, plan: Plan, train: Record) -> None:
    control, draft = plan.control[0], _draft(plan)
    step = draft.first + (train.malfunction if draft.parent == NO_LABEL and train.node != NOWHERE else 0)
    estimate = draft.cost + cost_ahead(episode, plan, train, draft.node, draft.leg, step, draft.progress)
    if not estimate < control.bound or control.labels == _LABEL_MASK:
        return

    bucket = plan.buckets[
        (draft.node + 7919 * draft.interval + 104_729 * draft.leg) & (len(plan.buckets) - 1)
    ]
    if bucket.search != plan.searches[0]:
        bucket.search, bucket.label = plan.searches[0], NO_LABEL
    braking = halt_cost(episode, train, draft.node)
    margin = TOLL_MARGIN * control.toll + 1e-9
    index = bucket.label
    while index != NO_LABEL:
        rival = plan.labels[index]
        if rival.node == draft.node and rival.interval == draft.interval and rival.leg == draft.leg:
            if _is_as_good(rival, draft, braking, margin):
                return
            rival.beaten = rival.beaten or _is_as_good(draft, rival, braking, 1e-9)
        index = rival.rival

    draft.beaten, draft.rival, bucket.label = False, bucket.label, control.labels
    plan.labels[control.labels] = draft
    cells = episode.distances[train.goal, draft.node]
    estimate += control.greed * cells * episode.clock[0].cell_length / train.max_speed
    # Of equal estimates the newest comes first, so that the search runs deep.
    priority = np.int64(min(estimate, 1e9) * _COST_RESOLUTION)
    _enqueue(plan, (priority << LABEL_BITS) + _LABEL_MASK - control.labels)
    control.labels += 1


@inline_kernel
def _is_as_good(one: Record, other: Record, braking: float, margin: float) -> bool:
    """An earlier train can always wait for the later one's time, at the price of one halt."""
    waiting = 0.0 if one.last >= other.last else braking
    return one.first <= other.first and one.cost + waiting <= other.cost + margin


@inline_kernel
def _rolling(episode: Episode, train: Record, label: Record) -> int:
    if label.parent == NO_LABEL and train.node != NOWHERE:
        return steps_to_leave(train, episode.clock[0])
    return steps_to_cover(1, label.progress, train, episode.clock[0])


@inline_kernel
def _expand(episode: Episode, plan: Plan, train: Record, index: int) -> None:
    label, draft, clock = plan.labels[index], _draft(plan), episode.clock[0]
    node = episode.nodes[label.node]
    is_here_now = label.parent == NO_LABEL and train.node != NOWHERE
    braking = 0.0 if is_here_now and train.state != MOVING else halt_cost(episode, train, label.node)
    must_run_through = plan.control[0].gap > 0 and is_symmetric_switch(node) and not is_here_now
    rolling = _rolling(episode, train, label)
    first, last = label.first + rolling, interval_closes(plan, node.resource, label.interval)

    draft.parent, draft.length = index, label.length + 1
    draft.progress = (
        label.progress + steps_to_cover(1, label.progress, train, clock) * train.max_speed - clock.cell_length
    )
    draft.lead = label.lead + rolling if must_run_through else 0
    draft.served = _stop_being_left(episode, train) if is_here_now else NO_STOP
    at_stop = label.leg < train.end_stop and episode.distances[episode.stops[label.leg].goal, label.node] == 0
    last_way = _RUN_THROUGH if must_run_through else _SERVE_STOP if at_stop else _MAY_WAIT
    # A loop with one call, so that all of the search can be inlined.
    for way in range(_RUN_THROUGH if braking > 0 else _MAY_WAIT, last_way + 1):
        draft.may_wait = way != _RUN_THROUGH
        begin, end, cost = first + (braking > 0), last, label.cost + braking
        if way == _RUN_THROUGH:
            begin, end, cost = first, min(label.last + rolling, last), label.cost
        elif way == _SERVE_STOP:
            draft.served, begin = label.leg, first + 1
            cost += stop_late_cost(episode, episode.stops[label.leg], label.first)
        _leave(episode, plan, train, begin, end, cost)


@inline_kernel
def _stop_being_left(episode: Episode, train: Record) -> int:
    """A stop that the train has just served, and whose departure time still binds it."""
    for index in range(train.first_stop, train.end_stop):
        stop = episode.stops[index]
        if episode.distances[stop.goal, train.node] == 0 and has_halted_at(episode, stop):
            return index
    return NO_STOP


@inline_kernel
def _leave(episode: Episode, plan: Plan, train: Record, first: int, last: int, cost: float) -> None:
    """Offer every safe interval of every exit that can be entered between these steps."""
    draft = _draft(plan)
    parent = plan.labels[draft.parent]
    node = episode.nodes[parent.node]
    for exit_index in range(node.exit_count):
        draft.node = node.exits[exit_index]
        resource = episode.nodes[draft.node].resource
        stay = steps_to_cover(1, draft.progress, train, episode.clock[0])
        if episode.distances[train.goal, draft.node] == 0:
            stay = 1 - plan.control[0].gap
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
            tolled = cost + toll_at(episode, plan, train, draft.node, draft.first)
            _offer_departures(episode, plan, train, parent, tolled)


@inline_kernel
def _swaps(plan: Plan, here: int, parent: Record, there: int) -> bool:
    """Whether the train that makes room for the draft does so by entering the cell that we leave."""
    draft = _draft(plan)
    if draft.interval == 0 or parent.interval == plan.booking_counts[here]:
        return False
    leaving, coming = booking_at(plan, there, draft.interval - 1), booking_at(plan, here, parent.interval)
    return leaving.train == coming.train and leaving.end == coming.begin == draft.first


@inline_kernel
def _offer_departures(episode: Episode, plan: Plan, train: Record, parent: Record, cost: float) -> None:
    """As soon as possible. From a stop that may cost for leaving early, so then also on time."""
    draft, price = _draft(plan), episode.reward_parameters[0].stop_early
    due = 0 if draft.served == NO_STOP else episode.stops[draft.served].earliest_departure
    first_leg, last_leg = (
        (parent.leg + 1, train.end_stop) if draft.served == parent.leg else (parent.leg, parent.leg)
    )
    while True:
        early = price * max(due - draft.first, 0)
        _offer_legs(episode, plan, train, first_leg, last_leg, cost + early)
        if early == 0 or draft.first == draft.last:
            return
        draft.first = min(due, draft.last)


@inline_kernel
def _write_journey(episode: Episode, plan: Plan, handle: int, index: int) -> None:
    """Walk back from the target, and settle on one step from each label's range."""
    train, journey, label = episode.trains[handle], plan.journeys[handle], plan.labels[index]
    journey.length, journey.cursor, journey.parked = label.length, 0, False
    wait_early = uniform(plan.control[0]) < plan.control[0].early_waits
    step, served, leave = label.first, NO_STOP, 0
    while True:
        visit = plan.visits[handle, label.length - 1]
        visit.node, visit.enter, visit.rolling = label.node, step, _rolling(episode, train, label)
        visit.stop, visit.tied = served, label.lead > 0
        visit.leave_after = 0 if served == NO_STOP else min(episode.stops[served].earliest_departure, leave)
        if label.parent == NO_LABEL:
            return
        served, may_wait, leave, label = label.served, label.may_wait, step, plan.labels[label.parent]
        step -= _rolling(episode, train, label)
        if may_wait:
            latest = min(label.last, step)
            if served != NO_STOP:
                latest = min(latest, step - 1, episode.stops[served].latest_arrival)
            step = max(latest, label.first) if wait_early else label.first


@kernel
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
