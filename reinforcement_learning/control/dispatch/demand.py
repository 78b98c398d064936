"""Where and when trains that have no path yet would like to run.

A train wants its shortest path, at any time from the soonest to somewhat past its deadline.
"""

from reinforcement_learning.control.dispatch.memory import TO_BOOK, UNASKED, DispatchMemory
from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.planning.costs import bin_steps, time_bin
from reinforcement_learning.planning.plan import DEMAND_UNIT, Plan
from reinforcement_learning.planning.reservations import booking_at, first_booking_after
from reinforcement_learning.planning.timing import earliest_entry, steps_to_cover
from reinforcement_learning.railway.episode import NOWHERE, UNREACHABLE, Episode, Record
from reinforcement_learning.railway.motion import goal_of, nearest_exit
from reinforcement_learning.railway.rewards import has_halted_at

SLACK_FACTOR = 2  # In a crowd, many run late.


@inline_jit
def _trace_shortest_path(episode: Episode, memory: DispatchMemory, handle: int) -> int:
    """Write it into `path`, note its start and steps in the request, and count its cells."""
    train, request, clock = episode.trains[handle], memory.requests[handle], episode.clock[0]
    here, leg, length = train.start if train.node == NOWHERE else train.node, train.first_stop, 0
    while here != NOWHERE and length < len(memory.path):
        memory.path[length], length = here, length + 1
        while leg < train.end_stop and not _is_ahead(episode, episode.stops[leg], here):
            leg += 1
        at_target = episode.distances[train.goal, here] == 0
        here = NOWHERE if at_target else nearest_exit(episode, here, goal_of(episode, train, leg))
    request.start = earliest_entry(train, clock) if train.node == NOWHERE else clock.step + train.malfunction
    request.steps = steps_to_cover(length - 1, 0, train, clock)
    return length


@inline_jit
def _is_ahead(episode: Episode, stop: Record, here: int) -> bool:
    distance = episode.distances[stop.goal, here]
    return 0 < distance < UNREACHABLE - stop.onward and not has_halted_at(episode, stop)


@inline_jit
def _window(episode: Episode, memory: DispatchMemory, handle: int, cells: int) -> tuple[int, int]:
    """The first and last time bin in which the train wants to be so many cells along its path."""
    train, request, clock = episode.trains[handle], memory.requests[handle], episode.clock[0]
    slack = max(min(train.latest_arrival, clock.step_limit) - request.start - request.steps, 0)
    soonest = request.start + steps_to_cover(cells, 0, train, clock)
    return time_bin(clock, soonest), time_bin(clock, soonest + SLACK_FACTOR * slack)


@jit
def set_in_demand(episode: Episode, plan: Plan, memory: DispatchMemory, handle: int, wanted: bool) -> None:
    """Add the train's wishes to the demand, or take them out. Whole numbers leave nothing behind."""
    request = memory.requests[handle]
    if request.in_demand == wanted:
        return
    request.in_demand, pace = wanted, episode.clock[0].cell_length / episode.trains[handle].max_speed
    for cells in range(_trace_shortest_path(episode, memory, handle)):
        here, (first, last) = memory.path[cells], _window(episode, memory, handle, cells)
        share = DEMAND_UNIT // (last - first + 1) * (1 if wanted else -1)
        opposite = episode.nodes[here].opposite
        for index in range(first, last + 1):
            plan.demand[here, index].following += share
            plan.demand[here, index].following_steps += int(share * pace)
            if opposite != NOWHERE:
                plan.demand[opposite, index].opposing += share


@jit
def survey_paths(episode: Episode, plan: Plan, memory: DispatchMemory) -> None:
    """Note what each booking train would meet, with those that book for the first time as the demand."""
    requests, this_round = memory.requests, memory.round[0]
    for handle in range(len(requests)):
        set_in_demand(episode, plan, memory, handle, requests[handle].question == TO_BOOK)
    this_round.opposing = this_round.steps = 0
    for handle in range(len(requests)):
        if requests[handle].question != UNASKED:
            _survey_path(episode, plan, memory, handle)
            this_round.opposing += requests[handle].opposing / this_round.booking
            this_round.steps += requests[handle].steps / this_round.booking
    for handle in range(len(requests)):
        set_in_demand(episode, plan, memory, handle, False)


@inline_jit
def _survey_path(episode: Episode, plan: Plan, memory: DispatchMemory, handle: int) -> None:
    train, request, clock = episode.trains[handle], memory.requests[handle], episode.clock[0]
    length, pace = _trace_shortest_path(episode, memory, handle), clock.cell_length / train.max_speed
    opposing = at_once = at_last = peak = following = faster = slower = booked = 0.0
    for cells in range(length):
        here, (first, last) = memory.path[cells], _window(episode, memory, handle, cells)
        against = along = steps_saved = 0.0
        for demand in plan.demand[here, first : last + 1]:
            against, along = against + demand.opposing, along + demand.following
            steps_saved += demand.following * pace - demand.following_steps
        bins = last - first + 1
        opposing, peak = opposing + against / bins, max(peak, against / bins)
        following += (along - DEMAND_UNIT * request.in_demand) / bins
        faster, slower = faster + max(steps_saved, 0) / bins, slower + max(-steps_saved, 0) / bins
        at_once += plan.demand[here, first].opposing
        at_last += plan.demand[here, last].opposing
        booked += _is_taken(plan, episode.nodes[here].resource, request.start + int(cells * pace), handle)
    scale = 1 / (DEMAND_UNIT * bin_steps(clock))
    request.opposing, request.opposing_peak = opposing * scale, peak * scale
    request.opposing_at_once, request.opposing_at_last = at_once * scale, at_last * scale
    request.following, request.faster, request.slower = following * scale, faster * scale, slower * scale
    request.booked = booked / length


@inline_jit
def _is_taken(plan: Plan, resource: int, step: int, handle: int) -> bool:
    position = first_booking_after(plan, resource, step) - 1
    if position < 0:
        return False
    booking = booking_at(plan, resource, position)
    return booking.end > step and booking.train != handle
