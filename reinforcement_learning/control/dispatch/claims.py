"""Offers: a train that others hold up may claim a cheaper path, which costs some of them theirs.

Only trains that have not departed are displaced, as they can always wait off the map. They book again in the
next step, and a claim is never taken back, so the policy must foresee what they will lose.
"""

import numpy as np

from reinforcement_learning.control.dispatch.losses import delay_cost, describe_displaced
from reinforcement_learning.control.dispatch.memory import (
    DELAYS,
    MOST_DISPLACED,
    MOST_OFFERS,
    OWN,
    TO_CLAIM,
    UNASKED,
    DispatchMemory,
    set_aside,
    take_up,
)
from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.kernels.rng import below
from reinforcement_learning.planning.neighbourhoods import draw_train, is_free_to_replan, weigh_obstacles
from reinforcement_learning.planning.plan import Plan
from reinforcement_learning.planning.prioritised_planning import appraise_train, plan_train
from reinforcement_learning.planning.reservations import (
    drop_journey,
    journey_fits,
    release_journey,
    release_whole_journey,
    reserve_journey,
)
from reinforcement_learning.railway.episode import DONE, NOBODY, NOWHERE, Episode, Record

LEAST_EXCESS = 2.0
LEAST_GAIN = 1.0
LEAST_NOTICE = 3  # Steps before a train's departure, after which its path is safe.
BACKOFF = 0.003  # Each refusal adds this share of the step limit to the time until its next turn.
CROWD = 100  # With more trains, the backoff grows in proportion. Their searches would take most of the time.


@jit
def make_offers(episode: Episode, plan: Plan, memory: DispatchMemory) -> None:
    clock, this_round = episode.clock[0], memory.round[0]
    count, first = len(episode.trains), below(plan.counters[0], len(episode.trains))
    backoff = BACKOFF * clock.step_limit
    if episode.reward_parameters[0].least_not_arrived == 0:  # Or else a lost train is worth every search.
        backoff *= max(count / CROWD, 1.0)
    for turn in range(first, first + count):
        handle = turn % count
        request, journey = memory.requests[handle], plan.journeys[handle]
        if this_round.offers == MOST_OFFERS:
            return
        is_due = request.question == UNASKED and clock.step >= request.next_offer_at
        if not is_due or episode.trains[handle].state == DONE:
            continue
        request.next_offer_at = clock.step + 3 + int(backoff * request.refusals)
        request.refusals += 1
        appraise_train(episode, plan, handle)
        excess = journey.cost - journey.lower_bound
        could_gain = excess >= LEAST_EXCESS and is_free_to_replan(episode, plan, handle)
        if could_gain and _find_offer(episode, plan, memory, handle, this_round.offers):
            request.question, request.offer = TO_CLAIM, this_round.offers
            this_round.offers += 1


@inline_jit
def _find_offer(episode: Episode, plan: Plan, memory: DispatchMemory, handle: int, place: int) -> bool:
    """One search, as if a few trains in its way had not booked. The plan is left as it was."""
    offer, journey, old = memory.offers[place], plan.journeys[handle], memory.spare_journeys[OWN]
    lifted = _choose_obstacles(episode, plan, memory, handle, offer)
    set_aside(plan, memory, handle, OWN)
    release_whole_journey(episode, plan, handle)
    for other in offer.displaced[:lifted]:
        release_journey(episode, plan, other)
    found = plan_train(episode, plan, handle, old.cost - 1) and journey.cost <= old.cost - LEAST_GAIN
    offer.train, offer.gain, offer.count = handle, old.cost - journey.cost, 0
    if found:
        set_aside(plan, memory, handle, place)
    for index in range(lifted):
        other = offer.displaced[index]
        if found and not journey_fits(episode, plan, other):
            offer.displaced[offer.count] = other
            offer.count += 1
        else:
            reserve_journey(episode, plan, other)
    describe_displaced(episode, plan, offer)
    release_journey(episode, plan, handle)
    take_up(plan, memory, handle, OWN)
    reserve_journey(episode, plan, handle)
    for other in offer.displaced[: offer.count]:
        reserve_journey(episode, plan, other)
    return found


@inline_jit
def _choose_obstacles(
    episode: Episode, plan: Plan, memory: DispatchMemory, handle: int, offer: Record
) -> int:
    """Write them into `displaced`, and count them. Those with time to spare are likelier."""
    weights = memory.weights
    for other in range(len(weights)):
        weights[other] = 0.0
    weigh_obstacles(episode, plan, handle, weights)
    for other in range(len(weights)):
        if weights[other] > 0 and other != handle and _can_be_displaced(episode, plan, memory, other):
            weights[other] /= 2 + delay_cost(episode, plan, other, DELAYS[1])
        else:
            weights[other] = 0.0
    wanted = 1 + below(plan.counters[0], MOST_DISPLACED)
    for count in range(wanted):
        other = draw_train(plan, weights)
        if other == NOBODY:
            return count
        offer.displaced[count], weights[other] = other, 0.0
    return wanted


@inline_jit
def _can_be_displaced(episode: Episode, plan: Plan, memory: DispatchMemory, handle: int) -> bool:
    return (
        episode.trains[handle].node == NOWHERE
        and plan.journeys[handle].length > 0
        and plan.visits[handle, 0].enter >= episode.clock[0].step + LEAST_NOTICE
        and memory.requests[handle].question == UNASKED
    )


@jit
def claim(episode: Episode, plan: Plan, memory: DispatchMemory, place: int, gains: np.ndarray) -> None:
    """It lapses if an earlier claim of this step has got in its way."""
    offer = memory.offers[place]
    handle, request, others = offer.train, memory.requests[offer.train], offer.displaced[: offer.count]
    has_lapsed = request.displaced
    for other in others:
        has_lapsed |= memory.requests[other].displaced or gains[other] != 0
    if has_lapsed:
        return
    set_aside(plan, memory, handle, OWN)
    release_journey(episode, plan, handle)
    for other in others:
        release_journey(episode, plan, other)
    take_up(plan, memory, handle, place)
    if journey_fits(episode, plan, handle):
        gains[handle] += offer.gain
        request.settled_cost, request.refusals = plan.journeys[handle].cost, 0
        for other in others:
            loser = memory.requests[other]
            loser.displaced, loser.claimant, loser.settled_cost = True, handle, plan.journeys[other].cost
            drop_journey(plan, other)
    else:
        take_up(plan, memory, handle, OWN)
        for other in others:
            reserve_journey(episode, plan, other)
    reserve_journey(episode, plan, handle)
