from contextlib import nullcontext

import numpy as np
import pytest
from flatland.envs.rail_grid_transition_map import RailGridTransitionMap

from reinforcement_learning.common.processes import Helpers
from reinforcement_learning.errors import KitError
from reinforcement_learning.kernels.cache import source_digest
from reinforcement_learning.scenarios.map_pool import MapRecipe, load_or_generate
from reinforcement_learning.scenarios.selection import EpisodeSettings
from reinforcement_learning.scenarios.sources import EpisodeKey, GeneratedSource, Purpose, seed_of
from reinforcement_learning.scenarios.suites import generated_suite
from reinforcement_learning.stock.internals import repeatable_maps
from reinforcement_learning.stock.mirror import Mirror
from tests.helpers import SMALL_RUN, data_path, generate_env

RECIPE = MapRecipe(25, 25, 2)


def test_the_three_purposes_never_share_a_seed():
    extremes = [
        [seed_of(number, EpisodeKey(purpose, level)) for number, level in ((0, 0), (99, 10**9 - 1))]
        for purpose in Purpose
    ]
    assert np.all(np.diff(np.ravel(extremes)) > 0)


@pytest.mark.parametrize("suite", ["quick,starter", " quick , starter", "quick,starter,quick"])
def test_several_suites_take_turns_test_by_test(suite):
    sources = EpisodeSettings(suite=suite, tests="0,2").sources()
    assert [(source.name, source.train_count) for source in sources] == [
        ("quick/Test_0", 4),
        ("starter/Test_0", 5),
        ("quick/Test_2", 14),
        ("starter/Test_2", 20),
    ]


def test_suites_with_different_rewards_need_a_choice():
    mixed = EpisodeSettings(suite="quick,ecml2026", ecml_folder=data_path("ecml2026"))
    with pytest.raises(KitError, match="Choose one with --rewards"):
        mixed.sources()
    assert len(mixed.replace(rewards="default").sources()) == 10
    assert mixed.replace(suite="ecml2026-dense,ecml2026").reward_name == "ecml2026"


def test_several_suites_are_trained_on_scored_and_replayed(kit, tmp_path):
    both = ("--suite", "quick,starter", "--tests", 0)
    kit("train", *SMALL_RUN, *both, "--decisions", 1000, "--out", tmp_path / "run")
    table = kit("evaluate", tmp_path / "run/best.pt", *both, "--levels", 1)
    assert "quick/Test_0" in table and "starter/Test_0" in table
    kit("replay", "random", *both, "--episode", "starter/Test_0/Level_0", "--out", tmp_path / "replay.html")
    kit("generate", *both, "--levels", 1, "--out", tmp_path / "files")
    assert len(list((tmp_path / "files").glob("*/Level_0.pkl"))) == 2


def test_a_cell_fits_its_neighbours_just_where_flatland_says_so():
    random, verdicts = np.random.default_rng(0), []
    for seed in range(4):
        grid = generate_env(seed=seed, n_agents=1, n_cities=2, x_dim=25, y_dim=25).rail.grid[3:, 3:].copy()
        grid[random.random(grid.shape) < 0.02] = random.choice(grid[grid > 0])
        grid[random.random(grid.shape) < 0.02] = random.integers(2**16)
        rail, cells = RailGridTransitionMap(*grid.shape, grid=grid), list(np.ndindex(grid.shape))
        verdicts += (stock := [rail.cell_neighbours_valid(cell, True) for cell in cells])
        with repeatable_maps():
            assert [rail.cell_neighbours_valid(cell, True) for cell in cells] == stock
    assert 0.5 < np.mean(verdicts) < 0.95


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
