"""What the control knows about an episode besides its plan. Observations may read all of it."""

from typing import NamedTuple

import numpy as np

from reinforcement_learning.planning.plan import JOURNEY, VISIT, Plan
from reinforcement_learning.railway.episode import record_type

# An answer is a shift of the train's place in the queue, as a share of the step limit, and a toll.
SHIFTS = {"in_turn": 0.0, "first": -0.5, "early": -0.2, "late": 0.2, "last": 0.5}
TOLLS = {"": 0.0, "_considerate": 12.0, "_yielding": 30.0}
ANSWER_NAMES = tuple(shift + toll for toll in TOLLS for shift in SHIFTS)
ANSWERS = np.array([(shift, toll) for toll in TOLLS.values() for shift in SHIFTS.values()])

REQUEST = record_type(
    asked="?",
    times_asked="i4",  # Before this one.
    asked_at="i4",  # The step of its last answer.
    settled_cost="f8",  # Of its journey after that answer, or less if it has been less since.
    in_demand="?",  # Its wishes are in the plan's demand.
    # Its shortest path by way of its stops, from where it is.
    start="i4",  # The first step in which it could set off.
    steps="i4",
    # What it would meet on that path. Demand is in trains, summed over cells, and without its own.
    opposing="f4",
    opposing_at_once="f4",  # If it used none of its slack.
    opposing_at_last="f4",  # If it used all.
    opposing_peak="f4",
    following="f4",
    faster="f4",
    slower="f4",
    booked="f4",  # The share of its cells that are taken when it could first get there.
)
ROUND = record_type(
    step="i4",  # In which the trains were last followed, or -1 before the first.
    asked="i4",
    # Means over those asked.
    opposing="f4",
    steps="f4",
)


class DispatchMemory(NamedTuple):
    round: np.ndarray  # one record
    requests: np.ndarray
    actions: np.ndarray
    path: np.ndarray
    # One train's journey, while it looks for a better one.
    spare_journey: np.ndarray
    spare_visits: np.ndarray


def new_memory(plan: Plan) -> DispatchMemory:
    trains, longest = plan.visits.shape
    return DispatchMemory(
        round=np.array([(-1, 0, 0, 0)], ROUND),
        requests=np.zeros(trains, REQUEST),
        actions=np.zeros(trains, np.int64),
        path=np.empty(longest, np.int32),
        spare_journey=np.zeros(1, JOURNEY),
        spare_visits=np.empty(longest, VISIT),
    )
