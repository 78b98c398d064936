"""Spending rounds or work on one plan, for as long as that gains something."""

import time

import numpy as np

from reinforcement_learning.planning.improvement.copies import Copies
from reinforcement_learning.planning.improvement.groups import new_group
from reinforcement_learning.planning.improvement.rounds import improve, work_done
from reinforcement_learning.planning.plan import Plan
from reinforcement_learning.railway.episode import NEVER, Episode

TEMPERATURE, REPAIR_TEMPERATURE = 12.0, 4.0  # At the start of annealing.
SLICE_WORK = 6000  # For each copy, between two merges.
TRIAL_SHARE = 0.15  # Of the first plan's work. The rest is spent only if that much has gained something.
LEAST_TRIAL_GAIN = 0.01  # As a share of the excess.
REPAIR_STAGES = 4
LEAST_REPAIR_GAIN = 0.02  # For each further stage, as a share of the delay's cost.


class Improver:
    def __init__(self, episode: Episode, plan: Plan, copies: int) -> None:
        self._episode, self._plan, self._group = episode, plan, new_group(plan)
        self._copies = Copies(episode, plan, copies) if copies > 1 else None
        self.deadline = np.inf  # It only cuts, so that results repeat.
        self.was_cut = False

    def cost(self) -> float:
        return float(self._plan.journeys["weight"] @ self._plan.journeys["cost"])

    def excess(self) -> float:
        return self.cost() - float(self._plan.journeys["weight"] @ self._plan.journeys["floor"])

    def anneal(self, rounds: float, work: float) -> None:
        excess = self.excess()
        self.run(TRIAL_SHARE * rounds, TRIAL_SHARE * work, TEMPERATURE / 3)
        if self.excess() < (1 - LEAST_TRIAL_GAIN) * excess:
            self.run((1 - TRIAL_SHARE) * rounds, (1 - TRIAL_SHARE) * work, TEMPERATURE)

    def repair(self, loss: float, work: float) -> None:
        """In stages of half the work. Each after the second must be earned by the one before."""
        for stage in range(REPAIR_STAGES):
            cost = self.cost()
            self.run(np.inf, work / 2, REPAIR_TEMPERATURE)
            if stage > 0 and cost - self.cost() <= LEAST_REPAIR_GAIN * loss:
                return

    def run(self, rounds: float, work: float, temperature: float = 0.0) -> None:
        """Until either is used up. The temperature falls to 0 meanwhile."""
        plan, control = self._plan, self._plan.control[0]
        last_round, last_work = int(control.rounds) + rounds, work_done(plan) + work
        copies = self._copies if self._copies and self._copies.count * SLICE_WORK < work < np.inf else None
        if copies:
            copies.catch_up()
        can_gain = True
        while can_gain and control.rounds < last_round and work_done(plan) < last_work:
            if time.perf_counter() >= self.deadline:
                self.was_cut = True
                return
            rounds_left, work_left = last_round - int(control.rounds), last_work - work_done(plan)
            heat = temperature * min(_share(rounds_left, rounds), _share(work_left, work))
            if copies:
                can_gain = copies.improve(SLICE_WORK, heat)
            else:
                # A few fixed rounds must not all run at the first temperature.
                batch = min(rounds_left / 8 if work == np.inf else rounds_left, 16)
                limits = int(np.ceil(batch)), int(min(work_left + 1, NEVER))
                can_gain = improve(self._episode, plan, self._group, *limits, heat)


def _share(part: float, whole: float) -> float:
    return 1.0 if whole == np.inf else part / whole
