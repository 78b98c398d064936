"""flatland-rl's private attributes. Any release may rename them, so a missing one is an error at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import flatland
import numpy as np
from flatland.core.grid.grid4_utils import direction_to_point, get_new_position
from flatland.envs.rail_env import RailEnv
from flatland.envs.rail_generators import SparseRailGen
from flatland.envs.rail_grid_transition_map import RailGridTransitionMap

from reinforcement_learning.common.imports import replaced
from reinforcement_learning.errors import KitError


def private(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        raise KitError(
            f"flatland-rl {flatland.__version__} has no {type(owner).__name__}.{name}, which the kit needs. "
            "Install flatland-rl 4.3.0, or upgrade flatland-kit."
        ) from None


def elapsed_steps(env: RailEnv) -> int:
    return private(env, "_elapsed_steps")


def step_limit(env: RailEnv) -> int | None:
    return private(env, "_max_episode_steps")


def seed(env: RailEnv, number: int) -> None:
    private(env, "_seed")(number)


def itemised_rewards(rewards: Any) -> Any:
    """The object that pays by kind of penalty, behind one of flatland-rl's classes that only sum."""
    return private(rewards, "_proxy")


def stop_delay_settings(effect: Any) -> tuple[Any, int]:
    """The malfunction generator behind delays at stops, and the first step in which they strike."""
    return private(effect, "_malfunction_generator"), private(effect, "_earliest_condition") or 0


def ring_of(generator: Any) -> tuple[float, int, Any]:
    """A malfunction generator's probability, its position among its numbers, and those, if drawn yet."""
    return tuple(private(generator, name) for name in ("_malfunction_prob", "_rand_idx", "_cached_rand"))


def forget_drawn_numbers(generator: Any) -> None:
    for name in ("_cached_rand", "_cached_broken"):
        private(generator, name)  # Writing to an attribute that is gone would pass unnoticed.
        setattr(generator, name, None)


def forget_other_maps() -> None:
    """Empty flatland-rl's caches. They keep every map alive, and in 4.2 they crash later level-free maps."""
    private(get_new_position, "cache_clear")()
    for kind in RailGridTransitionMap.__mro__:
        for method in vars(kind).values():
            if hasattr(method, "cache_clear"):
                method.cache_clear()


@contextmanager
def repeatable_maps() -> Iterator[None]:
    """flatland-rl orders equally distant cities by an unstable sort, which differs between processors."""
    with (
        replaced(SparseRailGen, "_closest_neighbour_in_grid4_directions", _nearest_city_by_direction),
        replaced(RailGridTransitionMap, "cell_neighbours_valid", _fits_its_neighbours),
    ):
        yield


def _fits_its_neighbours(rail: Any, cell: tuple[int, int], _: bool) -> bool:
    """The same answer as flatland-rl's own check, which takes two thirds of the time for a map."""
    bits, (height, width) = int(rail.grid[cell]), rail.grid.shape
    for heading, (down, right) in enumerate(((-1, 0), (0, 1), (1, 0), (0, -1))):
        row, column = cell[0] + down, cell[1] + right
        beyond = int(rail.grid[row, column]) if 0 <= row < height and 0 <= column < width else 0
        leads_there, goes_on = bits & 0x8888 >> heading, beyond & 0xF000 >> 4 * heading
        leads_here = beyond & 0x8888 >> (heading + 2) % 4
        if (leads_there and not goes_on) or (leads_here and not bits):
            return False
    return rail.transitions.is_valid(bits)


def _nearest_city_by_direction(_: Any, city: int, positions: list[tuple[int, int]]) -> list[int | None]:
    distances = np.abs(np.subtract(positions, positions[city])).sum(axis=1)
    farthest_first = np.argsort(distances, kind="stable")[:0:-1].tolist()
    nearest = {direction_to_point(positions[city], positions[other]): other for other in farthest_first}
    return [nearest.get(direction) for direction in range(4)]
