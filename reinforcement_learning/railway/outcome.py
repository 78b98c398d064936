"""What an episode came to."""

from typing import NamedTuple

import numpy as np

from reinforcement_learning.railway.episode import DONE, Episode


class Outcome(NamedTuple):
    score: float  # As the trajectory runner has it: no train costs more than the step limit.
    arrived: float
    deadlocked: float
    steps: int
    trains: int
    penalties: np.ndarray  # By kind, as shares of the score, before that cap.


def outcome_of(episode: Episode) -> Outcome:
    clock, trains = episode.clock[0], episode.trains
    step_limit, count = int(clock.step_limit), len(trains)
    paid = np.maximum(episode.penalties.sum(axis=1), -step_limit)
    return Outcome(
        score=1 + float(paid.sum()) / (step_limit * count),
        arrived=np.count_nonzero(trains["state"] == DONE) / count,
        deadlocked=np.count_nonzero(trains["deadlocked"]) / count,
        steps=int(clock.step),
        trains=count,
        penalties=episode.penalties.sum(axis=0) / -(step_limit * count),
    )
