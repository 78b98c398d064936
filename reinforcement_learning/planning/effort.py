"""How much the planner thinks. Budgets count work and not time, so that results repeat.

A unit of work is one state that a search expands. A core does two to five million a second.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

EffortName = Literal["quick", "normal", "contest"]


class TimeLimits(NamedTuple):
    """In seconds. Only a submission has any."""

    seconds_left: Callable[[], float] = lambda: math.inf  # For thinking in this episode.
    first_step: float = math.inf
    step: float = math.inf


class Effort(NamedTuple):
    price: float  # The work that a whole point of score is worth, with 80 trains.
    work_per_train: float  # An episode's budget, for at least FEWEST_TRAINS,
    most_work: float  # and up to this.
    patience: int  # The first plan gets at most so many iterations for each train that could do better.
    copies: int  # Of the plan, each of which can have a core.


FEWEST_TRAINS = 100
EFFORTS = {
    "quick": Effort(price=2e7, work_per_train=2e4, most_work=1e7, patience=60, copies=1),
    "normal": Effort(price=5e8, work_per_train=4e5, most_work=8e7, patience=1500, copies=1),
    "contest": Effort(price=5e9, work_per_train=2e6, most_work=1e9, patience=10_000, copies=4),
}
# A repair may earn as much again. That keeps a step within the Redis evaluator's 10 s.
MOST_REPAIR_WORK = 4e6
# Without breakdowns. Each one that a train can expect makes the first plan worth less.
FIRST_PLAN_SHARE = 0.7
LEAST_LOSS = 0.5


@dataclass(frozen=True)
class Budget:
    """What the flags ask for. A number of iterations takes the place of the effort's work."""

    plan_rounds: int | None = None
    repair_rounds: int | None = None
    plan_seconds: float | None = None
    effort: EffortName = "normal"


def _work_of(effort: Effort, trains: int) -> float:
    return min(effort.work_per_train * max(trains, FEWEST_TRAINS), effort.most_work)


class Allowance:
    """Shares out one episode's work, by what is at stake."""

    def __init__(self, effort: Effort, trains: int, step_limit: int, breakdown_rate: float) -> None:
        self._work = self._full_work = _work_of(effort, trains)
        self._least_work = min(_work_of(EFFORTS["quick"], trains), self._work)
        # An iteration mends the same cost among many trains as among few, and that is less of the score.
        self._price = self._full_price = effort.price / (trains * step_limit) * (trains / 80) ** 0.5
        self._first_share = FIRST_PLAN_SHARE / (1 + 4 * breakdown_rate * step_limit)
        self._lost = 0.0

    def limit(self, work: float) -> None:
        """To what there is time for, but no less than `quick`. It then buys only the cheaper gains."""
        self._work = min(max(work, self._least_work), self._full_work)
        self._price = self._full_price * (self._work / self._full_work)

    def for_first_plan(self, excess: float) -> float:
        """`excess` is what the trains cost each other."""
        return min(self._price * excess, self._work) * self._first_share

    def for_repair(self, loss: float, used: int, step: int, last_arrival: int) -> float:
        """It leaves work for later delays, which are taken to cost half as much a step as those so far."""
        loss = max(loss, LEAST_LOSS)
        self._lost += loss
        to_come = 0.5 * self._lost / (step + 1) * max(last_arrival - step, 0)
        return min(self._price * loss, max(self._work - used, 0) * loss / (loss + to_come), MOST_REPAIR_WORK)
