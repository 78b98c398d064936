"""Plans one episode by prioritised planning, improves it by LNS, drives it by MCP, and repairs it."""

import time

import numpy as np

from reinforcement_learning.errors import logger
from reinforcement_learning.planning.anytime_lns import TEMPERATURE, AnytimeLNS
from reinforcement_learning.planning.effort import (
    EFFORTS,
    MOST_REPAIR_WORK,
    Allowance,
    Budget,
    TimeLimits,
)
from reinforcement_learning.planning.lns import work_done
from reinforcement_learning.planning.mcp import DELAYED, OFF_PLAN, choose_actions, track_trains
from reinforcement_learning.planning.plan import NO_STOP, empty_plan
from reinforcement_learning.planning.prioritised_planning import appraise, plan_train, plan_trains_on_map
from reinforcement_learning.planning.retiming import retime
from reinforcement_learning.planning.timing import refuse_gradual_speeds
from reinforcement_learning.railway.calls import Journey, Visit
from reinforcement_learning.railway.episode import DONE, NOWHERE, Episode

DESCENT_ITERATIONS = 3  # For each train. They mend what is easy, before the budget goes by what is left.


class EpisodePlanner:
    def __init__(self, episode: Episode, budget: Budget, limits: TimeLimits | None = None) -> None:
        refuse_gradual_speeds(episode)
        self.episode, self._budget, self._effort = episode, budget, EFFORTS[budget.effort]
        self._actions = np.zeros(len(episode.trains), np.int64)
        self._has_plan = self._has_told_of_cut = False
        self._limits = limits or TimeLimits()
        self._step_limit, breakdowns = int(episode.clock[0].step_limit), ~episode.disruptions["at_stops_only"]
        self._breakdown_rate = float(episode.disruptions["probability"][breakdowns].sum())
        self._allowance = Allowance(self._effort, len(self._actions), self._step_limit, self._breakdown_rate)

    def actions(self) -> np.ndarray:
        """For the episode's coming step."""
        step = int(self.episode.clock[0].step)
        began, plan_seconds, limits = time.perf_counter(), self._budget.plan_seconds, self._limits
        if not self._has_plan or (news := track_trains(self.episode, self.plan)) == OFF_PLAN:
            self._plan_afresh()
            # In an episode that is under way, only the limits for one step are safe.
            seconds, most_work = (limits.step, MOST_REPAIR_WORK) if step > 0 else (limits.first_step, np.inf)
            self._lns.deadline = began + (seconds if plan_seconds is None else plan_seconds)
            self._improve_first_plan(most_work)
        elif news == DELAYED:
            self._lns.deadline = began + limits.step
            self._repair(step)
        if self._lns.was_cut and not self._has_told_of_cut:
            logger.warning(
                f"A time limit has cut the planner short in step {step}, so this result may not repeat."
            )
            self._has_told_of_cut = True
        choose_actions(self.episode, self.plan, self._actions)
        self._has_plan = True
        return self._actions

    def journeys(self) -> list[Journey]:
        """What is left of each train's, as the latest `actions` have planned it."""
        journeys = []
        for handle, train in enumerate(self.episode.trains):
            journey = self.plan.journeys[handle]
            planned = self.plan.visits[handle, journey.cursor : journey.length]
            nodes, times = planned["node"].tolist(), planned["enter"].tolist()
            halts = (planned["stop"] != NO_STOP).tolist()
            arrivals = times if train.node == NOWHERE else [None, *times[1:]]
            visits = list(map(Visit, nodes, arrivals, [*times[1:], None], halts))
            arrives = bool(visits) and not journey.parked
            journeys.append(Journey(visits, arrives and train.node == NOWHERE, arrives))
        return journeys

    def _plan_afresh(self) -> None:
        episode, trains = self.episode, self.episode.trains
        self.plan = empty_plan(episode)
        if episode.clock[0].step == 0:
            # It has nothing to do yet, but compiling it later would use up the first repair's time.
            retime(episode, self.plan)
        self._allow_for_breakdowns()
        has_fixed_iterations = None not in (self._budget.plan_rounds, self._budget.repair_rounds)
        self._lns = AnytimeLNS(episode, self.plan, 1 if has_fixed_iterations else self._effort.copies)
        plan_trains_on_map(episode, self.plan)
        for handle in np.argsort(trains["earliest_departure"], kind="stable").tolist():
            if trains[handle].node == NOWHERE and trains[handle].state != DONE:
                plan_train(episode, self.plan, handle, np.inf)
        appraise(episode, self.plan)

    def _allow_for_breakdowns(self) -> None:
        """The more a train can expect, the more time it keeps in hand."""
        objective, risk = self.plan.objective[0], min(self._breakdown_rate * self._step_limit, 1.0)
        objective.non_arrival_cost = 40
        if self.episode.reward_parameters[0].collision == 0:
            objective.margin, objective.margin_cost = 40 + round(30 * risk), 0.2 + 0.05 * risk
            self.plan.search["early_waits"] *= 1 - risk

    def _improve_first_plan(self, most_work: float) -> None:
        lns, journeys = self._lns, self.plan.journeys
        if self._budget.plan_rounds is not None:
            lns.run(self._budget.plan_rounds, np.inf, TEMPERATURE)
        else:
            self._fit_work_to_time()
            descent_work = min(most_work, self._allowance.for_first_plan(np.inf)) / 4
            lns.run(DESCENT_ITERATIONS * len(journeys), descent_work)
            self._fit_work_to_time()
            most_work = min(most_work, self._allowance.for_first_plan(np.inf))
            hindered = np.minimum((journeys["cost"] - journeys["lower_bound"]) / 5, 1).sum()
            work = min(self._allowance.for_first_plan(lns.excess()), 0.75 * most_work)
            lns.anneal(self._effort.patience * hindered, work)
        # From now on, the near future counts most. Further breakdowns will undo the rest.
        self.plan.objective["focus"] = 0.05 * min(self._breakdown_rate * len(journeys), 1) ** 0.5

    def _fit_work_to_time(self) -> None:
        self._allowance.limit(
            work_done(self.plan) + self._limits.seconds_left() * self._lns.work_per_second()
        )

    def _repair(self, step: int) -> None:
        journeys = self.plan.journeys
        appraise(self.episode, self.plan)
        cost_before = journeys["cost"].sum()
        retime(self.episode, self.plan)
        appraise(self.episode, self.plan)
        if self._budget.repair_rounds is not None:
            self._lns.run(self._budget.repair_rounds, np.inf)
            return
        self._fit_work_to_time()
        loss, planned = float(journeys["cost"].sum() - cost_before), np.flatnonzero(journeys["length"])
        arrivals = self.plan.visits["enter"][planned, journeys["length"][planned] - 1]
        last_arrival = min(int(arrivals.max(initial=0)), self._step_limit)
        self._lns.repair(loss, self._allowance.for_repair(loss, work_done(self.plan), step, last_arrival))
