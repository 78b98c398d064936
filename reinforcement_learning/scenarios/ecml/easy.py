"""The suite ecml2026: generous times, and departures that are spread out."""

from math import ceil
from typing import NamedTuple

import numpy as np

from reinforcement_learning.railway.episode import UNREACHABLE
from reinforcement_learning.railway.timetable import Call, Service
from reinforcement_learning.scenarios.ecml.competition_map import CompetitionMap, LinePlaces
from reinforcement_learning.scenarios.ecml.source import SPEEDS, EcmlSource
from reinforcement_learning.scenarios.sources import EpisodeKey, Source, seed_of

BREAKDOWN_STEPS = (20, 50)
MOST_STOPS = 4  # Between origin and target.
TRAINS_PER_LINE = 8


class Level(NamedTuple):
    train_counts: tuple[int, ...]  # Of its five scenarios.
    steps_per_train: int  # Departures are spread over this many steps for each train.
    breakdown_interval: int = 0
    stop_delays: bool = False


_MEDIUM, _LARGE = (36, 80, 123, 166, 210), (90, 200, 311, 422, 532)
LEVELS = (
    Level((8, 13, 18, 23, 28), 5),
    Level(_MEDIUM, 5),
    Level(_LARGE, 3),
    Level(_MEDIUM, 5, 2000),
    Level(_LARGE, 3, 2000, True),
    Level(_LARGE, 3, 1000, True),
    Level((532,) * 5, 5, 540, True),
)


class EasySource(EcmlSource):
    def __init__(self, competition_map: CompetitionMap, number: int) -> None:
        level = self.level = LEVELS[number]
        breakdowns = level.breakdown_interval, *BREAKDOWN_STEPS
        super().__init__(competition_map, number, level.train_counts, breakdowns, level.stop_delays)

    def identity(self, key: EpisodeKey) -> tuple:
        return self.map.digests, self.number, self.level, tuple(map(int, key)), *self.breakdowns.identity()

    def _timetable(self, key: EpisodeKey) -> tuple[list[Service], int]:
        random = np.random.default_rng([seed_of(self.number, key), key.draw])
        count = self.level.train_counts[key.level % len(self.level.train_counts)]
        drawn = [self._draw_line(random) for _ in range(count // TRAINS_PER_LINE + 2)]
        routes = [(line, self.map.cells_to_each_call(line)) for line in self.map.public_lines + drawn]
        routes = [(line, cells) for line, cells in routes if cells[-1] < UNREACHABLE]
        routes = [routes[index] for index in random.permutation(len(routes))]
        speeds = random.integers(len(SPEEDS), size=len(routes))
        services = []
        for handle in range(count):
            (line, cells), speed = routes[handle % len(routes)], SPEEDS[speeds[handle % len(routes)]]
            departure = handle * self.level.steps_per_train
            due = [departure + ceil(1.3 * so_far / speed) + 2 * stops for stops, so_far in enumerate(cells)]
            calls = [Call(places, step, step + 2) for places, step in zip(line[1:-1], due, strict=False)]
            services.append(Service(line[0][0], line[-1], speed, departure, due[-1], calls))
        return services, ceil(1.1 * max(service.latest_arrival for service in services))

    def _draw_line(self, random: np.random.Generator) -> LinePlaces:
        """From one station to another, calling at some of those that lie on the way."""
        network = self.map.network
        groups, distances, node_of = self.map.groups, self.map.group_distances, network.node_of
        while True:
            ends = [groups[group] for group in random.choice(len(groups), 2, replace=False)]
            start, (target, _) = (places[random.integers(len(places))] for places in ends)
            targets = self.map.in_any_heading(target)
            to_target = network.distances_to([network.nodes_at(targets)])[0]
            if 20 < to_target[node_of[start]] < UNREACHABLE:
                break
        onward = np.array([min(to_target[node_of[place]] for place in group) for group in groups])
        before, direct = distances[:, node_of[start]], to_target[node_of[start]]
        on_the_way = np.flatnonzero((before + onward <= direct + 4) & (before > 10) & (onward > 10))
        calls = random.permutation(on_the_way)[: random.integers(MOST_STOPS + 1)]
        return [[start], *(groups[call] for call in sorted(calls, key=lambda call: before[call])), targets]


def easy_suite(competition_map: CompetitionMap) -> list[Source]:
    return [EasySource(competition_map, number) for number in range(len(LEVELS))]
