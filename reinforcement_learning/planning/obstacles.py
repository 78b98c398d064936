"""Which trains are in another's way, and which may be moved."""

import numpy as np

from reinforcement_learning.kernels.compiler import inline_kernel, kernel
from reinforcement_learning.kernels.rng import below, uniform
from reinforcement_learning.planning.plan import Plan
from reinforcement_learning.planning.reservations import booking_at, first_booking_after
from reinforcement_learning.planning.timing import earliest_entry, steps_to_cover
from reinforcement_learning.railway.episode import NOBODY, NOWHERE, UNREACHABLE, Episode
from reinforcement_learning.railway.motion import goal_of, nearest_exit
from reinforcement_learning.railway.rewards import has_halted_at


@inline_kernel
def is_free_to_replan(episode: Episode, plan: Plan, handle: int) -> bool:
    """A train on a symmetric switch keeps the exit that was reserved for it."""
    train, journey = episode.trains[handle], plan.journeys[handle]
    committed = journey.cursor + 1 < journey.length and plan.visits[handle, journey.cursor + 1].tied
    return not train.deadlocked and not (committed and train.node != NOWHERE)


@inline_kernel
def draw_train(plan: Plan, weights: np.ndarray) -> int:
    total = 0.0
    for weight in weights:
        total += weight
    remaining, drawn = total * uniform(plan.control[0]), NOBODY
    for handle in range(len(weights)):
        if weights[handle] > 0 and remaining >= 0:
            drawn, remaining = handle, remaining - weights[handle]
    return drawn


@kernel
def weigh_obstacles(episode: Episode, plan: Plan, handle: int, weights: np.ndarray) -> None:
    """Give weight to the trains that this one would meet on its shortest path, some time before its plan."""
    train, journey, clock = episode.trains[handle], plan.journeys[handle], episode.clock[0]
    on_map = train.node != NOWHERE
    here = train.node if on_map else train.start
    if episode.distances[train.goal, here] == UNREACHABLE:
        return
    start = clock.step + train.malfunction if on_map else earliest_entry(train, clock)
    running = steps_to_cover(episode.distances[train.goal, here], 0, train, clock)
    has_arrival = journey.length > 0 and not journey.parked
    arrival = plan.visits[handle, journey.length - 1].enter if has_arrival else clock.step_limit
    delay = below(plan.control[0], max(arrival - running - start, 0) + 1)
    leg = train.first_stop
    for cells in range(plan.visits.shape[1]):
        step = start + steps_to_cover(cells, 0, train, clock)
        earliest, latest = step if on_map else step + delay, step + delay + steps_to_cover(1, 0, train, clock)
        resource = episode.nodes[here].resource
        for position in range(first_booking_after(plan, resource, latest + 2) - 1, -1, -1):
            booking = booking_at(plan, resource, position)
            if booking.end < earliest - 2:
                break
            weights[booking.train] = min(weights[booking.train] + 1, 3.0)
        while leg < train.end_stop:
            distance = episode.distances[episode.stops[leg].goal, here]
            if 0 < distance < UNREACHABLE and not has_halted_at(episode, episode.stops[leg]):
                break
            leg += 1
        if episode.distances[train.goal, here] == 0:
            return
        here = nearest_exit(episode, here, goal_of(episode, train, leg))
        if here == NOWHERE:
            return
