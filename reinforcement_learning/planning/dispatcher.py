"""Plans, repairs and drives one episode, within a budget."""

import math
import time
from dataclasses import dataclass

import numpy as np

from reinforcement_learning.planning.construction import appraise, plan_train, plan_trains_on_map
from reinforcement_learning.planning.execution import DELAYED, OFF_PLAN, choose_actions, track_trains
from reinforcement_learning.planning.improvement import improve, new_group
from reinforcement_learning.planning.plan import empty_plan
from reinforcement_learning.planning.retiming import retime
from reinforcement_learning.planning.timing import refuse_gradual_speeds
from reinforcement_learning.railway.episode import DONE, NOWHERE, Episode

TEMPERATURE = 12.0  # At the start of the first plan's improvement. Repairs accept nothing worse.
ROUNDS_PER_TRAIN = 500
REPAIR_ROUNDS = 500
# Rounds take longer on large maps, so the default budgets also count the labels that searches expand.
PLAN_EXPANSIONS = 40_000_000
REPAIR_EXPANSIONS = 1_000_000
EPISODE_REPAIR_EXPANSIONS = 100_000_000  # Shared among the breakdowns that the episode's rate lets us expect.
# A delay that costs this much gets the whole repair budget, and a smaller one its share.
SERIOUS_DELAY = 40.0
# Caps by the clock, well inside the competitions' limits. Only a slow machine meets them.
PLAN_SECONDS = 300.0
REPAIR_SECONDS = 1.0
EPISODE_SECONDS = 1000.0


@dataclass(frozen=True)
class Budget:
    plan_rounds: int | None = None
    repair_rounds: int | None = None
    plan_seconds: float | None = None


class Dispatcher:
    def __init__(self, episode: Episode, budget: Budget) -> None:
        clock = episode.clock[0]
        refuse_gradual_speeds(episode)
        self.episode, self._budget = episode, budget
        self._actions = np.zeros(len(episode.trains), np.int64)
        self._step = -1
        rate = episode.disruptions["probability"][~episode.disruptions["at_stops_only"]].sum()
        breakdowns = rate * len(episode.trains) * clock.step_limit
        self._repair_expansions = min(REPAIR_EXPANSIONS, EPISODE_REPAIR_EXPANSIONS / (1 + breakdowns))
        self._seconds_left = EPISODE_SECONDS

    def actions(self) -> np.ndarray:
        """For the episode's coming step."""
        step = int(self.episode.clock[0].step)
        if step == self._step:
            return self._actions
        began, budget = time.perf_counter(), self._budget
        if self._step < 0 or (news := track_trains(self.episode, self.plan)) == OFF_PLAN:
            self._plan_afresh()
            # In an episode that is under way, only the limit for one step is safe.
            seconds = REPAIR_SECONDS if step > 0 else PLAN_SECONDS
            deadline = began + (seconds if budget.plan_seconds is None else budget.plan_seconds)
            if budget.plan_rounds is None:
                expansions = REPAIR_EXPANSIONS if step > 0 else PLAN_EXPANSIONS
                self._improve(ROUNDS_PER_TRAIN * len(self._actions), expansions, deadline, TEMPERATURE)
            else:
                self._improve(budget.plan_rounds, np.inf, deadline, TEMPERATURE)
        elif news == DELAYED:
            self._repair(began + min(REPAIR_SECONDS, self._seconds_left))
        choose_actions(self.episode, self.plan, self._actions)
        self._step = step
        self._seconds_left -= time.perf_counter() - began
        return self._actions

    def _plan_afresh(self) -> None:
        episode, trains = self.episode, self.episode.trains
        self.plan = empty_plan(episode)
        self._group = new_group(self.plan)
        plan_trains_on_map(episode, self.plan)
        for handle in np.argsort(trains["earliest_departure"], kind="stable").tolist():
            if trains[handle].node == NOWHERE and trains[handle].state != DONE:
                plan_train(episode, self.plan, handle, np.inf)
        appraise(episode, self.plan)

    def _repair(self, deadline: float) -> None:
        appraise(self.episode, self.plan)
        cost_before = self.plan.journeys["cost"].sum()
        retime(self.episode, self.plan)
        appraise(self.episode, self.plan)
        if self._budget.repair_rounds is None:
            share = np.clip((self.plan.journeys["cost"].sum() - cost_before) / SERIOUS_DELAY, 0.02, 1)
            self._improve(share * REPAIR_ROUNDS, share * self._repair_expansions, deadline, 0.0)
        else:
            self._improve(self._budget.repair_rounds, np.inf, deadline, 0.0)

    def _improve(self, rounds: float, expansions: float, deadline: float, temperature: float) -> None:
        """The temperature falls to 0 as the budget is used. The clock only cuts, so that results repeat."""
        control = self.plan.control[0]
        rounds_per_check = 5 if len(self._actions) < 100 else 1  # With many trains, one round can take long.
        done, expansions_before = 0, control.expansions
        while done < rounds and time.perf_counter() < deadline:
            used = max(done / rounds, (control.expansions - expansions_before) / expansions)
            batch = min(rounds_per_check, math.ceil(rounds - done))
            if used >= 1 or not improve(
                self.episode, self.plan, self._group, batch, temperature * (1 - used)
            ):
                return
            done += batch
