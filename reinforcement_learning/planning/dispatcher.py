"""Plans, repairs and drives one episode, within a budget."""

from dataclasses import dataclass

import numpy as np

from reinforcement_learning.planning.construction import appraise, plan_train, plan_trains_on_map
from reinforcement_learning.planning.copies import Copies
from reinforcement_learning.planning.execution import DELAYED, OFF_PLAN, choose_actions, track_trains
from reinforcement_learning.planning.improvement import improve, new_group
from reinforcement_learning.planning.plan import empty_plan
from reinforcement_learning.planning.retiming import retime
from reinforcement_learning.planning.timing import refuse_gradual_speeds
from reinforcement_learning.railway.episode import DONE, NEVER, NOWHERE, Episode

P = dict(
    rate=3e8,
    cap=3e7,
    rep=1.0,
    T=12.0,
    RT=0.0,
    copies=1,
    pw=0.0,
    first=0.7,
    sl=8,
    warm=3,
    keep=0.0,
    patience=1 << 20,
)
ROUNDS_PER_SLICE = 8


@dataclass(frozen=True)
class Budget:
    plan_rounds: int | None = None
    repair_rounds: int | None = None
    plan_seconds: float | None = None
    effort: str = "normal"


class Dispatcher:
    def __init__(self, episode: Episode, budget: Budget) -> None:
        clock = episode.clock[0]
        refuse_gradual_speeds(episode)
        self.episode, self._budget = episode, budget
        self._actions = np.zeros(len(episode.trains), np.int64)
        self._step = -1
        self._rate = episode.disruptions["probability"][~episode.disruptions["at_stops_only"]].sum()
        n = len(episode.trains)
        self._price = P["rate"] / (n * clock.step_limit) * (n / 80) ** P["pw"]
        self._lost = 0.0

    def actions(self) -> np.ndarray:
        step = int(self.episode.clock[0].step)
        if step == self._step:
            return self._actions
        if self._step < 0 or (news := track_trains(self.episode, self.plan)) == OFF_PLAN:
            self._plan_afresh()
            n = len(self._actions)
            share = P["first"] / (1 + 4 * self._rate * self.episode.clock[0].step_limit)
            self._improve(P["warm"] * n, P["cap"] * share / 4, 0.0)
            j = self.plan.journeys
            excess = (j["cost"] - j["floor"]).sum()
            self._improve(NEVER, min(self._price * excess * share, P["cap"] * share), P["T"])
            self.first_work = self.plan.control[0].work
            self.first_cost = j["cost"].sum() / n / self.episode.clock[0].step_limit
        elif news == DELAYED:
            self._repair(step)
        choose_actions(self.episode, self.plan, self._actions)
        self._step = step
        return self._actions

    def _plan_afresh(self) -> None:
        episode, trains = self.episode, self.episode.trains
        self.plan = empty_plan(episode)
        for k, v in P.items():
            if k in self.plan.control.dtype.names:
                self.plan.control[k] = v
        self._group = new_group(self.plan)
        self._copies = Copies(episode, self.plan, P["copies"]) if P["copies"] > 1 else None
        plan_trains_on_map(episode, self.plan)
        for handle in np.argsort(trains["earliest_departure"], kind="stable").tolist():
            if trains[handle].node == NOWHERE and trains[handle].state != DONE:
                plan_train(episode, self.plan, handle, np.inf)
        appraise(episode, self.plan)

    def _repair(self, step: int) -> None:
        appraise(self.episode, self.plan)
        j = self.plan.journeys
        cost_before = j["cost"].sum()
        retime(self.episode, self.plan)
        appraise(self.episode, self.plan)
        loss = max(j["cost"].sum() - cost_before, 0.5)
        self._lost += loss
        arrivals = self.plan.visits["enter"][np.arange(len(j)), j["length"] - 1][j["length"] > 0]
        left = max(min(arrivals.max(initial=0), self.episode.clock[0].step_limit) - step, 0)
        to_come = self._lost / (step + 1) * left * P.get("dw", 0.7)
        room = max(P["cap"] - self.plan.control[0].work, 0) * loss / (loss + to_come + 1e-9)
        self._improve(NEVER, min(self._price * P["rep"] * loss, room, P["cap"] / 10), P["RT"])

    def _improve(self, rounds: int, work: float, temperature: float) -> None:
        control = self.plan.control[0]
        r0, w0 = control.rounds, control.work
        per = lambda: (control.work + 1) // (control.rounds + 1) + 1 if control.rounds else 1
        parallel = self._copies and work > per() * P["sl"] * 4
        if parallel:
            self._copies.catch_up()
        while (used := max((control.rounds - r0) / rounds, (control.work - w0) / max(work, 1e-9))) < 1:
            t = temperature * (1 - used)
            if parallel:
                go = self._copies.improve(per() * P["sl"], t)
            else:
                go = improve(
                    self.episode,
                    self.plan,
                    self._group,
                    min(32, r0 + rounds - control.rounds),
                    int(w0 + work - control.work) + 1,
                    t,
                )
            if not go:
                return
