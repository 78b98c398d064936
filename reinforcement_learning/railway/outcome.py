"""What an episode came to."""

from typing import NamedTuple

import numpy as np

from reinforcement_learning.kernels.compiler import kernel
from reinforcement_learning.railway.episode import DONE, PENALTY_NAMES, Episode


class Outcome(NamedTuple):
    score: float  # As the trajectory runner has it: no train costs more than the step limit.
    arrived: float
    deadlocked: float
    steps: int
    trains: int
    penalties: np.ndarray  # By kind, as shares of the score, before that cap.


def outcome_of(episode: Episode) -> Outcome:
    lost = np.zeros(len(PENALTY_NAMES))
    return Outcome(*_sum_up(episode.clock, episode.trains, episode.penalties, lost), penalties=lost)


@kernel
def _sum_up(
    clock: np.ndarray, trains: np.ndarray, penalties: np.ndarray, lost: np.ndarray
) -> tuple[float, float, float, int, int]:
    """Compiled, because a small episode takes less time to play than numpy would take here."""
    step_limit, count = clock[0].step_limit, len(trains)
    paid, arrived, deadlocked = 0.0, 0, 0
    for handle in range(count):
        paid += max(penalties[handle].sum(), -step_limit)
        arrived += trains[handle].state == DONE
        deadlocked += trains[handle].deadlocked
        for kind in range(len(lost)):
            lost[kind] -= penalties[handle, kind] / (step_limit * count)
    return 1 + paid / (step_limit * count), arrived / count, deadlocked / count, int(clock[0].step), count
