"""A train that is to book a path: its timetable, and what it would meet.

All values lie between -1 and 1.
"""

from typing import Any

import numpy as np

from reinforcement_learning.control.dispatch.control import Dispatch
from reinforcement_learning.control.dispatch.memory import DispatchMemory
from reinforcement_learning.kernels.compiler import inline_kernel, kernel
from reinforcement_learning.observations.base import Observation
from reinforcement_learning.observations.route import squash
from reinforcement_learning.parts import Part, Parts, names_of, numbered
from reinforcement_learning.planning.plan import Plan
from reinforcement_learning.railway.episode import NOWHERE, Episode

BOOKING = numbered(
    "is_first on_map has_path broken pace time start journey longer slack spare_time stops at_stake excess "
    "trains load asked crowding "
    "opposing more_opposed opposing_at_once opposing_at_last opposing_peak following faster slower booked"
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
        control = self.control
        _describe_all(
            control.episodes.typed, control.plans.typed, control.memories.typed, control.stride, slots, values
        )


@kernel
def _describe_all(
    episodes: Any, plans: Any, memories: Any, stride: int, slots: np.ndarray, values: np.ndarray
) -> None:
    """Leaves zeros for a train that is not asked."""
    for row in range(len(slots)):
        lane, handle = divmod(slots[row], stride)
        if memories[lane].requests[handle].asked:
            _describe_train(episodes[lane], plans[lane], memories[lane], handle, values[row])
            _describe_traffic(episodes[lane], memories[lane], handle, values[row])


@inline_kernel
def _describe_train(
    episode: Episode, plan: Plan, memory: DispatchMemory, handle: int, features: np.ndarray
) -> None:
    train, request, journey = episode.trains[handle], memory.requests[handle], plan.journeys[handle]
    clock = episode.clock[0]
    limit, arrival = clock.step_limit, request.start + request.steps
    features[BOOKING.is_first] = request.times_asked == 0
    features[BOOKING.on_map], features[BOOKING.has_path] = train.node != NOWHERE, journey.length > 0
    features[BOOKING.broken] = squash(train.malfunction, 20)
    features[BOOKING.pace] = squash(clock.cell_length / train.max_speed - 1, 2)
    features[BOOKING.time] = clock.step / limit
    features[BOOKING.start] = min((request.start - clock.step) / limit, 1)
    features[BOOKING.journey] = min(request.steps / limit, 1)
    features[BOOKING.longer] = squash(request.steps - memory.round[0].steps, memory.round[0].steps + 1)
    features[BOOKING.slack] = squash(train.latest_arrival - arrival, 0.15 * limit)
    features[BOOKING.spare_time] = squash(limit - arrival, 0.4 * limit)
    features[BOOKING.stops] = squash(train.end_stop - train.first_stop, 3)
    features[BOOKING.at_stake] = squash(journey.cost, 0.3 * limit)
    features[BOOKING.excess] = squash(journey.cost - journey.floor, 30)


@inline_kernel
def _describe_traffic(episode: Episode, memory: DispatchMemory, handle: int, features: np.ndarray) -> None:
    request, this_round, trains = memory.requests[handle], memory.round[0], len(episode.trains)
    features[BOOKING.trains], features[BOOKING.load] = (
        squash(trains, 60),
        squash(trains / len(episode.resources), 0.15),
    )
    features[BOOKING.asked] = squash(this_round.asked, 20)
    features[BOOKING.crowding] = squash(this_round.opposing, 1.5)
    features[BOOKING.opposing] = squash(request.opposing, 1.5)
    features[BOOKING.more_opposed] = squash(request.opposing - this_round.opposing, this_round.opposing + 0.1)
    features[BOOKING.opposing_at_once] = squash(request.opposing_at_once, 1.5)
    features[BOOKING.opposing_at_last] = squash(request.opposing_at_last, 1.5)
    features[BOOKING.opposing_peak] = squash(request.opposing_peak, 0.06)
    features[BOOKING.following] = squash(request.following, 1.5)
    features[BOOKING.faster], features[BOOKING.slower] = (
        squash(request.faster, 1.5),
        squash(request.slower, 1.5),
    )
    features[BOOKING.booked] = request.booked
