"""Who is asked to book, and how an answer becomes a path.

The plan stays free of conflicts whatever is answered: a train books only around all that is reserved, and
one on the map gives up its path only for another.
"""

import numpy as np

from reinforcement_learning.control.dispatch.demand import set_in_demand
from reinforcement_learning.control.dispatch.memory import (
    BOOKING_ANSWERS,
    OWN,
    TO_BOOK,
    TO_BOOK_AGAIN,
    DispatchMemory,
    set_aside,
    take_up,
)
from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.planning.neighbourhoods import is_free_to_replan
from reinforcement_learning.planning.plan import Plan
from reinforcement_learning.planning.prioritised_planning import plan_train
from reinforcement_learning.planning.reservations import release_journey, reserve_journey
from reinforcement_learning.railway.episode import DONE, Episode

LEAST_COST = 0.25  # A smaller loss, or possible gain, is not worth a search.
RETRY_STEPS = 20


@jit
def choose_who_books(episode: Episode, plan: Plan, memory: DispatchMemory, after_delay: bool) -> None:
    """Those displaced. After a delay, also any that could do better, and has lost or has not tried lately."""
    for handle in range(len(episode.trains)):
        request, journey = memory.requests[handle], plan.journeys[handle]
        books = request.displaced
        if after_delay:
            has_lost = request.times_booked == 0 or journey.cost > request.settled_cost + LEAST_COST
            has_waited = episode.clock[0].step - request.booked_at >= RETRY_STEPS
            has_arrived = episode.trains[handle].state == DONE
            could_gain = journey.cost > journey.lower_bound + LEAST_COST and not has_arrived
            books |= (has_lost or has_waited) and could_gain and is_free_to_replan(episode, plan, handle)
            if not request.displaced:
                request.settled_cost = min(request.settled_cost, journey.cost)
        if books:
            request.question = TO_BOOK_AGAIN if request.times_booked or journey.length else TO_BOOK
            memory.round[0].booking += 1


@jit
def book_in_order(
    episode: Episode,
    plan: Plan,
    memory: DispatchMemory,
    handles: np.ndarray,
    answers: np.ndarray,
    gains: np.ndarray,
) -> None:
    """`answers` and `gains` are by train. What a displaced train loses counts against its claimant."""
    for handle in handles:
        set_in_demand(episode, plan, memory, handle, memory.requests[handle].question == TO_BOOK)
    for handle in handles:
        request, journey = memory.requests[handle], plan.journeys[handle]
        set_in_demand(episode, plan, memory, handle, False)
        plan.objective[0].demand_weight = BOOKING_ANSWERS[answers[handle], 1]
        _book(episode, plan, memory, handle)
        if request.displaced:
            gains[request.claimant] -= journey.cost - request.settled_cost
        request.displaced, request.settled_cost = False, journey.cost
        request.booked_at = episode.clock[0].step
        request.times_booked += 1
    plan.objective[0].demand_weight = 0.0


@inline_jit
def _book(episode: Episode, plan: Plan, memory: DispatchMemory, handle: int) -> None:
    """One search. The train keeps its old path, unless the new one costs less."""
    journey, old = plan.journeys[handle], memory.spare_journeys[OWN]
    set_aside(plan, memory, handle, OWN)
    release_journey(episode, plan, handle)
    found = plan_train(episode, plan, handle, old.cost if old.length else np.inf)
    if old.length and not (found and journey.cost < old.cost):
        release_journey(episode, plan, handle)
        take_up(plan, memory, handle, OWN)
        reserve_journey(episode, plan, handle)
