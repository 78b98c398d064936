"""Who is asked, and how an answer becomes a path.

The plan stays free of conflicts whatever is answered: a train books only around all that is reserved, and
one on the map gives up its path only for another.
"""

import numpy as np

from reinforcement_learning.control.dispatch.demand import set_in_demand
from reinforcement_learning.control.dispatch.memory import DispatchMemory
from reinforcement_learning.kernels.compiler import inline_kernel, kernel
from reinforcement_learning.planning.construction import plan_train
from reinforcement_learning.planning.improvement import is_free_to_replan
from reinforcement_learning.planning.plan import Plan
from reinforcement_learning.planning.reservations import drop_journey, release_journey, reserve_journey
from reinforcement_learning.railway.episode import DONE, NOWHERE, Episode

LEAST_COST = 0.25  # A smaller loss, or possible gain, is not worth a search.
RETRY_STEPS = 20


@kernel
def choose_who_is_asked(episode: Episode, plan: Plan, memory: DispatchMemory) -> None:
    """A train is asked if it could do better, and has lost or has not tried lately."""
    for handle in range(len(episode.trains)):
        request, journey = memory.requests[handle], plan.journeys[handle]
        has_lost = request.times_asked == 0 or journey.cost > request.settled_cost + LEAST_COST
        has_waited = episode.clock[0].step - request.asked_at >= RETRY_STEPS
        could_gain = journey.cost > journey.floor + LEAST_COST and episode.trains[handle].state != DONE
        request.asked = (has_lost or has_waited) and could_gain and is_free_to_replan(episode, plan, handle)
        request.settled_cost = min(request.settled_cost, journey.cost)
        memory.round[0].asked += request.asked


@kernel
def book_in_order(
    episode: Episode, plan: Plan, memory: DispatchMemory, handles: np.ndarray, answers: np.ndarray
) -> None:
    """`answers` has a shift and a toll for each of the handles."""
    for row in range(len(handles)):
        handle = handles[row]
        if episode.trains[handle].node == NOWHERE:
            if answers[row, 0] > 0:  # Letting others go first means that they may take its path.
                release_journey(episode, plan, handle)
                drop_journey(plan, handle)
            set_in_demand(episode, plan, memory, handle, plan.journeys[handle].length == 0)
    for row in range(len(handles)):
        handle, request = handles[row], memory.requests[handles[row]]
        set_in_demand(episode, plan, memory, handle, False)
        has_path = plan.journeys[handle].length > 0
        plan.control[0].toll = 0.0 if has_path else answers[row, 1]
        _book(episode, plan, memory, handle, has_path)
        request.asked, request.asked_at, request.settled_cost = (
            False,
            episode.clock[0].step,
            plan.journeys[handle].cost,
        )
        request.times_asked += 1
    plan.control[0].toll, memory.round[0].asked = 0.0, 0


@inline_kernel
def _book(episode: Episode, plan: Plan, memory: DispatchMemory, handle: int, has_path: bool) -> None:
    """One search. The train keeps its old path, unless the new one costs less."""
    journey, old = plan.journeys[handle], memory.spare_journey[0]
    memory.spare_journey[0] = journey
    for index in range(old.cursor, old.length):
        memory.spare_visits[index] = plan.visits[handle, index]
    release_journey(episode, plan, handle)
    found = plan_train(episode, plan, handle, old.cost if has_path else np.inf)
    if has_path and not (found and journey.cost < old.cost):
        release_journey(episode, plan, handle)
        plan.journeys[handle] = old
        for index in range(old.cursor, old.length):
            plan.visits[handle, index] = memory.spare_visits[index]
        reserve_journey(episode, plan, handle)
