"""Tolls: what a train pays in its search for track that trains without a path are likely to want."""

from reinforcement_learning.kernels.compiler import inline_kernel
from reinforcement_learning.planning.plan import DEMAND_UNIT, TIME_BINS, Plan
from reinforcement_learning.railway.episode import Episode, Record

USUAL_PACE = 2.0  # Steps for a cell, of an oncoming train.


@inline_kernel
def bin_steps(clock: Record) -> int:
    return clock.step_limit // TIME_BINS + 1


@inline_kernel
def time_bin(clock: Record, step: int) -> int:
    return min(step // bin_steps(clock), TIME_BINS - 1)


@inline_kernel
def toll_at(episode: Episode, plan: Plan, train: Record, node: int, step: int) -> float:
    """It grows with the time for which we block oncoming trains, or slow down faster ones."""
    if plan.control[0].toll == 0:
        return 0.0
    clock = episode.clock[0]
    demand, pace = plan.demand[node, time_bin(clock, step)], clock.cell_length / train.max_speed
    hindered = demand.opposing * (pace + USUAL_PACE) + max(
        demand.following * pace - demand.following_steps, 0
    )
    return plan.control[0].toll * hindered / (DEMAND_UNIT * bin_steps(clock))
