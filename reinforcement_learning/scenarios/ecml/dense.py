"""The suite ecml2026-dense: periodic lines and tight times, by the organisers' published rules."""

from fractions import Fraction
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from reinforcement_learning.errors import KitError
from reinforcement_learning.railway.timetable import Call, Service
from reinforcement_learning.scenarios.ecml.competition_map import CompetitionMap, LinePlaces
from reinforcement_learning.scenarios.ecml.source import SPEEDS, EcmlSource
from reinforcement_learning.scenarios.env_files import MOST_TRAINS
from reinforcement_learning.scenarios.sources import EpisodeKey, Source, seed_of

CENTRAL_STATION, CENTRAL_SHARE = 0, 0.85
LONGEST_LINE, LONGEST_DETOUR = 240, 10  # In cells: from end to end, and for each stop on the way.
MOST_DRAWS = 20
DWELL, RUNNING_MARGIN = 2, 1.1
# By speed.
PERIODS, FIRST_DEPARTURES = (1, 2, 2, 4), (0, 5, 10, 15)
# By scene.
LINE_COUNTS, MOST_STOPS = (8, 11, 14, 26, 47), (3, 3, 4, 6, 6)


class Level(NamedTuple):
    train_counts: tuple[int, ...]  # Of its five scenarios.
    period: int  # Between the trains of a fast line. With 0, all trains are fast and may leave at once.
    time_factor: float
    breakdowns: tuple[int, int, int] = (0, 0, 0)
    scene: int | None = None  # For all scenarios. Otherwise each has that of its number.


_MEDIUM, _LARGE = (36, 50, 62, 118, 210), (90, 125, 150, 300, 532)
LEVELS = (
    Level((8, 11, 14, 26, 28), 0, 1.8),
    Level(_MEDIUM, 60, 1.3),
    Level(_LARGE, 25, 1.05),
    Level(_MEDIUM, 60, 1.3, (270, 20, 50)),
    Level(_LARGE, 25, 1.05, (540, 20, 50)),
    Level(_LARGE, 25, 1.05, (270, 30, 80)),
    Level((532,) * 5, 25, 1.05, (270, 30, 80), scene=5),
)


class Route(NamedTuple):
    places: LinePlaces
    cells: list[int]  # To each call after the first.


class DenseSource(EcmlSource):
    def __init__(self, competition_map: CompetitionMap, number: int, level: Level) -> None:
        self.level = level
        stop_delays = level.breakdowns[0] > 0
        super().__init__(competition_map, number, level.train_counts, level.breakdowns, stop_delays)

    def identity(self, key: EpisodeKey) -> tuple:
        return (
            "dense",
            self.map.digests,
            self.number,
            self.level,
            tuple(map(int, key)),
            *self.breakdowns.identity(),
        )

    def _timetable(self, key: EpisodeKey) -> tuple[list[Service], int]:
        random, level = np.random.default_rng([seed_of(self.number, key), key.draw]), self.level
        scenario = key.level % len(level.train_counts)
        count, routes = level.train_counts[scenario], self._draw_routes(level.scene or scenario + 1, random)
        routes.sort(key=lambda route: -route.cells[-1])
        trains = []  # Departure, turn, line and speed. The earliest run.
        for line in range(len(routes)):
            speed = len(SPEEDS) * line // len(routes) if level.period else 0
            period = PERIODS[speed] * level.period
            trains += [(FIRST_DEPARTURES[speed] + turn * period, turn, line, speed) for turn in range(count)]
        services = [
            self._service(routes[line], SPEEDS[speed], departure)
            for departure, _, line, speed in sorted(sorted(trains)[:count], key=lambda train: train[2])
        ]
        return services, 2 * max(service.latest_arrival for service in services)

    def _service(self, route: Route, speed: Fraction, departure: int) -> Service:
        calls, leaves = [], departure
        for platforms, (before, after) in zip(route.places[1:], pairwise([0, *route.cells]), strict=True):
            due = leaves + ceil(ceil((after - before) / speed * RUNNING_MARGIN) * self.level.time_factor)
            leaves = due + DWELL
            calls.append(Call(platforms, due, leaves))
        return Service(route.places[0][0], route.places[-1], speed, departure, due, calls[:-1])

    def _draw_routes(self, scene: int, random: np.random.Generator) -> list[Route]:
        """In pairs, out and back."""
        regions = enumerate(self.map.station_scenes)
        stations = [station for station, scenes in regions if f"scene_{scene}" in scenes]
        routes: list[Route] = []
        while len(routes) < LINE_COUNTS[scene - 1]:
            is_central = random.random() < CENTRAL_SHARE
            for _ in range(MOST_DRAWS):  # A small scene may have no line that avoids the centre.
                line = self._draw_line(stations, MOST_STOPS[scene - 1], random)
                if (CENTRAL_STATION in line) == is_central:
                    break
            pair = [self._route(way, random) for way in (line, line[::-1])]
            routes += pair if all(route.cells[-1] <= LONGEST_LINE for route in pair) else []
        return routes[: LINE_COUNTS[scene - 1]]

    def _draw_line(self, stations: list[int], most_stops: int, random: np.random.Generator) -> list[int]:
        """Between two random stations, and by way of others that cost little. The central one comes first."""
        while True:
            first, last, *others = random.permutation(stations).tolist()
            if self._best_groups(line := [first, last])[0] <= LONGEST_LINE:
                break
        others.sort(key=lambda station: station != CENTRAL_STATION)
        for station in others:
            if len(line) - 2 >= most_stops:
                break
            options = [[*line[:place], station, *line[place:]] for place in range(1, len(line))]
            longer = min(options, key=lambda option: self._best_groups(option)[0])
            if self._best_groups(longer)[0] <= self._best_groups(line)[0] + LONGEST_DETOUR:
                line = longer
        return line

    def _best_groups(self, line: list[int]) -> tuple[int, list[int]]:
        """The cells of the shortest way through these stations, and its group of platforms at each."""
        hops, options = self.map.hops, self.map.groups_of
        ways = [(0, [group]) for group in options[line[0]]]
        for station in line[1:]:
            ways = [
                min((cells + hops[way[-1]][group], [*way, group]) for cells, way in ways)
                for group in options[station]
            ]
        return min(ways)

    def _route(self, line: list[int], random: np.random.Generator) -> Route:
        first, *calls, last = (self.map.groups[group] for group in self._best_groups(line)[1])
        start, target = (group[random.integers(len(group))] for group in (first, last))
        places: LinePlaces = [[start], *calls, self.map.in_any_heading(target[0])]
        return Route(places, self.map.cells_to_each_call(places))


def dense_suite(competition_map: CompetitionMap, scene: int | None, trains: int | None) -> list[Source]:
    """With a scene or a number of trains, every scenario has that."""
    if (scene or 1) > len(LINE_COUNTS) or (trains or 1) > MOST_TRAINS:
        raise KitError(
            f"There are scenes 1 to 5, and at most {MOST_TRAINS:,} trains. Change --scene or --trains."
        )
    sources: list[Source] = []
    for number, level in enumerate(LEVELS):
        counts = (trains,) * 5 if trains else level.train_counts
        level = level._replace(scene=scene or level.scene, train_counts=counts)
        sources.append(DenseSource(competition_map, number, level))
    return sources
