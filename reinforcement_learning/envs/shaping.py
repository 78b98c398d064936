"""A train's shaped reward for one step. docs/explanations/reward.md gives the reasons for its terms."""

from typing import NamedTuple

from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.railway.episode import DONE, NOWHERE, STOPPED, UNREACHABLE, Episode, Record
from reinforcement_learning.railway.rewards import MISSED_STOP_DETOUR, best_visit

HALF_TOLL_TRAINS = 15  # The toll stands for delay to others, so it grows with the trains on the map.


class RewardWeights(NamedTuple):
    gamma: float
    penalty_weight: float
    arrival_bonus: float
    deadlock_penalty: float
    track_toll: float
    claim_weight: float
    standing_cost: float = 0.0
    blame: float = 0.0
    home_cost: float = 0.0


@inline_jit
def crowding_in(episode: Episode) -> float:
    on_map = 0
    for train in episode.trains:
        on_map += train.node != NOWHERE
    return on_map / (on_map + HALF_TOLL_TRAINS)


@inline_jit
def shaped_reward(
    weights: RewardWeights, episode: Episode, train: Record, past: Record, crowding: float
) -> float:
    """`past` is what must be remembered of this train from step to step."""
    clock, own, is_charged = episode.clock[0], train.reward, train.node != NOWHERE
    if train.first_stop < train.end_stop:
        own -= _prepay_stops(episode, train, past)
        is_charged = is_charged and not _halts_as_scheduled(episode, train, past)
    reward = (weights.penalty_weight * own - weights.track_toll * crowding * is_charged) / clock.step_limit
    if is_charged and train.state == STOPPED and not train.deadlocked:
        reward -= weights.standing_cost / clock.step_limit
    if weights.home_cost and train.node == NOWHERE and train.state != DONE:
        journey = episode.distances[train.goal, train.start] * clock.cell_length / train.max_speed
        can_arrive = clock.step + journey <= clock.step_limit
        reward -= weights.home_cost * (1 - crowding) * can_arrive / clock.step_limit
    if train.state == DONE:
        reward += weights.arrival_bonus
    if train.deadlocked and not past.deadlocked:
        reward -= weights.deadlock_penalty
    past.deadlocked = train.deadlocked
    return reward


@jit
def _prepay_stops(episode: Episode, train: Record, past: Record) -> float:
    """Flatland's penalty for each stop that it has just left or turned away from.

    All is refunded when Flatland charges it, at the end of the journey, so that the sum stays the same.
    """
    if train.state == DONE or episode.clock[0].over:
        return -past.prepaid
    parameters, due = episode.reward_parameters[0], 0.0
    while train.node != NOWHERE and train.first_stop + past.stops_behind < train.end_stop:
        stop = episode.stops[train.first_stop + past.stops_behind]
        cells = episode.distances[stop.goal, train.node]
        if cells < UNREACHABLE and cells <= past.to_stop + MISSED_STOP_DETOUR * (past.to_stop > 0):
            past.to_stop = cells
            break
        served, late, early = best_visit(parameters, stop, episode.platforms, stop.earliest_departure)
        due += late + early if served else parameters.stop_missed
        past.stops_behind, past.to_stop, past.has_halted = past.stops_behind + 1, UNREACHABLE, False
    past.prepaid += due
    return due


@inline_jit
def _halts_as_scheduled(episode: Episode, train: Record, past: Record) -> bool:
    """Until it may leave its stop, or for one step if it is late."""
    if past.to_stop > 0 or train.state != STOPPED:
        return False
    is_first_step, past.has_halted = not past.has_halted, True
    stop = episode.stops[train.first_stop + past.stops_behind]
    return is_first_step or episode.clock[0].step < stop.earliest_departure
