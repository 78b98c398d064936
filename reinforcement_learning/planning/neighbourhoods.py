"""The neighbourhoods of LNS: a train that costs more than it must, and some of those in its way."""

from typing import NamedTuple

import numpy as np

from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.kernels.references import by_reference
from reinforcement_learning.kernels.rng import below, uniform
from reinforcement_learning.planning.plan import JOURNEY, VISIT, Plan
from reinforcement_learning.planning.reservations import booking_at, first_booking_after
from reinforcement_learning.planning.timing import earliest_entry, steps_to_cover
from reinforcement_learning.railway.episode import NOBODY, NOWHERE, UNREACHABLE, Episode
from reinforcement_learning.railway.motion import goal_of, nearest_exit
from reinforcement_learning.railway.rewards import has_halted_at

LARGEST_NEIGHBOURHOOD = 10
UNCHANGED = -1


@by_reference
class Neighbourhood(NamedTuple):
    """The trains of one iteration, and their journeys as they were."""

    members: np.ndarray
    journeys: np.ndarray
    visits: np.ndarray
    kept: np.ndarray  # Whether a member has taken its old journey again.
    weights: np.ndarray  # By train: how likely it is to be drawn.
    # By train: UNCHANGED, or the id of a change that it shares with all whose new journeys depend on its own.
    changes: np.ndarray


def new_neighbourhood(plan: Plan) -> Neighbourhood:
    return Neighbourhood(
        members=np.zeros(LARGEST_NEIGHBOURHOOD, np.int64),
        journeys=np.zeros(LARGEST_NEIGHBOURHOOD, JOURNEY),
        visits=np.zeros((LARGEST_NEIGHBOURHOOD, plan.visits.shape[1]), VISIT),
        kept=np.zeros(LARGEST_NEIGHBOURHOOD, bool),
        weights=np.zeros(len(plan.journeys)),
        changes=np.full(len(plan.journeys), UNCHANGED),
    )


@jit
def choose_members(episode: Episode, plan: Plan, neighbourhood: Neighbourhood) -> int:
    """A train that costs more than it must, and some of those in its way."""
    counters, weights = plan.counters[0], neighbourhood.weights
    for handle in range(len(weights)):
        weights[handle] = _urgency(episode, plan, handle)
    neighbourhood.members[0] = draw_train(plan, weights)
    if neighbourhood.members[0] == NOBODY:
        return 0
    plan.journeys[neighbourhood.members[0]].tries += 1

    for handle in range(len(weights)):
        weights[handle] = 0.0
    weigh_obstacles(episode, plan, neighbourhood.members[0], weights)
    size, wanted_size = 1, 1 + below(counters, LARGEST_NEIGHBOURHOOD)
    while size < wanted_size:
        for member in neighbourhood.members[:size]:
            weights[member] = 0.0
        drawn = draw_train(plan, weights)
        if drawn == NOBODY:
            break
        weights[drawn] = 0.0
        if is_free_to_replan(episode, plan, drawn):
            neighbourhood.members[size] = drawn
            size += 1
            if uniform(counters) < 0.3:  # Moving a train aside may take moving those in its own way.
                weigh_obstacles(episode, plan, drawn, weights)
    return size


@inline_jit
def _urgency(episode: Episode, plan: Plan, handle: int) -> float:
    train, journey = episode.trains[handle], plan.journeys[handle]
    excess = journey.weight * (journey.cost - journey.lower_bound)
    if not (excess > 1e-6 and is_free_to_replan(episode, plan, handle)):
        return 0.0
    urgency = excess / (5 + excess) / (10 + journey.tries)
    if train.node != NOWHERE or plan.objective[0].focus == 0:
        return urgency
    departure = plan.visits[handle, 0].enter if journey.length else train.earliest_departure
    return urgency / (1 + (max(departure - episode.clock[0].step, 0) * plan.objective[0].focus) ** 2)


@inline_jit
def note_change(neighbourhood: Neighbourhood, size: int) -> None:
    """Give one change id to the members with new journeys, and to all that have shared one with them."""
    change = UNCHANGED
    for place in range(size):
        member = neighbourhood.members[place]
        if neighbourhood.kept[place]:
            continue
        old = neighbourhood.changes[member]
        if change == UNCHANGED:
            change = member if old == UNCHANGED else old
        neighbourhood.changes[member] = change
        if old != UNCHANGED and old != change:
            for handle in range(len(neighbourhood.changes)):
                if neighbourhood.changes[handle] == old:
                    neighbourhood.changes[handle] = change


@inline_jit
def is_free_to_replan(episode: Episode, plan: Plan, handle: int) -> bool:
    """A train on a symmetric switch keeps the exit that was reserved for it."""
    train, journey = episode.trains[handle], plan.journeys[handle]
    committed = journey.cursor + 1 < journey.length and plan.visits[handle, journey.cursor + 1].tied
    return not train.deadlocked and not (committed and train.node != NOWHERE)


@inline_jit
def draw_train(plan: Plan, weights: np.ndarray) -> int:
    total = 0.0
    for weight in weights:
        total += weight
    remaining, drawn = total * uniform(plan.counters[0]), NOBODY
    for handle in range(len(weights)):
        if weights[handle] > 0 and remaining >= 0:
            drawn, remaining = handle, remaining - weights[handle]
    return drawn


@jit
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
    delay = below(plan.counters[0], max(arrival - running - start, 0) + 1)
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
