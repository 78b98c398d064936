"""The reward that a learner sees, made from Flatland's."""

from dataclasses import dataclass
from typing import NamedTuple

from reinforcement_learning.kernels.compiler import inline_kernel
from reinforcement_learning.railway.episode import DONE, NOWHERE, Episode, Record
from reinforcement_learning.settings import Amount, Settings

HALF_TOLL_TRAINS = 15  # The toll stands for delay to others, so it grows with the trains on the map.


@dataclass(kw_only=True)
class ShapingFlags(Settings):
    penalty_weight: Amount = 1.0
    """Reward shaping: the weight of Flatland's own reward, divided by the step limit."""

    arrival_bonus: Amount = 1.5
    """Paid when a train arrives."""

    deadlock_penalty: Amount = 1.0
    """Charged when a train becomes deadlocked."""

    track_toll: Amount = 4.0
    """Charged for a whole step limit on a crowded map, and less for less time or fewer trains."""

    claim_weight: Amount = 0.03
    """Under dispatch: paid for each step of planned cost that a claim saves, less what the displaced lose."""

    reward_terms: str | None = None
    """Kernels of your own that add to a train's reward at every step, as module:function, with commas."""


class Weights(NamedTuple):
    gamma: float
    penalty_weight: float
    arrival_bonus: float
    deadlock_penalty: float
    track_toll: float


@inline_kernel
def toll_in(episode: Episode, weights: Weights) -> float:
    on_map = 0
    for train in episode.trains:
        on_map += train.node != NOWHERE
    return weights.track_toll * on_map / (on_map + HALF_TOLL_TRAINS)


@inline_kernel
def shaped_reward(
    weights: Weights, train: Record, was_deadlocked: bool, toll: float, step_limit: int
) -> float:
    reward = (weights.penalty_weight * train.reward - toll * (train.node != NOWHERE)) / step_limit
    if train.state == DONE:
        reward += weights.arrival_bonus
    if train.deadlocked and not was_deadlocked:
        reward -= weights.deadlock_penalty
    return reward
