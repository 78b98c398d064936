"""From a timetable to the `Episode` in which it is run."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from reinforcement_learning.railway.episode import (
    CLOCK,
    DISRUPTION,
    NEVER,
    NOWHERE,
    PENALTY_NAMES,
    PLATFORM,
    STOP_RECORD,
    UNREACHABLE,
    Episode,
    free_resources,
    new_trains,
)
from reinforcement_learning.railway.network import Network, Place


class Call(NamedTuple):
    """An intermediate stop."""

    platforms: Sequence[Place]
    latest_arrival: int
    earliest_departure: int


class Service(NamedTuple):
    """One train's timetable."""

    start: Place
    targets: Sequence[Place]
    speed: Fraction
    earliest_departure: int
    latest_arrival: int
    calls: Sequence[Call] = ()


def new_clock(step_limit: int, cell_length: int) -> np.ndarray:
    """At step 0, for trains that start and stop at once."""
    clock = np.zeros(1, CLOCK)
    clock["step_limit"] = step_limit
    clock["cell_length"] = clock["acceleration"] = clock["braking"] = cell_length
    return clock


def disruption(
    rate: float, shortest: int, longest: int, first_step: int = 0, at_stops: bool = False
) -> tuple:
    return (-math.expm1(-max(rate, 0)), shortest, longest, first_step, at_stops)


def disruption_array(disruptions: Sequence[tuple]) -> np.ndarray:
    return np.array([record for record in disruptions if record[0] > 0], DISRUPTION)


def build_episode(
    network: Network,
    services: Sequence[Service],
    clock: np.ndarray,
    disruptions: np.ndarray,
    reward_parameters: np.ndarray,
) -> Episode:
    # A goal is its nodes and the goal that follows, as the best platform depends on where one goes next.
    goals: dict[tuple[tuple[int, ...], int], int] = {}
    trains = new_trains(len(services))
    stops: list[tuple] = []
    platforms: list[tuple] = []
    for train, service in zip(trains, services, strict=True):
        train.start = network.node_of[service.start]
        targets = network.nodes_at(service.targets)
        train.goal = goals.setdefault((targets, -1), len(goals))
        train.target_cell = network.nodes[targets[0]].cell if targets else -1
        train.earliest_departure = min(service.earliest_departure, NEVER)
        train.latest_arrival = min(service.latest_arrival, NEVER)
        train.speed = train.max_speed = round(service.speed * int(clock[0].cell_length))

        chain = [int(train.goal)]
        for call in reversed(service.calls):
            chain.insert(0, goals.setdefault((network.nodes_at(call.platforms), chain[0]), len(goals)))
        train.first_stop, train.end_stop = len(stops), len(stops) + len(service.calls)
        for call, goal in zip(service.calls, chain, strict=False):
            first = len(platforms)
            platforms += [(node, 0, False, False, 0, 0) for node in network.nodes_at(call.platforms)]
            stops.append((goal, call.latest_arrival, call.earliest_departure, first, len(platforms), 0))

    distances = network.distances_to([nodes for nodes, _ in goals])
    episode = Episode(
        nodes=_with_passing_places(network.nodes, distances, np.unique(trains["goal"])),
        sections=network.sections,
        distances=distances,
        stops=np.array(stops, STOP_RECORD),
        disruptions=disruptions,
        reward_parameters=reward_parameters,
        clock=clock,
        trains=trains,
        platforms=np.array(platforms, PLATFORM),
        resources=free_resources(network.nodes),
        penalties=np.zeros((len(trains), len(PENALTY_NAMES))),
    )
    _measure_onward_distances(episode)
    return episode


def _with_passing_places(nodes: np.ndarray, distances: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """A track that runs out is no place to give way, for a train whose target lies along ours."""
    if not (runs_out := _runs_out(nodes)).any():
        return nodes
    nodes = nodes.copy()  # Other episodes share them.
    for node in (nodes[join] for join in np.flatnonzero(nodes["joined"])):
        ours = node["opposite"]  # Where an oncoming train would drive into us.
        for oncoming in nodes["opposite"][node["exits"][: node["exit_count"]]]:
            ways = nodes["exits"][oncoming][: nodes["exit_count"][oncoming]]
            others = ways[ways != ours]
            if oncoming != NOWHERE and ours in ways and len(others) and runs_out[others].all():
                along_others = (distances[np.ix_(targets, others)] < UNREACHABLE).any(axis=1)
                node["passing"] &= not (~along_others & (distances[targets, ours] < UNREACHABLE)).any()
    return nodes


def _runs_out(nodes: np.ndarray) -> np.ndarray:
    """By node: whether every way from it comes to an open end."""
    runs_out = np.zeros(len(nodes), bool)
    while ((grown := ((nodes["exits"] == NOWHERE) | runs_out[nodes["exits"]]).all(axis=1)) != runs_out).any():
        runs_out = grown
    return runs_out


def _measure_onward_distances(episode: Episode) -> None:
    for train in episode.trains:
        goal, onward = train.goal, 0
        for stop in episode.stops[train.first_stop : train.end_stop][::-1]:
            nodes = episode.platforms["node"][stop.first_platform : stop.end_platform]
            stop.onward = min(onward + episode.distances[goal, nodes].min(initial=UNREACHABLE), UNREACHABLE)
            if stop.onward < UNREACHABLE:  # Nobody is sent by way of a stop with no way on.
                goal, onward = stop.goal, stop.onward
