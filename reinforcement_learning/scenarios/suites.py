"""The built-in sets of generated tests."""

from dataclasses import replace

from reinforcement_learning.scenarios.map_pool import MapRecipe
from reinforcement_learning.scenarios.sources import GeneratedSource, Source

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

GENERATED_SUITES: dict[str, tuple[tuple[int, ...], ...]] = {
    "flatland3": _FLATLAND3,
    "flatland3-disrupted": tuple((*test[:4], 540) for test in _FLATLAND3),
    "quick": _QUICK,
    "starter": _STARTER,
}


def generated_suite(name: str) -> list[Source]:
    sources: list[Source] = []
    for number, (trains, width, height, cities, interval, *pairs) in enumerate(GENERATED_SUITES[name]):
        recipe = MapRecipe(width, height, cities, rail_pairs_in_city=pairs[0] if pairs else 2)
        source = GeneratedSource(f"Test_{number}", number, trains, recipe, interval)
        sources.append(replace(source, speed_shares=((1.0, 1.0),)) if name == "starter" else source)
    return sources
