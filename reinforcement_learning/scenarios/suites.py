"""The built-in sets of generated tests."""

import re
from dataclasses import replace

from flatland.envs.rail_env import RailEnv

from reinforcement_learning.errors import KitError
from reinforcement_learning.scenarios.env_files import LONGEST_SIDE, MOST_TRAINS
from reinforcement_learning.scenarios.map_pool import MapRecipe
from reinforcement_learning.scenarios.sources import EpisodeKey, GeneratedSource, Purpose, Source

# Trains, width, height, cities, mean steps between a train's breakdowns: Flatland 3, round 2.
_FLATLAND3 = (
    (7, 30, 30, 2, 540),
    (10, 30, 30, 2, 900),
    (20, 30, 30, 3, 1800),
    (50, 30, 35, 3, 4500),
    (80, 35, 30, 5, 7200),
    (80, 45, 35, 7, 7200),
    (80, 40, 60, 9, 7200),
    (80, 60, 40, 13, 7200),
    (80, 60, 60, 17, 7200),
    (100, 80, 120, 21, 9000),
    (100, 100, 80, 25, 9000),
    (200, 100, 100, 29, 18000),
    (200, 150, 150, 33, 18000),
    (400, 150, 150, 37, 36000),
    (425, 158, 158, 41, 36000),
)
_QUICK = ((4, 25, 25, 2, 500), (8, 25, 25, 2, 500), (14, 30, 30, 3, 1000))
# The AIcrowd starter kit's three configs, with the rail pairs in a city at the end. All trains are fast.
_STARTER = ((5, 30, 30, 2, 50, 1), (10, 30, 30, 2, 100, 2), (20, 30, 30, 3, 200, 2))

SHORTEST_SIDE = 20  # No two cities fit a smaller map.
_OWN_TEST_NUMBER = 100  # It picks the seeds.
GENERATED_SUITES: dict[str, tuple[tuple[int, ...], ...]] = {
    "flatland3": _FLATLAND3,
    "flatland3-disrupted": tuple((*test[:4], 540) for test in _FLATLAND3),
    "quick": _QUICK,
    "starter": _STARTER,
}
# A small and crowded episode, for when the user has named none.
TRIAL = GeneratedSource("trial", 0, 12, MapRecipe(25, 25, 2), 30), EpisodeKey(Purpose.TRAINING, 0)


def generated_suite(name: str) -> list[Source]:
    sources: list[Source] = []
    for number, (trains, width, height, cities, interval, *pairs) in enumerate(GENERATED_SUITES[name]):
        recipe = MapRecipe(width, height, cities, rail_pairs_in_city=pairs[0] if pairs else 2)
        source = GeneratedSource(f"Test_{number}", number, trains, recipe, interval)
        sources.append(replace(source, speed_shares=((1.0, 1.0),)) if name == "starter" else source)
    return sources


def own_test(trains: int | None, size: str | None, cities: int | None) -> Source:
    """With Flatland 3's speeds, and like it with one breakdown among all trains about every 90 steps."""
    trains, cities = trains or 20, cities or 3
    sides = re.fullmatch(r"\s*(\d{1,9})\s*(?:[x\u00d7*,]\s*(\d{1,9})\s*)?", (size or "30").lower())
    width, height = (int(sides[1]), int(sides[2] or sides[1])) if sides else (0, 0)
    if not SHORTEST_SIDE <= min(width, height) <= max(width, height) <= LONGEST_SIDE:
        raise KitError(
            f"--size cannot be {size!r}. Give sides from {SHORTEST_SIDE} to {LONGEST_SIDE:,}, like 40x60."
        )
    if trains > MOST_TRAINS or cities < 2:
        raise KitError(
            f"A test has at most {MOST_TRAINS:,} trains, and at least 2 cities. Change --trains or --cities."
        )
    name = f"{trains}_trains_{width}x{height}_{cities}_cities"
    return GeneratedSource(name, _OWN_TEST_NUMBER, trains, MapRecipe(width, height, cities), 90 * trains)


def trial_env() -> RailEnv:
    return TRIAL[0].open_env(TRIAL[1], "default")
