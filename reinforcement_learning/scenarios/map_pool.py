"""Maps from flatland-rl's rail generator, cached on disk.

Generating a map takes far longer than simulating an episode, so training reuses maps.
"""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from flatland.envs.rail_generators import sparse_rail_generator
from flatland.utils import seeding

from reinforcement_learning.common.processes import Helpers
from reinforcement_learning.errors import KitError, first_line, logger
from reinforcement_learning.railway.episode import NOWHERE, record_type
from reinforcement_learning.railway.network import Network
from reinforcement_learning.scenarios.cache import cached, is_cached
from reinforcement_learning.stock.internals import repeatable_maps

# A station track: its two start nodes (along the city's axis, or against it), and where a train
# starts that can reach its target from neither.
STATION = record_type(starts="2i4", stranded_start="i4", cell="i4")
CITY = record_type(first_station="i4", station_count="i4")


@dataclass(frozen=True)
class MapRecipe:
    width: int
    height: int
    cities: int
    rail_pairs_in_city: int = 2
    rails_between_cities: int = 2
    grid_mode: bool = False


class PooledMap(NamedTuple):
    nodes: np.ndarray
    sections: np.ndarray
    distances: np.ndarray  # To every station. A station's number is also its goal's.
    stations: np.ndarray
    cities: np.ndarray


def _key(recipe: MapRecipe, seed: int) -> tuple:
    return "map", repr(recipe), seed


def load_or_generate(recipe: MapRecipe, seed: int) -> PooledMap:
    return cached(_key(recipe, seed), lambda: _index_stations(*_generate(recipe, seed)))


def prepare_maps(maps: Iterable[tuple[MapRecipe, int]], meanwhile: Callable[[], None]) -> None:
    """If any are missing, this process runs `meanwhile` before it joins those that generate them."""
    missing = [entry for entry in dict.fromkeys(maps) if not is_cached(_key(*entry))]
    if missing:
        logger.info(f"Generating {len(missing)} maps. They are cached for later runs.")
        missing.sort(key=lambda entry: -entry[0].cities)
        worth_more_processes = sum(recipe.cities for recipe, _ in missing) > 200
        with Helpers(None if worth_more_processes else 1) as helpers:
            generated = helpers.share(_generate_into_cache, missing, "Generating")
            meanwhile()
            list(generated)


def _generate_into_cache(recipe: MapRecipe, seed: int) -> None:
    load_or_generate(recipe, seed)


def _index_stations(grid: np.ndarray, rows: np.ndarray) -> PooledMap:
    cells = [(row, column) for _, row, column, _ in rows.tolist()]
    network = Network(grid, (), [(cell, 0) for cell in cells])
    stations = np.zeros(len(cells), STATION)
    for station, cell, axis in zip(stations, cells, rows[:, 3].tolist(), strict=True):
        station.starts = [network.node_of.get((cell, heading % 4), NOWHERE) for heading in (axis, axis + 2)]
        station.stranded_start = network.node_of[cell, 0]
        station.cell = network.nodes[station.stranded_start].cell
    _, firsts, counts = np.unique(rows[:, 0], return_index=True, return_counts=True)
    cities = np.array(list(zip(firsts, counts, strict=True)), CITY)
    goals = [network.nodes_at((cell, heading) for heading in range(4)) for cell in cells]
    return PooledMap(network.nodes, network.sections, network.distances_to(goals), stations, cities)


def _generate(recipe: MapRecipe, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The grid, and a row (city, row, column, heading of the city's axis) for each station."""
    generator = sparse_rail_generator(
        max_num_cities=recipe.cities,
        grid_mode=recipe.grid_mode,
        max_rails_between_cities=recipe.rails_between_cities,
        max_rail_pairs_in_city=recipe.rail_pairs_in_city,
    )
    try:
        with repeatable_maps(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # It warns whenever fewer cities fit than were asked for.
            rail, extras = generator(recipe.width, recipe.height, 1, 0, seeding.np_random(seed)[0])
    except ValueError as error:
        raise KitError(f"No map fits {recipe} ({first_line(error)}). Make it larger.") from error
    hints = extras["agents_hints"]
    stations = [
        (city, *cell, hints["city_orientations"][city])
        for city, tracks in enumerate(hints["train_stations"])
        for cell, _ in tracks
    ]
    return rail.grid, np.array(stations, np.int32)
