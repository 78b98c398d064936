"""The rounds of the search, on one plan."""

import math

import numpy as np

from reinforcement_learning.kernels.compiler import inline_kernel, kernel
from reinforcement_learning.kernels.rng import below, uniform
from reinforcement_learning.planning.construction import park, plan_train
from reinforcement_learning.planning.improvement.groups import Group, choose_members, label_change
from reinforcement_learning.planning.plan import MOST_LABELS, Plan, copy_journey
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

# A long search seldom pays. It is given up after so many labels, and more for each try that has gone before.
LABELS, LABELS_PER_TRY = 1500, 10
MOST_GREED = 2.0


def work_done(plan: Plan) -> int:
    control = plan.control[0]
    return int(control.expansions) + int(control.rounds) * _round_work(len(plan.journeys))


@kernel
def _round_work(trains: int) -> int:
    """What a round costs besides its searches."""
    return 100 + trains // 2


@kernel
def improve(episode: Episode, plan: Plan, group: Group, rounds: int, work: int, temperature: float) -> bool:
    """Until the rounds or the work are used up. False once there is nothing left to gain.

    A worse plan is accepted as in simulated annealing.
    """
    control = plan.control[0]
    for _ in range(rounds):
        size, expansions = choose_members(episode, plan, group), control.expansions
        if size == 0:
            return False
        control.most_labels = (
            LABELS + plan.visits.shape[1] + LABELS_PER_TRY * plan.journeys[group.members[0]].tries
        )
        control.greed = MOST_GREED * uniform(control) ** 3  # Mostly little, as only that finds the best.
        if _replan_members(episode, plan, group, size, -temperature * math.log(1 - uniform(control))):
            label_change(group, size)
        control.most_labels, control.greed = MOST_LABELS, 0.0
        control.rounds += 1
        work -= control.expansions - expansions + _round_work(len(plan.journeys))
        if work <= 0:
            break
    return True


@kernel
def _replan_members(episode: Episode, plan: Plan, group: Group, size: int, tolerance: float) -> bool:
    """False if the plan is as it was."""
    members, lead = group.members[:size], group.members[0]
    _shuffle(plan, members)
    allowance = tolerance  # How far above their floors the new journeys may lie, together.
    for place in range(size):
        journey = plan.journeys[members[place]]
        allowance += journey.weight * (journey.cost - journey.floor)
        _take_out(episode, plan, group, place)

    replanned = 0
    while replanned < size and allowance >= -1e-9:
        handle = members[replanned]
        train, journey = episode.trains[handle], plan.journeys[handle]
        if train.node != NOWHERE:
            unbook(plan, episode.nodes[train.node].resource, handle)
        # A search is dear, and seldom finds better for a train that nobody has got in the way of.
        group.kept[replanned] = handle != lead and journey_fits(episode, plan, handle)
        if group.kept[replanned]:
            reserve_journey(episode, plan, handle)
        elif (
            not plan_train(episode, plan, handle, journey.floor + allowance / journey.weight)
            and group.journeys[replanned].parked
            and plan.booking_counts[episode.nodes[train.node].resource] == 0
        ):
            park(episode, plan, handle)
        allowance -= journey.weight * (journey.cost - journey.floor)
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
    copy_journey(plan.journeys, plan.visits, handle, group.journeys, group.visits, place)
    release_journey(episode, plan, handle)
    if train.node != NOWHERE:
        # It still takes up its cell: for as long as it must, or as long as it was going to.
        until = reserved_until(plan, handle, journey.cursor)
        if uniform(plan.control[0]) < 0.5:
            until = min(until, clock.step + steps_to_leave(train, clock) + below(plan.control[0], 8))
        book(plan, episode.nodes[train.node].resource, clock.step, until, handle, journey.cursor)


@inline_kernel
def _put_back(episode: Episode, plan: Plan, group: Group, place: int) -> None:
    handle = group.members[place]
    copy_journey(group.journeys, group.visits, place, plan.journeys, plan.visits, handle)
    reserve_journey(episode, plan, handle)
