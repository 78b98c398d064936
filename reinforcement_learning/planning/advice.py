"""What the planner would do next, in an episode that somebody else drives.

The plan holds only the trains on the map. It stays valid for as long as they keep to their paths, and to
their order at every resource, however early or late they are. A train that breaks either has *strayed*,
and is planned anew from where it is.
"""

import numpy as np

from reinforcement_learning.kernels.compiler import jit
from reinforcement_learning.planning.lns import run_lns
from reinforcement_learning.planning.neighbourhoods import new_neighbourhood
from reinforcement_learning.planning.plan import Plan, empty_plan
from reinforcement_learning.planning.prioritised_planning import appraise, park, plan_train, send_off_parked
from reinforcement_learning.planning.reservations import (
    booking_at,
    drop_journey,
    next_to_use,
    release_journey,
)
from reinforcement_learning.planning.retiming import next_move, retime
from reinforcement_learning.planning.timing import refuse_gradual_speeds, steps_to_cover
from reinforcement_learning.railway.episode import NEVER, NOWHERE, Episode

NO_PLAN = -2  # The planner knows no way for this train.
ITERATIONS = 3  # Of LNS, whenever a train has strayed.


class Adviser:
    plan: Plan

    def __init__(self, episode: Episode, sharing_with: "Adviser | None" = None) -> None:
        """Advisers that work in turn can share the search's working space, which is large."""
        refuse_gradual_speeds(episode)
        self._episode, self.plan = episode, empty_plan(episode, sharing_with.plan if sharing_with else None)
        self.plan.search["early_waits"] = 1  # So that a train departs only when that gains something.
        self._neighbourhood, self._strayed = new_neighbourhood(self.plan), np.zeros(len(episode.trains), bool)

    def follow(self) -> np.ndarray:
        """Call it after every step. By train: whether it has just strayed."""
        _follow_trains(self._episode, self.plan, self._strayed)
        return self._strayed

    def advise(self, handles: list[int]) -> list[int]:
        """For each train, the node to head for now: NOWHERE to wait, or NO_PLAN."""
        episode, plan = self._episode, self.plan
        retime(episode, plan)
        if _take_over_strays(episode, plan):
            send_off_parked(episode, plan)
            appraise(episode, plan)
            off_map = plan.journeys["length"] == 0
            plan.journeys["lower_bound"][off_map] = np.inf  # Leave those out.
            run_lns(episode, plan, self._neighbourhood, ITERATIONS, NEVER, 0.0)
            retime(episode, plan)
        return [_next_node(episode, plan, handle) for handle in handles]


@jit
def _follow_trains(episode: Episode, plan: Plan, strayed: np.ndarray) -> None:
    trains = episode.trains
    for handle in range(len(trains)):
        journey = plan.journeys[handle]
        if trains[handle].node == NOWHERE:
            drop_journey(plan, handle)
        elif journey.cursor + 1 < journey.length:
            journey.cursor += plan.visits[handle, journey.cursor + 1].node == trains[handle].node
    for handle in range(len(trains)):
        journey = plan.journeys[handle]
        strayed[handle] = journey.length > 0 and not (
            plan.visits[handle, journey.cursor].node == trains[handle].node
            and next_to_use(plan, episode.nodes[trains[handle].node].resource) == handle
        )
        if strayed[handle]:
            drop_journey(plan, handle)


@jit
def _take_over_strays(episode: Episode, plan: Plan) -> bool:
    """True if there were any. One with no way on is parked, and all who were to pass there are strays."""
    any_strays, handle = False, 0
    while handle < len(episode.trains):
        node = episode.trains[handle].node
        if node == NOWHERE or plan.journeys[handle].length > 0:
            handle += 1
            continue
        any_strays = True
        if episode.trains[handle].deadlocked or not plan_train(episode, plan, handle, np.inf):
            resource = episode.nodes[node].resource
            while plan.booking_counts[resource] > 0:
                other = booking_at(plan, resource, 0).train
                release_journey(episode, plan, other)
                drop_journey(plan, other)
            park(episode, plan, handle)
            handle = 0
    return any_strays


@jit
def _next_node(episode: Episode, plan: Plan, handle: int) -> int:
    train, journey, clock = episode.trains[handle], plan.journeys[handle], episode.clock[0]
    if train.node == NOWHERE:
        plan_train(episode, plan, handle, np.inf)
        if journey.length > 0 and plan.visits[handle, 0].enter == clock.step + 1:
            return train.start
        release_journey(episode, plan, handle)
        drop_journey(plan, handle)
        return NOWHERE
    if journey.parked:
        return NO_PLAN
    visit = plan.visits[handle, next_move(episode, plan, handle)]
    is_due = visit.enter <= clock.step + steps_to_cover(1, train.progress, train, clock)
    return visit.node if is_due else NOWHERE
