"""Which trains are planned again together."""

from typing import NamedTuple

import numpy as np

from reinforcement_learning.kernels.compiler import inline_kernel, kernel
from reinforcement_learning.kernels.rng import below, uniform
from reinforcement_learning.planning.obstacles import draw_train, is_free_to_replan, weigh_obstacles
from reinforcement_learning.planning.plan import JOURNEY, VISIT, Plan
from reinforcement_learning.railway.episode import NOBODY, NOWHERE, Episode

LARGEST_GROUP = 10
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
def choose_members(episode: Episode, plan: Plan, group: Group) -> int:
    """A train that costs more than it must, and some of those in its way."""
    control, weights = plan.control[0], group.weights
    for handle in range(len(weights)):
        weights[handle] = _urgency(episode, plan, handle)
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


@inline_kernel
def _urgency(episode: Episode, plan: Plan, handle: int) -> float:
    train, journey = episode.trains[handle], plan.journeys[handle]
    excess = journey.weight * (journey.cost - journey.floor)
    if not (excess > 1e-6 and is_free_to_replan(episode, plan, handle)):
        return 0.0
    urgency = excess / (5 + excess) / (10 + journey.tries)
    if train.node != NOWHERE or plan.control[0].focus == 0:
        return urgency
    departure = plan.visits[handle, 0].enter if journey.length else train.earliest_departure
    return urgency / (1 + (max(departure - episode.clock[0].step, 0) * plan.control[0].focus) ** 2)


@inline_kernel
def label_change(group: Group, size: int) -> None:
    """Give one label to the members with new journeys, and to all that have shared one with any of them."""
    label = UNCHANGED
    for place in range(size):
        member = group.members[place]
        if group.kept[place]:
            continue
        old = group.changes[member]
        if label == UNCHANGED:
            label = member if old == UNCHANGED else old
        group.changes[member] = label
        if old != UNCHANGED and old != label:
            for handle in range(len(group.changes)):
                if group.changes[handle] == old:
                    group.changes[handle] = label
