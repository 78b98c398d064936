"""A train that is to book or claim a path: its timetable, and whom it would meet or displace.

All values lie between -1 and 1.
"""

from typing import Any

import numpy as np

from reinforcement_learning.control.dispatch.control import Dispatch
from reinforcement_learning.control.dispatch.memory import DELAYS, TO_BOOK, TO_CLAIM, UNASKED, DispatchMemory
from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.observations.base import Observation
from reinforcement_learning.observations.parts import Part, Parts, names_of, numbered
from reinforcement_learning.observations.route import squash
from reinforcement_learning.planning.plan import Plan
from reinforcement_learning.railway.episode import NOWHERE, Episode, Record

BOOKING = numbered(
    "is_first on_map has_path broken pace time start journey longer slack spare_time stops at_stake excess "
    "trains load asked crowding "
    "opposing more_opposed opposing_at_once opposing_at_last opposing_peak following faster slower booked "
    "has_offer gain large_gain displaced net_soon net_later net_much_later net_cancelled "
    "their_delay_cost their_excess their_pace their_journey their_notice "
    "their_wait net_after_wait their_traffic"
)


class DispatchObservation(Observation):
    name = "dispatch"
    size = len(BOOKING)
    default_control, needs_default_control = "dispatch", True
    departure_feature = BOOKING.is_first
    control: Dispatch

    def parts(self) -> Parts:
        return {"own": Part(names_of(BOOKING))}

    def describe(self, slots: np.ndarray, values: np.ndarray) -> None:
        _describe_all(*self.control.for_kernels(), slots, values)


@jit
def _describe_all(
    episodes: Any, plans: Any, memories: Any, max_trains: int, slots: np.ndarray, values: np.ndarray
) -> None:
    """Leaves zeros for a train that is not asked."""
    for row in range(len(slots)):
        env_index, handle = divmod(slots[row], max_trains)
        episode, memory = episodes[env_index], memories[env_index]
        question = memory.requests[handle].question
        if question == UNASKED:
            continue
        _describe_train(episode, plans[env_index], memory, handle, values[row])
        if question == TO_CLAIM:
            _describe_offer(episode, memory.offers[memory.requests[handle].offer], values[row])
        else:
            _describe_path(episode, memory, handle, values[row])


@inline_jit
def _describe_train(
    episode: Episode, plan: Plan, memory: DispatchMemory, handle: int, features: np.ndarray
) -> None:
    train, request, journey = episode.trains[handle], memory.requests[handle], plan.journeys[handle]
    clock = episode.clock[0]
    limit, trains = clock.step_limit, len(episode.trains)
    features[BOOKING.is_first] = request.question == TO_BOOK
    features[BOOKING.on_map], features[BOOKING.has_path] = train.node != NOWHERE, journey.length > 0
    features[BOOKING.broken] = squash(train.malfunction, 20)
    features[BOOKING.pace] = squash(clock.cell_length / train.max_speed - 1, 2)
    features[BOOKING.time] = clock.step / limit
    features[BOOKING.stops] = squash(train.end_stop - train.first_stop, 3)
    features[BOOKING.at_stake] = squash(journey.cost, 0.3 * limit)
    features[BOOKING.excess] = squash(journey.cost - journey.lower_bound, 30)
    features[BOOKING.trains] = squash(trains, 60)
    features[BOOKING.load] = squash(trains / len(episode.resources), 0.15)


@inline_jit
def _describe_offer(episode: Episode, offer: Record, features: np.ndarray) -> None:
    limit, count = episode.clock[0].step_limit, max(offer.count, 1)
    features[BOOKING.has_offer], features[BOOKING.displaced] = 1, squash(offer.count, 2)
    features[BOOKING.gain], features[BOOKING.large_gain] = squash(offer.gain, 8), squash(offer.gain, 80)
    for index in range(len(DELAYS)):
        features[BOOKING.net_soon + index] = squash(offer.gain - offer.delay_costs[index], 20)
    features[BOOKING.net_cancelled] = squash(offer.gain - offer.cancel_cost, 80)
    features[BOOKING.their_delay_cost] = squash(offer.delay_costs[1], 20)
    features[BOOKING.their_wait] = squash(offer.wait / count, 30)
    features[BOOKING.net_after_wait] = squash(offer.gain - offer.wait_cost, 20)
    features[BOOKING.their_traffic] = squash(offer.traffic / count, 10)
    features[BOOKING.their_excess] = squash(offer.excess / count, 30)
    features[BOOKING.their_pace] = squash(offer.pace / count, 2)
    features[BOOKING.their_journey] = squash(offer.steps / count, 0.3 * limit)
    features[BOOKING.their_notice] = squash(offer.notice / count, 0.2 * limit)


@inline_jit
def _describe_path(episode: Episode, memory: DispatchMemory, handle: int, features: np.ndarray) -> None:
    train, request, this_round = episode.trains[handle], memory.requests[handle], memory.round[0]
    clock = episode.clock[0]
    limit, arrival = clock.step_limit, request.start + request.steps
    features[BOOKING.start] = min((request.start - clock.step) / limit, 1)
    features[BOOKING.journey] = min(request.steps / limit, 1)
    features[BOOKING.longer] = squash(request.steps - this_round.steps, this_round.steps + 1)
    features[BOOKING.slack] = squash(train.latest_arrival - arrival, 0.15 * limit)
    features[BOOKING.spare_time] = squash(limit - arrival, 0.4 * limit)
    features[BOOKING.asked] = squash(this_round.booking, 20)
    features[BOOKING.crowding] = squash(this_round.opposing, 1.5)
    features[BOOKING.opposing] = squash(request.opposing, 1.5)
    features[BOOKING.more_opposed] = squash(request.opposing - this_round.opposing, this_round.opposing + 0.1)
    features[BOOKING.opposing_at_once] = squash(request.opposing_at_once, 1.5)
    features[BOOKING.opposing_at_last] = squash(request.opposing_at_last, 1.5)
    features[BOOKING.opposing_peak] = squash(request.opposing_peak, 0.06)
    features[BOOKING.following] = squash(request.following, 1.5)
    features[BOOKING.faster] = squash(request.faster, 1.5)
    features[BOOKING.slower] = squash(request.slower, 1.5)
    features[BOOKING.booked] = request.booked
