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
    journey_fits,
    release_journey,
    reserve_journey,
    reserved_until,
    unbook,
)
from reinforcement_learning.planning.timing import steps_to_leave
from reinforcement_learning.railway.episode import NOBODY, NOWHERE, Episode

LARGEST_GROUP = 16


ROUND_WORK = 100  # What a round costs besides its searches, and besides half a unit for each train.
UNCHANGED = -1


class Group(NamedTuple):
    """The trains of one round, and their journeys as they were."""

    members: np.ndarray
    journeys: np.ndarray
    visits: np.ndarray
    kept: np.ndarray  # Whether a member has taken its old journey again.
    weights: np.ndarray  # By train: how likely it is to be drawn.
    # By train: UNCHANGED, or a label that it shares with all whose new journeys depend on its own.
    changes: np.ndarray


def new_group(plan: Plan) -> Group:
    return Group(
        members=np.zeros(LARGEST_GROUP, np.int64),
        journeys=np.zeros(LARGEST_GROUP, JOURNEY),
        visits=np.zeros((LARGEST_GROUP, plan.visits.shape[1]), VISIT),
        kept=np.zeros(LARGEST_GROUP, bool),
        weights=np.zeros(len(plan.journeys)),
        changes=np.full(len(plan.journeys), UNCHANGED),
    )


@kernel
def improve(episode: Episode, plan: Plan, group: Group, rounds: int, work: int, temperature: float) -> bool:
    """Until the rounds or the work are used up. False once there is nothing left to gain.

    A worse plan is accepted as in simulated annealing.
    """
    control = plan.control[0]
    last_round, last_work = control.rounds + rounds, control.work + work
    while control.rounds < last_round and control.work < last_work:
        size = _choose_members(episode, plan, group)
        if size == 0:
            return False
        tolerance = -temperature * math.log(1 - uniform(control))
        if _replan_members(episode, plan, group, size, tolerance):
            _label_change(group, size)
        control.rounds += 1
        control.work += ROUND_WORK + len(plan.journeys) // 2
    return True


@inline_kernel
def _label_change(group: Group, size: int) -> None:
    label = UNCHANGED
    for place in range(size):
        member = group.members[place]
        if group.kept[place]:
            continue
        old = group.changes[member]
        label = (member if old == UNCHANGED else old) if label == UNCHANGED else label
        for handle in range(len(group.changes)):
            if handle == member or (old != UNCHANGED and group.changes[handle] == old):
                group.changes[handle] = label


@kernel
def _choose_members(episode: Episode, plan: Plan, group: Group) -> int:
    """A train that costs more than it must, and some of those in its way."""
    control, weights = plan.control[0], group.weights
    for handle in range(len(weights)):
        journey = plan.journeys[handle]
        excess = journey.cost - journey.floor
        wanted = (
            journey.tries < control.patience * min(excess, 5)
            and excess > 1e-6
            and is_free_to_replan(episode, plan, handle)
        )
        weights[handle] = excess / (5 + excess) / (10 + journey.tries) if wanted else 0.0
        if wanted and control.focus > 0 and episode.trains[handle].node == NOWHERE:
            departure = (
                plan.visits[handle, 0].enter if journey.length else episode.trains[handle].earliest_departure
            )
            weights[handle] /= 1 + (max(departure - episode.clock[0].step, 0) * control.focus) ** 2
    group.members[0] = draw_train(plan, weights)
    if group.members[0] == NOBODY:
        return 0
    plan.journeys[group.members[0]].tries += 1

    for handle in range(len(weights)):
        weights[handle] = 0.0
    weigh_obstacles(episode, plan, group.members[0], weights)
    size, wanted_size = 1, 1 + below(control, control.group)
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
def _replan_members(episode: Episode, plan: Plan, group: Group, size: int, tolerance: float) -> bool:
    """False if the plan is as it was."""
    members, lead = group.members[:size], group.members[0]
    _shuffle(plan, members)
    allowance = tolerance  # How far above their floors the new journeys may lie, together.
    for place in range(size):
        journey = plan.journeys[members[place]]
        allowance += journey.cost - journey.floor
        _take_out(episode, plan, group, place)

    replanned, keeps = 0, uniform(plan.control[0]) < plan.control[0].keep
    while replanned < size and allowance >= -1e-9:
        handle = members[replanned]
        train, journey = episode.trains[handle], plan.journeys[handle]
        if train.node != NOWHERE:
            unbook(plan, episode.nodes[train.node].resource, handle)
        # A search is dear, and seldom finds better for a train that nobody has got in the way of.
        group.kept[replanned] = handle != lead and keeps and journey_fits(episode, plan, handle)
        if group.kept[replanned]:
            reserve_journey(episode, plan, handle)
        planned = group.kept[replanned] or plan_train(episode, plan, handle, journey.floor + allowance)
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
    return allowance >= -1e-9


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
