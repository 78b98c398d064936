"""One step's questions and answers, for one episode."""

import numpy as np

from reinforcement_learning.control.dispatch.booking import book_in_order, choose_who_books
from reinforcement_learning.control.dispatch.claims import claim, make_offers
from reinforcement_learning.control.dispatch.demand import survey_paths
from reinforcement_learning.control.dispatch.memory import (
    BOOKING_ANSWERS,
    CLAIM,
    LEGAL,
    TO_BOOK,
    TO_BOOK_AGAIN,
    UNASKED,
    DispatchMemory,
)
from reinforcement_learning.kernels.compiler import allocating_jit, inline_jit
from reinforcement_learning.planning.mcp import DELAYED, OFF_PLAN, ON_TIME, track_trains
from reinforcement_learning.planning.plan import Plan
from reinforcement_learning.planning.prioritised_planning import appraise, plan_trains_on_map
from reinforcement_learning.planning.reservations import drop_journey
from reinforcement_learning.planning.retiming import retime
from reinforcement_learning.railway.episode import Episode


@inline_jit
def open_round(episode: Episode, plan: Plan, memory: DispatchMemory) -> None:
    this_round = memory.round[0]
    news = OFF_PLAN if this_round.step < 0 or this_round.asked else track_trains(episode, plan)
    this_round.step, this_round.offers, this_round.booking = episode.clock[0].step, 0, 0
    if news == OFF_PLAN:  # As at the start, or after somebody else has driven.
        _start_afresh(episode, plan, memory)
    elif news == DELAYED:
        retime(episode, plan)
    if news != ON_TIME:
        appraise(episode, plan)
    choose_who_books(episode, plan, memory, news != ON_TIME)
    if this_round.booking:
        survey_paths(episode, plan, memory)
    if news != OFF_PLAN:
        make_offers(episode, plan, memory)
    this_round.asked = this_round.booking + this_round.offers


@inline_jit
def _start_afresh(episode: Episode, plan: Plan, memory: DispatchMemory) -> None:
    for resource in range(len(plan.booking_counts)):
        plan.booking_counts[resource] = 0
    for handle in range(len(episode.trains)):
        drop_journey(plan, handle)
        request = memory.requests[handle]
        request.question, request.times_booked, request.displaced = UNASKED, 0, False
    plan_trains_on_map(episode, plan)


@allocating_jit
def close_round(
    episode: Episode, plan: Plan, memory: DispatchMemory, choices: np.ndarray, gains: np.ndarray
) -> None:
    """Claims come first. An answer that is missing or not legal counts as `in_turn`, or as `keep`."""
    this_round, requests = memory.round[0], memory.requests
    for place in range(this_round.offers):
        if choices[memory.offers[place].train] == CLAIM:
            claim(episode, plan, memory, place, gains)
    handles, places = np.empty(this_round.booking, np.int64), np.empty(this_round.booking)
    answers, count, is_first = np.zeros(len(requests), np.int64), 0, True
    for handle in range(len(requests)):
        question, choice = requests[handle].question, choices[handle]
        is_first &= requests[handle].times_booked == 0
        if question in (TO_BOOK, TO_BOOK_AGAIN):
            answers[handle] = choice if choice >= 0 and LEGAL[question, choice] else 0
            shift = BOOKING_ANSWERS[answers[handle], 0] * episode.clock[0].step_limit
            handles[count], places[count] = handle, episode.trains[handle].earliest_departure + shift
            count += 1
    if count:
        book_in_order(episode, plan, memory, handles[np.argsort(places, kind="mergesort")], answers, gains)
    if count and not is_first:  # Those who waited for a train that has made way need not any more.
        retime(episode, plan)
    for request in requests:
        request.question = UNASKED
    this_round.asked = 0
