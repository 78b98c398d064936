"""An imitation of the ECML 2026 competition's hidden scenarios, built on its public map."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from flatland.core.env_observation_builder import DummyObservationBuilder
from flatland.core.grid.grid_resource_map import GridResourceMap
from flatland.envs.malfunction_effects_generators import IntermediateStopMalfunctionEffectsGenerator
from flatland.envs.malfunction_generators import MalfunctionParameters, ParamMalfunctionGen
from flatland.envs.rail_env import RailEnv
from flatland.envs.rail_generators import rail_from_grid_transition_map
from flatland.envs.rail_trainrun_data_structures import Waypoint
from flatland.envs.timetable_utils import Line, Timetable

from reinforcement_learning.errors import KitError
from reinforcement_learning.railway.episode import UNREACHABLE, Episode
from reinforcement_learning.railway.network import Network, Place
from reinforcement_learning.railway.timetable import (
    Call,
    Service,
    build_episode,
    disruption,
    disruption_array,
    new_clock,
)
from reinforcement_learning.scenarios.env_files import EnvFile
from reinforcement_learning.scenarios.sources import EpisodeKey, Source, seed_of
from reinforcement_learning.stock.reader import service_of
from reinforcement_learning.stock.reward_classes import named_reward_parameters, new_rewards

SPEEDS = (Fraction(1), Fraction(4, 5), Fraction(3, 5), Fraction(1, 2))
BREAKDOWN_STEPS = (20, 50)
STOP_DELAYS = (0.1, 2, 5)  # Rate, shortest and longest, as on the public map.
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

# A line is a list of calls, each a list of alternative places. The first has one place.
LinePlaces = list[Sequence[Place]]


class CompetitionMap:
    """The track, the six public lines, and the stations from which more lines are drawn."""

    def __init__(self, folder: Path, trusted: bool) -> None:
        self._map_file = EnvFile(folder / "level_0_scenario_1.pkl", trusted=trusted)
        self._stations_file = EnvFile(folder / "stations.pkl", trusted=trusted)
        for file in (self._map_file, self._stations_file):
            if not file.path.is_file():
                raise KitError(
                    f"{file} is missing. Copy it from the Flatland Association's ecml2026-starterkit."
                )

    def __getstate__(self) -> dict:
        return {"_map_file": self._map_file, "_stations_file": self._stations_file}  # Not what is cached.

    @cached_property
    def digests(self) -> tuple[str, str]:
        return self._map_file.digest(), self._stations_file.digest()

    @cached_property
    def env(self) -> RailEnv:
        return self._map_file.open()

    @cached_property
    def network(self) -> Network:
        return Network(self.env.rail.grid, self.env.resource_map.level_free_positions, ())

    @cached_property
    def public_lines(self) -> list[LinePlaces]:
        services = map(service_of, self.env.agents)
        return [[[s.start], *(call.platforms for call in s.calls), sorted(s.targets)] for s in services]

    @cached_property
    def _platforms(self) -> list[list[Place]]:
        """For each station and heading, the places at which a train can halt."""
        try:
            stations = [
                [tuple(map(int, cell)) for cell, _ in tracks]
                for tracks in self._stations_file.read()["train_stations"]
            ]
        except (KeyError, TypeError, ValueError) as error:
            raise KitError(f"{self._stations_file} lists no train_stations. Copy it again.") from error
        groups = [
            [((row, column), heading) for row, column in cells] for cells in stations for heading in range(4)
        ]
        return [
            found
            for group in groups
            if (found := [place for place in group if self.network.nodes_at([place])])
        ]

    @cached_property
    def _station_distances(self) -> np.ndarray:
        return self.network.distances_to([self.network.nodes_at(group) for group in self._platforms])

    def draw_line(self, random: np.random.Generator) -> LinePlaces:
        """From one station to another, calling at some of those that lie on the way."""
        groups, distances, node_of = self._platforms, self._station_distances, self.network.node_of
        while True:
            origin, last = random.choice(len(groups), 2, replace=False)
            start, (target, _) = (
                groups[group][random.integers(len(groups[group]))] for group in (origin, last)
            )
            targets = [place for group in groups for place in group if place[0] == target]
            to_target = self.network.distances_to([self.network.nodes_at(targets)])[0]
            if 20 < to_target[node_of[start]] < UNREACHABLE:
                break
        onward = np.array([min(to_target[node_of[place]] for place in group) for group in groups])
        before = distances[:, node_of[start]]
        on_the_way = np.flatnonzero(
            (before + onward <= to_target[node_of[start]] + 4) & (before > 10) & (onward > 10)
        )
        calls = random.permutation(on_the_way)[: random.integers(MOST_STOPS + 1)]
        return [[start], *(groups[call] for call in sorted(calls, key=lambda call: before[call])), targets]

    def cells_to_each_call(self, line: LinePlaces) -> list[int]:
        """Along the shortest path that serves them all."""
        nodes = [list(self.network.nodes_at(places)) for places in line]
        cells, totals = np.zeros(1, np.int64), []
        for sources, platforms in pairwise(nodes):
            hops = self.network.distances_to([[platform] for platform in platforms])[:, sources]
            cells = (hops + cells).min(axis=1)
            totals.append(int(cells.min()))
        return totals


class EcmlSource(Source):
    default_levels = 5

    def __init__(self, competition_map: CompetitionMap, number: int) -> None:
        self.map, self.number, self.level = competition_map, number, LEVELS[number]
        self.name, self.train_count = f"Test_{number}", max(self.level.train_counts)

    def identity(self, key: EpisodeKey) -> tuple:
        return self.map.digests, self.number, self.level, tuple(map(int, key))

    def _timetable(self, key: EpisodeKey) -> tuple[list[Service], int]:
        random = np.random.default_rng([seed_of(self.number, key), key.draw])
        count = self.level.train_counts[key.level % len(self.level.train_counts)]
        lines = [
            *self.map.public_lines,
            *(self.map.draw_line(random) for _ in range(count // TRAINS_PER_LINE + 2)),
        ]
        routes = [
            (line, cells) for line in lines if (cells := self.map.cells_to_each_call(line))[-1] < UNREACHABLE
        ]
        routes = [routes[index] for index in random.permutation(len(routes))]
        speeds = random.integers(len(SPEEDS), size=len(routes))
        services = []
        for handle in range(count):
            (line, cells), speed = routes[handle % len(routes)], SPEEDS[speeds[handle % len(routes)]]
            departure = handle * self.level.steps_per_train
            due = [departure + ceil(1.3 * so_far / speed) + 2 * stops for stops, so_far in enumerate(cells)]
            calls = [
                Call(platforms, step, step + 2) for platforms, step in zip(line[1:-1], due, strict=False)
            ]
            services.append(Service(line[0][0], line[-1], speed, departure, due[-1], calls))
        return services, ceil(1.1 * max(service.latest_arrival for service in services))

    @property
    def _breakdowns(self) -> tuple[float, int, int]:
        interval = self.level.breakdown_interval
        return (1 / interval if interval else 0.0, *BREAKDOWN_STEPS)

    def draw_episode(self, key: EpisodeKey, rewards: str) -> Episode:
        services, step_limit = self._timetable(key)
        clock = new_clock(step_limit, cell_length=10)
        clock["random"] = key.draw
        delays = [disruption(*STOP_DELAYS, at_stops=True)] if self.level.stop_delays else []
        disruptions = disruption_array([*delays, disruption(*self._breakdowns)])
        return build_episode(self.map.network, services, clock, disruptions, named_reward_parameters(rewards))

    def open_env(self, key: EpisodeKey, rewards: str) -> RailEnv:
        services, step_limit = self._timetable(key)
        waypoints = {
            handle: [
                [Waypoint(*place) for place in places]
                for places in ([s.start], *(c.platforms for c in s.calls), s.targets)
            ]
            for handle, s in enumerate(services)
        }
        timetable = Timetable(
            earliest_departures=[
                [s.earliest_departure, *(c.earliest_departure for c in s.calls), None] for s in services
            ],
            latest_arrivals=[
                [None, *(c.latest_arrival for c in s.calls), s.latest_arrival] for s in services
            ],
            max_episode_steps=step_limit,
        )
        public = self.map.env
        env = RailEnv(
            width=public.width,
            height=public.height,
            rail_generator=rail_from_grid_transition_map(public.rail),
            line_generator=lambda *_: Line(waypoints, [service.speed for service in services]),
            timetable_generator=lambda *_: timetable,
            number_of_agents=len(services),
            obs_builder_object=DummyObservationBuilder(),
            malfunction_generator=ParamMalfunctionGen(MalfunctionParameters(*self._breakdowns)),
            effects_generator=IntermediateStopMalfunctionEffectsGenerator(*STOP_DELAYS)
            if self.level.stop_delays
            else None,
            rewards=new_rewards(rewards),
        )
        env.reset(random_seed=seed_of(self.number, key) + key.draw)
        # A reset forgets the level-free crossings.
        env.resource_map = GridResourceMap(set(public.resource_map.level_free_positions))
        return env


def ecml_suite(folder: Path | None, trusted: bool = False) -> list[Source]:
    if folder is None:
        raise KitError(
            "The suite ecml2026 needs --ecml-folder, a folder with level_0_scenario_1.pkl and stations.pkl."
        )
    competition_map = CompetitionMap(folder, trusted)
    return [EcmlSource(competition_map, number) for number in range(len(LEVELS))]
