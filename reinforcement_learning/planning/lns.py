"""Large-neighbourhood search (LNS): take a few trains out of the plan, and put them back in another order.

The method follows Li et al. 2021 ("Scalable Rail Planning and Replanning") and arXiv 2306.06455.
"""

import math

import numpy as np

from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.kernels.rng import below, uniform
from reinforcement_learning.planning.neighbourhoods import Neighbourhood, choose_members, note_change
from reinforcement_learning.planning.plan import MOST_STATES, Plan, copy_journey
from reinforcement_learning.planning.prioritised_planning import park, plan_train
from reinforcement_learning.planning.reservations import (
    book,
    journey_fits,
    release_journey,
    reserve_journey,
    reserved_until,
    unbook,
)
from reinforcement_learning.planning.timing import steps_to_leave
from reinforcement_learning.railway.episode import NOWHERE, Episode

# A long search seldom pays. It is given up after so many states, and more for each try that has gone before.
STATES, STATES_PER_TRY = 1500, 10
MOST_GREED = 2.0


def work_done(plan: Plan) -> int:
    counters = plan.counters[0]
    return int(counters.expansions) + int(counters.iterations) * _iteration_work(len(plan.journeys))


@jit
def _iteration_work(trains: int) -> int:
    """What an iteration costs besides its searches."""
    return 100 + trains // 2


@jit
def run_lns(
    episode: Episode, plan: Plan, neighbourhood: Neighbourhood, iterations: int, work: int, temperature: float
) -> bool:
    """Until the iterations or the work are used up. False once there is nothing left to gain.

    A worse plan is accepted as in simulated annealing.
    """
    search, counters = plan.search[0], plan.counters[0]
    for _ in range(iterations):
        size, expansions = choose_members(episode, plan, neighbourhood), counters.expansions
        if size == 0:
            return False
        tries = plan.journeys[neighbourhood.members[0]].tries
        search.most_states = STATES + plan.visits.shape[1] + STATES_PER_TRY * tries
        search.greed = MOST_GREED * uniform(counters) ** 3  # Mostly little, as only that finds the best.
        tolerance = -temperature * math.log(1 - uniform(counters))
        if _replan_members(episode, plan, neighbourhood, size, tolerance):
            note_change(neighbourhood, size)
        search.most_states, search.greed = MOST_STATES, 0.0
        counters.iterations += 1
        work -= counters.expansions - expansions + _iteration_work(len(plan.journeys))
        if work <= 0:
            break
    return True


@jit
def _replan_members(
    episode: Episode, plan: Plan, neighbourhood: Neighbourhood, size: int, tolerance: float
) -> bool:
    """One iteration of LNS: take the members' journeys out, and plan them again in a random order.

    If they then cost over `tolerance` more, the old journeys go back in. False if the plan is as it was.
    """
    members, lead = neighbourhood.members[:size], neighbourhood.members[0]
    _shuffle(plan, members)
    slack = tolerance  # How far above their lower bounds the new journeys may lie, together.
    for place in range(size):
        journey = plan.journeys[members[place]]
        slack += journey.weight * (journey.cost - journey.lower_bound)
        _take_out(episode, plan, neighbourhood, place)

    replanned = 0
    while replanned < size and slack >= -1e-9:
        handle = members[replanned]
        train, journey = episode.trains[handle], plan.journeys[handle]
        if train.node != NOWHERE:
            unbook(plan, episode.nodes[train.node].resource, handle)
        # A search is dear, and seldom finds better for a train that nobody has got in the way of.
        neighbourhood.kept[replanned] = handle != lead and journey_fits(episode, plan, handle)
        if neighbourhood.kept[replanned]:
            reserve_journey(episode, plan, handle)
        elif (
            not plan_train(episode, plan, handle, journey.lower_bound + slack / journey.weight)
            and neighbourhood.journeys[replanned].parked
            and plan.booking_counts[episode.nodes[train.node].resource] == 0
        ):
            park(episode, plan, handle)
        slack -= journey.weight * (journey.cost - journey.lower_bound)
        replanned += 1

    if slack < -1e-9:
        for place in range(size):
            handle = members[place]
            if place < replanned:
                release_journey(episode, plan, handle)
            elif episode.trains[handle].node != NOWHERE:
                unbook(plan, episode.nodes[episode.trains[handle].node].resource, handle)
        for place in range(size):
            _put_back(episode, plan, neighbourhood, place)
    return slack >= -1e-9


@inline_jit
def _shuffle(plan: Plan, members: np.ndarray) -> None:
    """Half the time, the train that the iteration is for stays first."""
    counters = plan.counters[0]
    first = below(counters, 2)
    for place in range(len(members) - 1, first, -1):
        other = first + below(counters, place - first + 1)
        members[place], members[other] = members[other], members[place]


@inline_jit
def _take_out(episode: Episode, plan: Plan, neighbourhood: Neighbourhood, place: int) -> None:
    handle = neighbourhood.members[place]
    train, journey, clock = episode.trains[handle], plan.journeys[handle], episode.clock[0]
    copy_journey(plan.journeys, plan.visits, handle, neighbourhood.journeys, neighbourhood.visits, place)
    release_journey(episode, plan, handle)
    if train.node != NOWHERE:
        # It still takes up its cell: for as long as it must, or as long as it was going to.
        until = reserved_until(plan, handle, journey.cursor)
        if uniform(plan.counters[0]) < 0.5:
            until = min(until, clock.step + steps_to_leave(train, clock) + below(plan.counters[0], 8))
        book(plan, episode.nodes[train.node].resource, clock.step, until, handle, journey.cursor)


@inline_jit
def _put_back(episode: Episode, plan: Plan, neighbourhood: Neighbourhood, place: int) -> None:
    handle = neighbourhood.members[place]
    copy_journey(neighbourhood.journeys, neighbourhood.visits, place, plan.journeys, plan.visits, handle)
    reserve_journey(episode, plan, handle)
