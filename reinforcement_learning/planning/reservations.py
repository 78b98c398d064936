"""The reservation table. Safe interval number i of a resource lies before its booking number i."""

import numpy as np

from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.planning.plan import Plan, repack_bookings
from reinforcement_learning.railway.episode import NEVER, NOBODY, NOWHERE, Episode, Record


@inline_jit
def booking_at(plan: Plan, resource: int, position: int) -> Record:
    # An unsigned index needs no check for a count from the end.
    return plan.bookings[np.uint64(plan.booking_starts[resource] + position)]


@inline_jit
def row_of(plan: Plan, resource: int) -> slice:
    """Its part of `plan.bookings`."""
    start = plan.booking_starts[resource]
    return slice(start, start + plan.booking_counts[resource])


@inline_jit
def interval_opens(plan: Plan, resource: int, interval: int) -> int:
    return booking_at(plan, resource, interval - 1).end + plan.objective[0].headway if interval > 0 else 0


@inline_jit
def interval_closes(plan: Plan, resource: int, interval: int) -> int:
    """The last step in which a train may leave."""
    if interval == plan.booking_counts[resource]:
        return NEVER
    return booking_at(plan, resource, interval).begin - plan.objective[0].headway


@inline_jit
def first_booking_after(plan: Plan, resource: int, step: int) -> int:
    low, high = 0, plan.booking_counts[resource]
    while low < high:
        middle = (low + high) >> 1
        if booking_at(plan, resource, middle).begin > step:
            high = middle
        else:
            low = middle + 1
    return low


@inline_jit
def reserved_from(plan: Plan, handle: int, index: int) -> int:
    while plan.visits[handle, index].tied and index > plan.journeys[handle].cursor:
        index -= 1
    return plan.visits[handle, index].enter


@inline_jit
def reserved_until(plan: Plan, handle: int, index: int) -> int:
    journey = plan.journeys[handle]
    if index + 1 < journey.length:
        return plan.visits[handle, index + 1].enter
    # A train vanishes in the step in which it arrives, so the next can always come one step later.
    return NEVER if journey.parked else plan.visits[handle, index].enter + 1 - plan.objective[0].headway


@inline_jit
def book(plan: Plan, resource: int, begin: int, end: int, handle: int, index: int) -> None:
    position = plan.booking_counts[resource]
    if plan.booking_starts[resource] + position == plan.booking_ends[resource]:
        _make_room(plan, resource)
    row = plan.bookings[plan.booking_starts[resource] :]
    while position > 0 and row[position - 1].begin > begin:
        row[position] = row[position - 1]
        position -= 1
    booking = row[position]
    booking.begin, booking.end, booking.train, booking.index = begin, end, handle, index
    plan.booking_counts[resource] += 1


@jit
def _make_room(plan: Plan, resource: int) -> None:
    start, count = plan.booking_starts[-1], plan.booking_counts[resource]
    if start + 2 * count > plan.booking_ends[-1]:
        repack_bookings(plan, True)
        return
    for position in range(count):
        plan.bookings[start + position] = booking_at(plan, resource, position)
    plan.booking_starts[resource] = start
    plan.booking_starts[-1] = plan.booking_ends[resource] = start + 2 * count


@inline_jit
def unbook(plan: Plan, resource: int, handle: int) -> None:
    row, kept = plan.bookings[row_of(plan, resource)], 0
    for position in range(plan.booking_counts[resource]):
        if row[position].train != handle:
            if kept < position:
                row[kept] = row[position]
            kept += 1
    plan.booking_counts[resource] = kept


@jit
def reserve_journey(episode: Episode, plan: Plan, handle: int) -> None:
    for index in range(plan.journeys[handle].cursor, plan.journeys[handle].length):
        resource = episode.nodes[plan.visits[handle, index].node].resource
        begin, end = reserved_from(plan, handle, index), reserved_until(plan, handle, index)
        book(plan, resource, begin, end, handle, index)


@jit
def release_journey(episode: Episode, plan: Plan, handle: int) -> None:
    for index in range(plan.journeys[handle].cursor, plan.journeys[handle].length):
        unbook(plan, episode.nodes[plan.visits[handle, index].node].resource, handle)


@jit
def release_whole_journey(episode: Episode, plan: Plan, handle: int) -> None:
    """Also the bookings of its past, which are there until the plan is re-timed."""
    for index in range(plan.journeys[handle].length):
        unbook(plan, episode.nodes[plan.visits[handle, index].node].resource, handle)


@inline_jit
def drop_journey(plan: Plan, handle: int) -> None:
    """Any bookings that it still has now count as past, and re-timing clears them away."""
    journey = plan.journeys[handle]
    journey.length, journey.cursor, journey.parked = 0, 0, False


@inline_jit
def next_to_use(plan: Plan, resource: int) -> int:
    for booking in plan.bookings[row_of(plan, resource)]:
        if plan.journeys[booking.train].cursor <= booking.index < plan.journeys[booking.train].length:
            return booking.train
    return NOBODY


@jit
def journey_fits(episode: Episode, plan: Plan, handle: int) -> bool:
    """Whether a journey that is not reserved could be."""
    journey, left = plan.journeys[handle], NOWHERE
    for index in range(journey.cursor, journey.length):
        resource = episode.nodes[plan.visits[handle, index].node].resource
        begin, end = reserved_from(plan, handle, index), reserved_until(plan, handle, index)
        interval = first_booking_after(plan, resource, begin)
        if begin < interval_opens(plan, resource, interval):
            return False
        if end > interval_closes(plan, resource, interval):
            return False
        if interval > 0 and left != NOWHERE:
            leaving = booking_at(plan, resource, interval - 1)
            coming = first_booking_after(plan, left, begin) - 1
            if coming >= 0 and leaving.end == begin:  # Two trains never swap cells.
                booking = booking_at(plan, left, coming)
                if booking.train == leaving.train and booking.begin == begin:
                    return False
        left = resource
    return True
