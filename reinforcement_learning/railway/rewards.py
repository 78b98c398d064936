"""Flatland's penalties, for any parameters of its default reward class."""

import numpy as np

from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.railway.episode import (
    CANCELLED,
    DONE,
    LATE,
    NOT_ARRIVED,
    NOWHERE,
    STOP_EARLY,
    STOP_LATE,
    STOP_MISSED,
    STOPPED,
    UNREACHABLE,
    Episode,
    Record,
)
from reinforcement_learning.railway.motion import steps_for

MISSED_STOP_DETOUR = 40  # A stop is given up when a turn makes the way there this many cells longer.


@inline_jit
def charge(episode: Episode, handle: int, kind: int, cost: float) -> None:
    episode.penalties[handle, kind] -= cost
    episode.trains[handle].reward -= cost


@inline_jit
def travel_time(episode: Episode, train: Record, node: int) -> int:
    """As Flatland counts it: both ends included, stops ignored, and 0 where there is no path."""
    distance = episode.distances[train.goal, node]
    return 0 if distance == UNREACHABLE else steps_for(distance + 1, train, episode.clock[0])


@inline_jit
def cancellation_cost(episode: Episode, train: Record) -> float:
    parameters = episode.reward_parameters[0]
    steps = travel_time(episode, train, train.start) + parameters.cancellation_buffer
    return parameters.cancellation * steps


@inline_jit
def not_arrived_cost(episode: Episode, train: Record, node: int) -> float:
    """For a train that is still at `node` when time is up."""
    delay = episode.clock[0].step_limit + travel_time(episode, train, node) - train.latest_arrival
    return max(episode.reward_parameters[0].least_not_arrived, delay)


@inline_jit
def has_halted_at(episode: Episode, stop: Record) -> bool:
    halted = False
    for platform in episode.platforms[stop.first_platform : stop.end_platform]:
        halted |= platform.halted
    return halted


@jit
def note_platform_visits(episode: Episode, train: Record, previous_node: int) -> None:
    step = episode.clock[0].step
    for index in range(train.first_stop, train.end_stop):
        stop = episode.stops[index]
        for platform in episode.platforms[stop.first_platform : stop.end_platform]:
            if platform.node == train.node:
                platform.halted = platform.halted or train.state == STOPPED
                if train.node != previous_node:
                    platform.entered = step
            elif platform.node == previous_node and platform.entered > 0:
                close_visit(episode.reward_parameters[0], stop, platform, step)


@jit
def close_visit(parameters: Record, stop: Record, platform: Record, departure: int) -> None:
    """Keep the cheapest visit. Flatland does not ask that the halt was made on that one."""
    late = parameters.stop_late * max(platform.entered - stop.latest_arrival, 0)
    early = parameters.stop_early * max(stop.earliest_departure - departure, 0)
    if not platform.visited or late + early < platform.late + platform.early:
        platform.visited, platform.late, platform.early = True, late, early
    platform.entered = 0


@jit
def settle_journey(episode: Episode, handle: int) -> None:
    """Charge what is due once: on arrival, or else at the step limit."""
    train = episode.trains[handle]
    if train.state == DONE:
        charge(episode, handle, LATE, max(train.arrival_step - train.latest_arrival, 0))
    elif train.node == NOWHERE:
        charge(episode, handle, CANCELLED, cancellation_cost(episode, train))
    else:
        charge(episode, handle, NOT_ARRIVED, not_arrived_cost(episode, train, train.node))
    for index in range(train.first_stop, train.end_stop):
        _settle_stop(episode, handle, episode.stops[index])


@inline_jit
def best_visit(
    parameters: Record, stop: Record, platforms: np.ndarray, departure: int
) -> tuple[bool, float, float]:
    """Whether the stop is served, and at what cost for lateness and for leaving early.

    A visit that is under way ends at `departure`.
    """
    served, late, early = False, 0.0, 0.0
    for platform in platforms[stop.first_platform : stop.end_platform]:
        if platform.entered > 0:
            close_visit(parameters, stop, platform, departure)
        serves = platform.halted and platform.visited
        if serves and (not served or platform.late + platform.early < late + early):
            served, late, early = True, platform.late, platform.early
    return served, late, early


@inline_jit
def _settle_stop(episode: Episode, handle: int, stop: Record) -> None:
    parameters = episode.reward_parameters[0]
    # A train that is still there has not left early.
    served, late, early = best_visit(parameters, stop, episode.platforms, stop.earliest_departure)
    charge(episode, handle, STOP_MISSED, 0.0 if served else parameters.stop_missed)
    charge(episode, handle, STOP_LATE, late)
    charge(episode, handle, STOP_EARLY, early)
