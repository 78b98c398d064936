"""Improving one plan on several cores.

Each copy of the plan does a few rounds of its own. Then the first copy adopts those of the others' changes
that still fit, and all take it over. The number of copies is fixed, so results do not depend on the cores.
"""

import numpy as np

from reinforcement_learning.kernels.compiler import kernel
from reinforcement_learning.kernels.threads import Threads
from reinforcement_learning.parallel import core_count
from reinforcement_learning.planning.improvement.groups import UNCHANGED, new_group
from reinforcement_learning.planning.improvement.rounds import improve
from reinforcement_learning.planning.plan import Plan, copy_journey, empty_plan, repack_bookings
from reinforcement_learning.planning.reservations import (
    booking_at,
    journey_fits,
    release_journey,
    reserve_journey,
)
from reinforcement_learning.railway.episode import NEVER, Episode

_STREAM_DISTANCE = 1_000_000_007  # Between the copies' random numbers.


class Copies:
    def __init__(self, episode: Episode, plan: Plan, count: int) -> None:
        self.count = count
        self._episode, self._threads = episode, Threads(count, core_count())
        self._plans = [plan, *(empty_plan(episode) for _ in range(count - 1))]
        self._groups = [new_group(own) for own in self._plans]
        self._spare = np.zeros_like(plan.journeys), np.zeros(plan.visits.shape, plan.visits.dtype)
        for number, own in enumerate(self._plans[1:], 1):
            own.control[:] = plan.control
            own.control["random"] += number * _STREAM_DISTANCE
        # While the plan is still empty. A warm-up then compiles these kernels, and no timed step has to.
        self.catch_up()
        self.improve(0, 0.0)

    def catch_up(self) -> None:
        """With whatever has happened to the plan since the last `improve`."""
        self._groups[0].changes.fill(UNCHANGED)
        for own in self._plans[1:]:
            own.control["focus"] = self._plans[0].control["focus"]
            _copy_plan(self._plans[0], own)

    def improve(self, work: int, temperature: float) -> bool:
        """Each copy does this much work. The plan's count of work and rounds includes that of all."""
        episode, (plan, *others), changes = self._episode, self._plans, self._groups[0].changes
        for own in others:
            own.control["expansions"] = own.control["rounds"] = 0

        def improve_share(share: range) -> list[bool]:
            return [
                improve(episode, self._plans[n], self._groups[n], NEVER, work, temperature) for n in share
            ]

        can_gain = self._threads.map(improve_share)[0][0]
        for own, group in zip(others, self._groups[1:], strict=True):
            _adopt_changes(episode, own, group.changes, plan, changes, *self._spare)
            for count in ("expansions", "rounds"):
                plan.control[count] += own.control[count]
        for own, group in zip(others, self._groups[1:], strict=True):
            _take_over(episode, plan, changes, own, group.changes)
        changes.fill(UNCHANGED)
        return can_gain


@kernel
def _copy_plan(source: Plan, plan: Plan) -> None:
    for handle in range(len(plan.journeys)):
        copy_journey(source.journeys, source.visits, handle, plan.journeys, plan.visits, handle)
    for resource in range(len(plan.booking_counts)):
        plan.booking_counts[resource] = source.booking_counts[resource]
    repack_bookings(plan, False)
    for resource in range(len(plan.booking_counts)):
        for position in range(plan.booking_counts[resource]):
            plan.bookings[plan.booking_starts[resource] + position] = booking_at(source, resource, position)


@kernel
def _adopt_changes(
    episode: Episode,
    source: Plan,
    labels: np.ndarray,
    plan: Plan,
    changes: np.ndarray,
    spare_journeys: np.ndarray,
    spare_visits: np.ndarray,
) -> None:
    """The trains that share a label are adopted all together, or not at all."""
    for label in range(len(labels)):
        if labels[label] != label:
            continue
        fits = True
        for handle in range(len(labels)):
            fits &= labels[handle] != label or changes[handle] == UNCHANGED
        if not fits:
            continue
        for handle in range(len(labels)):
            if labels[handle] == label:
                release_journey(episode, plan, handle)
                copy_journey(plan.journeys, plan.visits, handle, spare_journeys, spare_visits, handle)
                copy_journey(source.journeys, source.visits, handle, plan.journeys, plan.visits, handle)
        for handle in range(len(labels)):  # They fit each other, as they did in their copy.
            fits = fits and (labels[handle] != label or journey_fits(episode, plan, handle))
        for handle in range(len(labels)):
            if labels[handle] == label:
                if fits:
                    changes[handle] = label
                else:
                    copy_journey(spare_journeys, spare_visits, handle, plan.journeys, plan.visits, handle)
                reserve_journey(episode, plan, handle)


@kernel
def _take_over(
    episode: Episode, source: Plan, changes: np.ndarray, plan: Plan, own_changes: np.ndarray
) -> None:
    for handle in range(len(changes)):
        plan.journeys[handle].tries = source.journeys[handle].tries
        if changes[handle] != UNCHANGED or own_changes[handle] != UNCHANGED:
            release_journey(episode, plan, handle)
            copy_journey(source.journeys, source.visits, handle, plan.journeys, plan.visits, handle)
            reserve_journey(episode, plan, handle)
        own_changes[handle] = UNCHANGED
