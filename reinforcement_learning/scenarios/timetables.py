"""Fresh timetables on a pooled map, by the rules of flatland-rl's line and timetable generators."""

import math

import numpy as np

from reinforcement_learning.kernels.arrays import clear
from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.kernels.rng import below, uniform
from reinforcement_learning.railway.episode import NOBODY, NOWHERE, UNREACHABLE, Episode, Record, record_type
from reinforcement_learning.railway.rewards import travel_time

SPEED_SHARE = record_type(speed="i8", share="f8")


@jit
def draw_timetable(
    episode: Episode,
    seed: int,
    cities: np.ndarray,
    stations: np.ndarray,
    speeds: np.ndarray,
    longest_limit: int,
) -> None:
    """Begin anew, whatever state the episode is in. The seed also decides its malfunctions."""
    clock = episode.clock[0]
    clock.step, clock.over, clock.random = 0, False, seed
    clear(episode.trains)
    episode.penalties[:] = 0
    for train in episode.trains:
        train.node = train.arrival_node = NOWHERE
    for resource in episode.resources:
        resource.occupant = NOBODY
    _draw_lines(episode, cities, stations, speeds)
    _draw_times(episode, longest_limit)


@inline_jit
def _draw_lines(episode: Episode, cities: np.ndarray, stations: np.ndarray, speeds: np.ndarray) -> None:
    """Trains run in pairs between two cities, one each way, from an even track to an odd one."""
    clock = episode.clock[0]
    origin = destination = 0
    for handle in range(len(episode.trains)):
        train = episode.trains[handle]
        if handle % 2 == 0:
            origin = below(clock, len(cities))
            destination = (origin + 1 + below(clock, len(cities) - 1)) % len(cities)
        else:
            origin, destination = destination, origin
        start, end = cities[origin], cities[destination]
        station = stations[start.first_station + 2 * below(clock, 10) % start.station_count]
        train.goal = end.first_station + (2 * below(clock, 10) + 1) % end.station_count
        train.target_cell = stations[train.goal].cell
        train.start = _draw_start(episode, station, train.goal)
        train.speed = train.max_speed = _draw_speed(clock, speeds)


@inline_jit
def _draw_start(episode: Episode, station: Record, goal: int) -> int:
    first = below(episode.clock[0], 2)
    for side in (first, 1 - first):
        node = station.starts[side]
        if node != NOWHERE and episode.distances[goal, node] < UNREACHABLE:
            return node
    return station.stranded_start


@inline_jit
def _draw_speed(clock: Record, speeds: np.ndarray) -> int:
    draw = uniform(clock)
    for option in speeds:
        draw -= option.share
        if draw < 0:
            return option.speed
    return speeds[-1].speed


@inline_jit
def _draw_times(episode: Episode, longest_limit: int) -> None:
    """Set the step limit, and give each train a window of 1.3 times its journey plus a margin."""
    clock = episode.clock[0]
    total = longest = 0
    for train in episode.trains:
        total += travel_time(episode, train, train.start)
        longest = max(longest, travel_time(episode, train, train.start))
    margin = 0.2 * total / len(episode.trains)
    clock.step_limit = max(min(int(math.ceil(1.5 * longest) + margin), longest_limit), 1)
    last_arrival = clock.step_limit - int(0.05 * clock.step_limit)
    for train in episode.trains:
        window = math.ceil(1.3 * travel_time(episode, train, train.start) + margin)
        train.earliest_departure = below(clock, max(last_arrival - window, 1))
        train.latest_arrival = train.earliest_departure + window
