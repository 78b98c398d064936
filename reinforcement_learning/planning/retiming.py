"""New times for a plan that the trains have fallen behind. The order at every resource stays as it is.

The old times kept to that order without conflict, so the order holds no cycle of waits, and no delay
can turn it into a deadlock.
"""

import numpy as np

from reinforcement_learning.kernels.compiler import allocating_jit, inline_jit, jit
from reinforcement_learning.planning.plan import NO_STOP, Plan
from reinforcement_learning.planning.reservations import reserved_from, reserved_until, row_of
from reinforcement_learning.planning.timing import earliest_entry, steps_to_leave
from reinforcement_learning.railway.episode import NOBODY, NOWHERE, Episode
from reinforcement_learning.railway.rewards import has_halted_at

_INDEX_BITS = 20


@allocating_jit
def retime(episode: Episode, plan: Plan) -> None:
    _forget_the_past(episode, plan)
    moves, starts = _moves_by_step(episode, plan)
    for offset in range(len(starts) - 1):
        _retime_moves(episode, plan, moves[starts[offset] : starts[offset + 1]])
    _update_bookings(plan)


@jit
def _forget_the_past(episode: Episode, plan: Plan) -> None:
    """Drop finished visits from the table, and link each remaining one to the visit before it."""
    clock = episode.clock[0]
    for handle in range(len(episode.trains)):
        if episode.trains[handle].node != NOWHERE:
            visit = plan.visits[handle, plan.journeys[handle].cursor]
            visit.enter, visit.rolling = clock.step, steps_to_leave(episode.trains[handle], clock)
    for resource in range(len(plan.booking_counts)):
        row, kept = plan.bookings[row_of(plan, resource)], 0
        before_train, before_index = NOBODY, 0
        for position in range(plan.booking_counts[resource]):
            handle, index = row[position].train, row[position].index
            if plan.journeys[handle].cursor <= index < plan.journeys[handle].length:
                visit = plan.visits[handle, index]
                visit.before_train, visit.before_index = before_train, before_index
                before_train, before_index = handle, index
                row[kept] = row[position]
                kept += 1
        plan.booking_counts[resource] = kept


@allocating_jit
def _moves_by_step(episode: Episode, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """Every move still to come, as (train, index) in one number, sorted by its old step by counting."""
    now, horizon = episode.clock[0].step, 0
    for handle in range(len(episode.trains)):
        if plan.journeys[handle].length > 0:
            horizon = max(horizon, plan.visits[handle, plan.journeys[handle].length - 1].enter - now)
    starts = np.zeros(horizon + 3, np.int64)
    for handle in range(len(episode.trains)):
        for index in range(next_move(episode, plan, handle), plan.journeys[handle].length):
            starts[max(plan.visits[handle, index].enter - now, 0) + 2] += 1
    for offset in range(1, len(starts)):
        starts[offset] += starts[offset - 1]
    moves = np.empty(starts[-1], np.int64)
    for handle in range(len(episode.trains)):
        for index in range(next_move(episode, plan, handle), plan.journeys[handle].length):
            offset = max(plan.visits[handle, index].enter - now, 0) + 1
            moves[starts[offset]] = (handle << _INDEX_BITS) + index
            starts[offset] += 1
    return moves, starts


@inline_jit
def next_move(episode: Episode, plan: Plan, handle: int) -> int:
    """The index of the visit that the train enters next."""
    return plan.journeys[handle].cursor + (episode.trains[handle].node != NOWHERE)


@jit
def _retime_moves(episode: Episode, plan: Plan, moves: np.ndarray) -> None:
    """Moves of one old step. Nose to tail they depend on each other, so repeat until all fit."""
    # Running ahead of the plan only to wait later would cost a halt, where those are charged.
    keep_times = episode.reward_parameters[0].braking_charged and episode.reward_parameters[0].collision > 0
    for move in moves:
        handle, index = move >> _INDEX_BITS, move & ((1 << _INDEX_BITS) - 1)
        visit = plan.visits[handle, index]
        if visit.tied or not keep_times:
            visit.enter = 0
    changed = True
    while changed:
        changed = False
        for move in moves:
            handle, index = move >> _INDEX_BITS, move & ((1 << _INDEX_BITS) - 1)
            earliest = max(ready_for(episode, plan, handle, index), _cleared_for(plan, handle, index))
            if earliest > plan.visits[handle, index].enter:
                plan.visits[handle, index].enter, changed = earliest, True


@inline_jit
def ready_for(episode: Episode, plan: Plan, handle: int, index: int) -> int:
    """The first step in which the train itself could enter this visit."""
    train, clock = episode.trains[handle], episode.clock[0]
    if index == 0:
        return earliest_entry(train, clock)
    visit = plan.visits[handle, index - 1]
    is_here_now = train.node != NOWHERE and index - 1 == plan.journeys[handle].cursor
    ready = clock.step + steps_to_leave(train, clock) if is_here_now else visit.enter + visit.rolling
    if visit.stop == NO_STOP:
        return ready
    return max(ready + (not has_halted_at(episode, episode.stops[visit.stop])), visit.leave_after)


@inline_jit
def _cleared_for(plan: Plan, handle: int, index: int) -> int:
    """The first step in which earlier trains have left this visit's resource, and those tied to it."""
    cleared = 0
    while True:
        visit = plan.visits[handle, index]
        if visit.before_train != NOBODY and visit.before_train != handle:
            until = reserved_until(plan, visit.before_train, visit.before_index)
            cleared = max(cleared, until + plan.objective[0].headway)
        index += 1
        if index == plan.journeys[handle].length or not plan.visits[handle, index].tied:
            return cleared


@jit
def _update_bookings(plan: Plan) -> None:
    for resource in range(len(plan.booking_counts)):
        for booking in plan.bookings[row_of(plan, resource)]:
            booking.begin = reserved_from(plan, booking.train, booking.index)
            booking.end = reserved_until(plan, booking.train, booking.index)
