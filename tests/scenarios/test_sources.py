from contextlib import nullcontext

import numpy as np
import pytest

from reinforcement_learning.common.processes import Helpers
from reinforcement_learning.kernels.cache import source_digest
from reinforcement_learning.scenarios.map_pool import MapRecipe, load_or_generate
from reinforcement_learning.scenarios.selection import EpisodeSettings
from reinforcement_learning.scenarios.sources import EpisodeKey, GeneratedSource, Purpose, seed_of
from reinforcement_learning.scenarios.suites import generated_suite
from reinforcement_learning.stock.mirror import Mirror
from tests.helpers import data_path

RECIPE = MapRecipe(25, 25, 2)


def test_the_three_purposes_never_share_a_seed():
    extremes = [
        [seed_of(number, EpisodeKey(purpose, level)) for number, level in ((0, 0), (99, 10**9 - 1))]
        for purpose in Purpose
    ]
    assert np.all(np.diff(np.ravel(extremes)) > 0)


def test_pooled_timetables_look_like_flatlands_own():
    def statistics(episodes):
        trains, limits = (
            np.concatenate([e.trains for e in episodes]),
            [e.clock[0].step_limit for e in episodes],
        )
        distances = np.concatenate([e.distances[e.trains["goal"], e.trains["start"]] for e in episodes])
        speeds = np.concatenate([e.trains["max_speed"] / e.clock[0].cell_length for e in episodes])
        windows = trains["latest_arrival"] - trains["earliest_departure"]
        return [
            np.mean(x)
            for x in (limits, np.minimum(distances, 200), speeds, windows, trains["earliest_departure"])
        ]

    source, keys = (
        generated_suite("flatland3")[2],
        [EpisodeKey(Purpose.TRAINING, level) for level in range(20)],
    )
    stock = [Mirror(source.open_env(key, "default")).episode for key in keys]
    drawn = [
        source.draw_episode(key._replace(draw=1000 * n + key.level), "default")
        for key in keys
        for n in range(10)
    ]
    assert statistics(drawn) == pytest.approx(statistics(stock), rel=0.08)


def test_processes_share_the_map_cache_and_a_damaged_entry_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setattr("reinforcement_learning.scenarios.cache.cache_folder", lambda: tmp_path)
    expected = load_or_generate(RECIPE, 1)
    (path,) = tmp_path.glob("*/*/*")
    whole = path.read_bytes()
    for damaged in (whole[:200], whole[:500] + bytes(50) + whole[550:]):
        path.write_bytes(damaged)
        np.testing.assert_array_equal(load_or_generate(RECIPE, 1).distances, expected.distances)
        assert path.read_bytes() != damaged
    with Helpers(2) as helpers:
        for _, other in helpers.share(load_or_generate, [(RECIPE, 1)] * 2):
            np.testing.assert_array_equal(other.distances, expected.distances)
    assert load_or_generate(RECIPE, 2).nodes.tobytes() != expected.nodes.tobytes()


def test_fresh_timetables_on_the_loaded_map_keep_its_crossings_and_malfunctions():
    source = EpisodeSettings(suite="ecml2026", ecml_folder=data_path("ecml2026"), tests="4").sources()[0]
    departures = []
    for draw in (1, 2):
        key = EpisodeKey(Purpose.TRAINING, 0, draw)
        env, drawn = source.open_env(key, "ecml2026"), source.draw_episode(key, "ecml2026")
        stock = Mirror(env).episode
        assert len(env.resource_map.level_free_positions) == 35
        assert stock.disruptions["at_stops_only"].tolist() == [True, False]
        for name in ("disruptions", "stops", "distances"):
            np.testing.assert_array_equal(getattr(drawn, name), getattr(stock, name))
        departures.append(stock.trains["start"].tolist())
    assert len(departures[0]) == 90
    assert departures[0] != departures[1]


def test_a_map_does_not_depend_on_how_numpy_breaks_ties(monkeypatch):
    def grid():
        source = GeneratedSource("any", 0, 2, MapRecipe(60, 60, 16), 0)
        return [source.open_env(EpisodeKey(Purpose.TRAINING, n), "default").rail.grid for n in range(4)]

    def last_first(values, kind=None):
        return argsort(values, kind=kind) if kind else np.lexsort((-np.arange(len(values)), values))

    usual, argsort = grid(), np.argsort
    monkeypatch.setattr(np, "argsort", last_first)
    assert np.array_equal(grid(), usual)
    monkeypatch.setattr("reinforcement_learning.scenarios.sources.repeatable_maps", nullcontext)
    assert not np.array_equal(grid(), usual), "flatland-rl alone does"


def test_the_caches_key_follows_the_source_and_what_it_imports(tmp_path):
    digests = set()
    for seed in range(2):
        (root := tmp_path / str(seed)).mkdir()
        (root / "suite.py").write_text("import draws")
        (root / "draws.py").write_text(f"SEED = {seed}")
        digests.add(source_digest(root / "suite.py", root))
    assert len(digests) == 2
