"""Running LNS within a budget, on one core or on several, for as long as that gains something.

On several, each copy of the plan does a few iterations of its own. Then the first copy adopts those of the
others' changes that still fit, and all take it over. The number of copies is fixed, so results do not depend
on the cores.
"""

import time

import numpy as np

from reinforcement_learning.common.processes import core_count
from reinforcement_learning.kernels.compiler import jit
from reinforcement_learning.kernels.threads import Threads
from reinforcement_learning.planning.lns import run_lns, work_done
from reinforcement_learning.planning.neighbourhoods import UNCHANGED, new_neighbourhood
from reinforcement_learning.planning.plan import Plan, copy_journey, empty_plan, repack_bookings
from reinforcement_learning.planning.reservations import (
    booking_at,
    journey_fits,
    release_journey,
    reserve_journey,
)
from reinforcement_learning.railway.episode import NEVER, Episode

TEMPERATURE, REPAIR_TEMPERATURE = 12.0, 4.0  # At the start of annealing.
SLICE_WORK = 6000  # For each copy, between two merges.
TRIAL_SHARE = 0.15  # Of the first plan's work. The rest is spent only if that much has gained something.
LEAST_TRIAL_GAIN = 0.01  # As a share of the excess.
REPAIR_STAGES = 4
LEAST_REPAIR_GAIN = 0.02  # For each further stage, as a share of the delay's cost.
GUESSED_WORK_PER_SECOND = 1e6
_STREAM_DISTANCE = 1_000_000_007  # Between the copies' random numbers.


class AnytimeLNS:
    def __init__(self, episode: Episode, plan: Plan, copies: int) -> None:
        self._episode, self._plan, self._neighbourhood = episode, plan, new_neighbourhood(plan)
        self._copies = Copies(episode, plan, copies) if copies > 1 else None
        self.deadline = np.inf  # It only cuts, so that results repeat.
        self.was_cut = False
        self._work, self._seconds = GUESSED_WORK_PER_SECOND / 100, 1 / 100

    def work_per_second(self) -> float:
        """As measured on this host, in this episode."""
        return self._work / self._seconds

    def cost(self) -> float:
        return float(self._plan.journeys["weight"] @ self._plan.journeys["cost"])

    def excess(self) -> float:
        return self.cost() - float(self._plan.journeys["weight"] @ self._plan.journeys["lower_bound"])

    def anneal(self, iterations: float, work: float) -> None:
        excess = self.excess()
        self.run(TRIAL_SHARE * iterations, TRIAL_SHARE * work, TEMPERATURE / 3)
        if self.excess() < (1 - LEAST_TRIAL_GAIN) * excess:
            self.run((1 - TRIAL_SHARE) * iterations, (1 - TRIAL_SHARE) * work, TEMPERATURE)

    def repair(self, loss: float, work: float) -> None:
        """In stages of half the work. Each after the second must be earned by the one before."""
        for stage in range(REPAIR_STAGES):
            cost = self.cost()
            self.run(np.inf, work / 2, REPAIR_TEMPERATURE)
            if stage > 0 and cost - self.cost() <= LEAST_REPAIR_GAIN * loss:
                return

    def run(self, iterations: float, work: float, temperature: float = 0.0) -> None:
        """Until either is used up. The temperature falls to 0 meanwhile."""
        began, work_before = time.perf_counter(), work_done(self._plan)
        plan, counters = self._plan, self._plan.counters[0]
        last_iteration, last_work = int(counters.iterations) + iterations, work_before + work
        copies = self._copies if self._copies and self._copies.count * SLICE_WORK < work < np.inf else None
        if copies:
            copies.catch_up()
        can_gain = True
        while can_gain and counters.iterations < last_iteration and work_done(plan) < last_work:
            if time.perf_counter() >= self.deadline:
                self.was_cut = True
                break
            iterations_left = last_iteration - int(counters.iterations)
            work_left = last_work - work_done(plan)
            heat = temperature * min(_share(iterations_left, iterations), _share(work_left, work))
            if copies:
                can_gain = copies.run_lns(SLICE_WORK, heat)
            else:
                # A few fixed iterations must not all run at the first temperature.
                batch = min(iterations_left / 8 if work == np.inf else iterations_left, 16)
                limits = int(np.ceil(batch)), int(min(work_left + 1, NEVER))
                can_gain = run_lns(self._episode, plan, self._neighbourhood, *limits, heat)
        self._seconds += time.perf_counter() - began
        self._work += work_done(plan) - work_before


def _share(part: float, whole: float) -> float:
    return 1.0 if whole == np.inf else part / whole


class Copies:
    def __init__(self, episode: Episode, plan: Plan, count: int) -> None:
        self.count = count
        self._episode, self._threads = episode, Threads(count, core_count())
        self._plans = [plan, *(empty_plan(episode) for _ in range(count - 1))]
        self._neighbourhoods = [new_neighbourhood(own) for own in self._plans]
        self._spare = np.zeros_like(plan.journeys), np.zeros(plan.visits.shape, plan.visits.dtype)
        for number, own in enumerate(self._plans[1:], 1):
            own.objective[:], own.search[:], own.counters[:] = plan.objective, plan.search, plan.counters
            own.counters["random"] += number * _STREAM_DISTANCE
        # While the plan is still empty. A warm-up then compiles these kernels, and no timed step has to.
        self.catch_up()
        self.run_lns(0, 0.0)

    def catch_up(self) -> None:
        """With whatever has happened to the plan since the last `run_lns`."""
        self._neighbourhoods[0].changes.fill(UNCHANGED)
        for own in self._plans[1:]:
            own.objective["focus"] = self._plans[0].objective["focus"]
            _copy_plan(self._plans[0], own)

    def run_lns(self, work: int, temperature: float) -> bool:
        """Each copy does this much work. The plan's count of work and iterations includes that of all."""
        episode, (plan, *others), changes = self._episode, self._plans, self._neighbourhoods[0].changes
        for own in others:
            own.counters["expansions"] = own.counters["iterations"] = 0

        def improve_share(share: range) -> list[bool]:
            copies = ((self._plans[number], self._neighbourhoods[number]) for number in share)
            return [run_lns(episode, *copy, NEVER, work, temperature) for copy in copies]

        can_gain = self._threads.map(improve_share)[0][0]
        for own, neighbourhood in zip(others, self._neighbourhoods[1:], strict=True):
            _adopt_changes(episode, own, neighbourhood.changes, plan, changes, *self._spare)
            for count in ("expansions", "iterations"):
                plan.counters[count] += own.counters[count]
        for own, neighbourhood in zip(others, self._neighbourhoods[1:], strict=True):
            _take_over(episode, plan, changes, own, neighbourhood.changes)
        changes.fill(UNCHANGED)
        return can_gain


@jit
def _copy_plan(source: Plan, plan: Plan) -> None:
    for handle in range(len(plan.journeys)):
        copy_journey(source.journeys, source.visits, handle, plan.journeys, plan.visits, handle)
    for resource in range(len(plan.booking_counts)):
        plan.booking_counts[resource] = source.booking_counts[resource]
    repack_bookings(plan, False)
    for resource in range(len(plan.booking_counts)):
        for position in range(plan.booking_counts[resource]):
            plan.bookings[plan.booking_starts[resource] + position] = booking_at(source, resource, position)


@jit
def _adopt_changes(
    episode: Episode,
    source: Plan,
    their_changes: np.ndarray,
    plan: Plan,
    changes: np.ndarray,
    spare_journeys: np.ndarray,
    spare_visits: np.ndarray,
) -> None:
    """The trains that share a change id are adopted all together, or not at all."""
    for change in range(len(their_changes)):
        if their_changes[change] != change:
            continue
        fits = True
        for handle in range(len(their_changes)):
            fits &= their_changes[handle] != change or changes[handle] == UNCHANGED
        if not fits:
            continue
        for handle in range(len(their_changes)):
            if their_changes[handle] == change:
                release_journey(episode, plan, handle)
                copy_journey(plan.journeys, plan.visits, handle, spare_journeys, spare_visits, handle)
                copy_journey(source.journeys, source.visits, handle, plan.journeys, plan.visits, handle)
        for handle in range(len(their_changes)):  # They fit each other, as they did in their copy.
            fits = fits and (their_changes[handle] != change or journey_fits(episode, plan, handle))
        for handle in range(len(their_changes)):
            if their_changes[handle] == change:
                if fits:
                    changes[handle] = change
                else:
                    copy_journey(spare_journeys, spare_visits, handle, plan.journeys, plan.visits, handle)
                reserve_journey(episode, plan, handle)


@jit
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
