"""The competition's public map and stations."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.errors import KitError
from reinforcement_learning.railway.network import Cell, Network, Place
from reinforcement_learning.scenarios.env_files import EnvFile
from reinforcement_learning.stock.reader import service_of

# A line is a list of calls, each a list of alternative places. The first has one place.
LinePlaces = list[Sequence[Place]]


class CompetitionMap:
    """The track, the six public lines, and the stations from which more lines are drawn."""

    def __init__(self, folder: Path | None, trusted: bool) -> None:
        if folder is None:
            raise KitError(
                "This suite needs --ecml-folder, a folder with level_0_scenario_1.pkl and stations.pkl."
            )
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

    def _station_column(self, name: str) -> list:
        try:
            return list(self._stations_file.read()[name])
        except (KeyError, TypeError) as error:
            raise KitError(f"{self._stations_file} lists no {name}. Copy it again.") from error

    @cached_property
    def station_scenes(self) -> list[list[str]]:
        """By station: the regions that it belongs to."""
        return self._station_column("scenes_with_station")

    @cached_property
    def _platforms_by_station(self) -> list[tuple[int, list[Place]]]:
        groups = []
        for station, tracks in enumerate(self._station_column("train_stations")):
            for heading in range(4):
                places = [((int(row), int(column)), heading) for (row, column), _ in tracks]
                if usable := [place for place in places if self.network.nodes_at([place])]:
                    groups.append((station, usable))
        return groups

    @cached_property
    def groups(self) -> list[list[Place]]:
        """For each station and heading, the places at which a train can halt."""
        return [group for _, group in self._platforms_by_station]

    @cached_property
    def groups_of(self) -> list[list[int]]:
        """By station."""
        stations = np.array([station for station, _ in self._platforms_by_station])
        return [np.flatnonzero(stations == station).tolist() for station in range(stations.max() + 1)]

    @cached_property
    def group_distances(self) -> np.ndarray:
        """[group, node]"""
        return self.network.distances_to([self.network.nodes_at(group) for group in self.groups])

    @cached_property
    def hops(self) -> list[list[int]]:
        """[group][group]: the fewest cells from one to the other."""
        starts = (list(self.network.nodes_at(group)) for group in self.groups)
        return [self.group_distances[:, nodes].min(axis=1).tolist() for nodes in starts]

    def in_any_heading(self, cell: Cell) -> list[Place]:
        return [place for group in self.groups for place in group if place[0] == cell]

    def cells_to_each_call(self, line: LinePlaces) -> list[int]:
        """Along the shortest path that serves them all."""
        nodes = [list(self.network.nodes_at(places)) for places in line]
        cells, totals = np.zeros(1, np.int64), []
        for sources, platforms in pairwise(nodes):
            hops = self.network.distances_to([[platform] for platform in platforms])[:, sources]
            cells = (hops + cells).min(axis=1)
            totals.append(int(cells.min()))
        return totals
