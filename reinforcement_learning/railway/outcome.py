"""What an episode came to."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from reinforcement_learning.kernels.compiler import jit
from reinforcement_learning.kernels.references import CompiledList
from reinforcement_learning.railway.episode import DONE, NEVER, PENALTY_NAMES, Episode
from reinforcement_learning.railway.fates import FATE_NAMES, STAYED, find_fates, punctuality
from reinforcement_learning.railway.rewards import has_halted_at
from reinforcement_learning.railway.waits import MASK_NAMES, MASKED


class Outcome(NamedTuple):
    score: float | None  # As the trajectory runner has it. None without deadlines, or by some reward classes.
    arrived: float
    deadlocked: float
    punctuality: float
    steps: int
    trains: int
    penalties: np.ndarray  # By kind, as shares of the score, before that cap.
    fates: np.ndarray  # By train, as places in FATE_NAMES.
    episode: int  # Its env index.
    test: str
    stops_served: float | None  # None without stops.
    masks: np.ndarray  # By train: the place in MASK_NAMES of the one that kept it at home longest.
    arrivals: np.ndarray  # By train: its step, or NEVER.


def outcome_of(episodes: CompiledList[Episode], env_index: int, waits: np.ndarray, test: str) -> Outcome:
    lost, fates = np.zeros(len(PENALTY_NAMES)), np.zeros(len(waits), np.int8)
    *means, served = _sum_up(episodes.typed, env_index, waits, lost, fates)
    stops, trains = len(episodes.items[env_index].stops), episodes.items[env_index].trains
    return Outcome._make(
        (
            *means,
            lost,
            fates,
            env_index,
            test,
            served / stops if stops else None,
            waits["steps_masked"].argmax(axis=1),
            np.where(trains["state"] == DONE, trains["arrival_step"], NEVER),
        )
    )


def fate_shares(outcome: Outcome) -> dict[str, float]:
    """Of the trains that did not arrive, as shares of all trains."""
    shares = np.bincount(outcome.fates, minlength=len(FATE_NAMES)) / outcome.trains
    return dict(zip(FATE_NAMES[1:], shares[1:].tolist(), strict=True))


def mask_shares(outcome: Outcome) -> dict[str, float]:
    """Of the trains that a mask kept at home, as shares of all trains."""
    masks = outcome.masks[outcome.fates == STAYED + MASKED].tolist()
    return {MASK_NAMES[mask]: count / outcome.trains for mask, count in Counter(masks).items()}


@jit
def _sum_up(
    episodes: Any, env_index: int, waits: np.ndarray, lost: np.ndarray, fates: np.ndarray
) -> tuple[float, float, float, float, int, int, int]:
    """Compiled, because a small episode takes less time to play than numpy would take here."""
    episode = episodes[env_index]
    trains, penalties, clock = episode.trains, episode.penalties, episode.clock[0]
    count, paid, arrived, deadlocked = len(trains), 0.0, 0, 0
    for handle in range(count):
        total = 0.0
        for kind in range(len(lost)):
            total += penalties[handle, kind]
            lost[kind] -= penalties[handle, kind] / (clock.step_limit * count)
        paid += max(total, -clock.step_limit)  # No train costs more than that.
        arrived += trains[handle].state == DONE
        deadlocked += trains[handle].deadlocked
    served = 0
    for stop in episode.stops:
        served += has_halted_at(episode, stop)
    find_fates(episode, waits, fates)
    score = 1 + paid / (clock.step_limit * count)
    return score, arrived / count, deadlocked / count, punctuality(episode), int(clock.step), count, served
