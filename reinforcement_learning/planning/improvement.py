"""Large-neighbourhood search: take a few trains out of the plan, and put them back in another order.

The method follows Li et al. 2021 ("Scalable Rail Planning and Replanning") and arXiv 2306.06455.
"""

import math
from typing import NamedTuple

import numpy as np

from reinforcement_learning.kernels.compiler import inline_kernel, kernel
from reinforcement_learning.kernels.rng import below, uniform
from reinforcement_learning.planning.construction import park, plan_train
from reinforcement_learning.planning.obstacles import draw_train, is_free_to_replan, weigh_obstacles
from reinforcement_learning.planning.plan import JOURNEY, VISIT, Plan
from reinforcement_learning.planning.reservations import (
    book,
    release_journey,
    reserve_journey,
    reserved_until,
    unbook,
)
from reinforcement_learning.planning.timing import steps_to_leave
from reinforcement_learning.railway.episode import NOBODY, NOWHERE, Episode

LARGEST_GROUP = 10


class Group(NamedTuple):
    """The trains of one round, and their journeys as they were."""

    members: np.ndarray
    journeys: np.ndarray
    visits: np.ndarray
    weights: np.ndarray  # By train: how likely it is to be drawn.


def new_group(plan: Plan) -> Group:
    return Group(
        members=np.zeros(LARGEST_GROUP, np.int64),
        journeys=np.zeros(LARGEST_GROUP, JOURNEY),
        visits=np.zeros((LARGEST_GROUP, plan.visits.shape[1]), VISIT),
        weights=np.zeros(len(plan.journeys)),
    )


@kernel
def improve(episode: Episode, plan: Plan, group: Group, rounds: int, temperature: float) -> bool:
    """A worse plan is accepted as in simulated annealing. False once there is nothing left to gain."""
    for _ in range(rounds):
        size = _choose_members(episode, plan, group)
        if size == 0:
            return False
        tolerance = -temperature * math.log(1 - uniform(plan.control[0]))
        _replan_members(episode, plan, group, size, tolerance)
    return True


@kernel
def _choose_members(episode: Episode, plan: Plan, group: Group) -> int:
    """A train that costs more than it must, and some of those in its way."""
    control, weights = plan.control[0], group.weights
    for handle in range(len(weights)):
        journey = plan.journeys[handle]
        excess = journey.cost - journey.floor
        wanted = excess > 1e-6 and is_free_to_replan(episode, plan, handle)
        weights[handle] = excess / (5 + excess) / (10 + journey.tries) if wanted else 0.0
    group.members[0] = draw_train(plan, weights)
    if group.members[0] == NOBODY:
        return 0
    plan.journeys[group.members[0]].tries += 1

    for handle in range(len(weights)):
        weights[handle] = 0.0
    weigh_obstacles(episode, plan, group.members[0], weights)
    size, wanted_size = 1, 1 + below(control, LARGEST_GROUP)
    while size < wanted_size:
        for member in group.members[:size]:
            weights[member] = 0.0
        drawn = draw_train(plan, weights)
        if drawn == NOBODY:
            break
        weights[drawn] = 0.0
        if is_free_to_replan(episode, plan, drawn):
            group.members[size] = drawn
            size += 1
            if uniform(control) < 0.3:  # Moving a train aside may take moving those in its own way.
                weigh_obstacles(episode, plan, drawn, weights)
    return size


@kernel
def _replan_members(episode: Episode, plan: Plan, group: Group, size: int, tolerance: float) -> None:
    members = group.members[:size]
    _shuffle(plan, members)
    allowance = tolerance  # How far above their floors the new journeys may lie, together.
    for place in range(size):
        journey = plan.journeys[members[place]]
        allowance += journey.cost - journey.floor
        _take_out(episode, plan, group, place)

    replanned = 0
    while replanned < size and allowance >= -1e-9:
        handle = members[replanned]
        train, journey = episode.trains[handle], plan.journeys[handle]
        if train.node != NOWHERE:
            unbook(plan, episode.nodes[train.node].resource, handle)
        planned = plan_train(episode, plan, handle, journey.floor + allowance)
        if (
            not planned
            and plan.booking_counts[episode.nodes[train.node].resource] == 0
            and group.journeys[replanned].parked
        ):
            park(episode, plan, handle)
        allowance -= journey.cost - journey.floor
        replanned += 1

    if allowance < -1e-9:
        for place in range(size):
            handle = members[place]
            if place < replanned:
                release_journey(episode, plan, handle)
            elif episode.trains[handle].node != NOWHERE:
                unbook(plan, episode.nodes[episode.trains[handle].node].resource, handle)
        for place in range(size):
            _put_back(episode, plan, group, place)


@inline_kernel
def _shuffle(plan: Plan, members: np.ndarray) -> None:
    """Half the time, the train that the round is for stays first."""
    control = plan.control[0]
    first = below(control, 2)
    for place in range(len(members) - 1, first, -1):
        other = first + below(control, place - first + 1)
        members[place], members[other] = members[other], members[place]


@inline_kernel
def _take_out(episode: Episode, plan: Plan, group: Group, place: int) -> None:
    handle = group.members[place]
    train, journey, clock = episode.trains[handle], plan.journeys[handle], episode.clock[0]
    group.journeys[place] = journey
    for index in range(journey.cursor, journey.length):
        group.visits[place, index] = plan.visits[handle, index]
    release_journey(episode, plan, handle)
    if train.node != NOWHERE:
        # It still takes up its cell: for as long as it must, or as long as it was going to.
        until = reserved_until(plan, handle, journey.cursor)
        if uniform(plan.control[0]) < 0.5:
            until = min(until, clock.step + steps_to_leave(train, clock) + below(plan.control[0], 8))
        book(plan, episode.nodes[train.node].resource, clock.step, until, handle, journey.cursor)


@inline_kernel
def _put_back(episode: Episode, plan: Plan, group: Group, place: int) -> None:
    handle, saved = group.members[place], group.journeys[place]
    plan.journeys[handle] = saved
    for index in range(saved.cursor, saved.length):
        plan.visits[handle, index] = group.visits[place, index]
    reserve_journey(episode, plan, handle)
