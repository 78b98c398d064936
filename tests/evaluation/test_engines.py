"""The twin gives the stock environment's very results, and shows no policy what is coming."""

import csv
import json
import os
from dataclasses import asdict

import numpy as np
import pytest
from flatland.envs.malfunction_effects_generators import (
    ConditionalMalfunctionEffectsGenerator,
    IntermediateStopMalfunctionEffectsGenerator,
)

from reinforcement_learning.envs import engines
from reinforcement_learning.envs.engines import ExactEngine
from reinforcement_learning.evaluation.scoring import evaluate
from reinforcement_learning.policies.loading import load
from reinforcement_learning.railway.malfunction_draws import RING_SIZE
from reinforcement_learning.scenarios import episode_cache
from reinforcement_learning.scenarios.selection import EvaluationEpisodes
from reinforcement_learning.stock import exact, versions
from reinforcement_learning.stock.mirror import Mirror
from tests.helpers import crowded_loop, data_path, generate_env, save_env, spec_of, varied_env

THOROUGH = bool(os.environ.get("FLATLAND_KIT_THOROUGH"))
# Few rounds, so that the planner's caps by the clock never cut in.
POLICIES = [spec_of("ppo"), spec_of("planner", plan_rounds=30, repair_rounds=3)]
QUICK = ("--suite", "quick", "--tests", 0, "--levels", 2, "--processes", 1)
USER = "tests.training.user_classes"


def assert_identical(cases, rewards, policies=POLICIES):
    twin, stock = (evaluate(policies, cases, rewards, 1, engine) for engine in ("compiled", "stock"))
    for ours, theirs in zip(twin, stock, strict=True):
        assert (ours.engine, theirs.engine) == ("compiled", "stock")
        assert len(ours.episodes) == len(cases) > 0
        for rows in zip(ours.episodes, theirs.episodes, strict=True):
            one, other = ({k: v for k, v in asdict(row).items() if "seconds" not in k} for row in rows)
            assert one == other, ours.name


@pytest.mark.parametrize(
    ("suite", "tests", "levels"),
    [
        ("quick", "0-2", 25), ("starter", "0-2", 15), ("flatland3", "0-2", 10), ("flatland3", "3-6", 1),
        ("flatland3-disrupted", "0-2", 10), ("flatland3-disrupted", "3-4", 1), ("ecml2026", "0", 2),
        ("ecml2026", "4", 1), ("ecml2026-dense", "3", 2),
    ]
    if THOROUGH
    else [("quick", "2", 1), ("starter", "0-1", 1), ("flatland3", "1", 1), ("flatland3-disrupted", "2", 1)],
)  # fmt: skip
def test_identical_rows_on_suites(suite, tests, levels):
    folder = data_path("ecml2026") if suite.startswith("ecml2026") else None
    choice = EvaluationEpisodes(suite=suite, tests=tests, levels=levels, ecml_folder=folder)
    assert_identical(choice.cases(), choice.reward_name)


@pytest.mark.parametrize("seed", range(90 if THOROUGH else 6))
def test_identical_rows_with_stops_delays_and_crossings(tmp_path, seed):
    delays = {"effects_generator": IntermediateStopMalfunctionEffectsGenerator(0.2, 1, 4, seed)}
    if seed % 2:
        env = varied_env(seed, gradual_speeds=False, line_length=3, **delays)
    else:
        env = crowded_loop(seed, breakdowns=(0.02 * (seed % 4), 1, 9), **delays)
    cases = EvaluationEpisodes(envs=save_env(env, tmp_path / "env.pkl")).cases()
    assert_identical(cases, "ecml2026" if seed % 3 else "default")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["ecml2026/level_0_scenario_1.pkl", "scenarios/Test_2_Level_0.pkl"]
    + ["ecml2026/example_curriculum.zip", "scenarios/olten.pkl", "scenarios/example_1_scenario.pkl"]
    * THOROUGH,
)
def test_identical_rows_on_public_files(name):
    assert_identical(EvaluationEpisodes(envs=data_path(name)).cases(), "ecml2026")


def test_identical_rows_from_the_middle_of_an_episode_and_under_five_actions(tmp_path):
    env, player = generate_env(n_agents=10, seed=3, malfunction_interval=60), load(POLICIES[0])
    for _ in range(50):
        env.step(player.actions(env))
    cases = EvaluationEpisodes(envs=save_env(env, tmp_path / "env.pkl")).cases()
    assert_identical(cases, "default", [*POLICIES, spec_of("random", observation="tree")])


def test_the_draws_follow_flatlands_round_the_end_of_its_ring():
    env = crowded_loop(0, breakdowns=(0.3, 1, 2))
    env.step({})
    (effect,) = exact.effects_of(env.effects_generator)
    effect.malfunction_generator._rand_idx = RING_SIZE - 41
    (episode, draws), mirror = exact.read_exact_episode(env), Mirror(env)
    for _ in range(20):
        draws.strike(episode)
        episode.trains["malfunction"] = np.maximum(episode.trains["malfunction"] - 1, 0)
        mirror.step({})
        np.testing.assert_array_equal(episode.trains["malfunction"], mirror.episode.trains["malfunction"])
    assert draws.generators[0].position == 79


@pytest.mark.parametrize(
    "choice",
    [
        *POLICIES,
        spec_of("random", observation="tree"),
        spec_of("shortest-path"),
        spec_of("first-come"),
        spec_of("ppg", lookahead=3),
    ],
    ids=lambda choice: choice.name,
)
def test_changing_all_later_breakdowns_changes_no_earlier_action(monkeypatch, choice):
    (case,), last_shared_step = EvaluationEpisodes(suite="starter", tests="1", levels=1).cases(), 30

    def history(changed):
        def changed_episode(*arguments):
            episode, draws = episode_cache.load_exact_episode(*arguments)
            generator, used = draws.generators[0], last_shared_step * len(episode.trains)
            hits = np.flatnonzero(draws.random.rand(RING_SIZE) < generator.probability)
            generator.hits = np.where(hits > used, hits + 3 * changed, hits)
            return episode, draws

        def watch(env, decisions, choices):
            arrays = b"".join(env.episode(0).trains[name].tobytes() for name in ("action", "malfunction"))
            steps.append((arrays, None if choices is None else choices.tolist()))

        monkeypatch.setattr(engines, "load_exact_episode", changed_episode)
        steps = []
        load(choice).play([case], "default", ExactEngine, watch)
        return steps

    one, other = history(False), history(True)
    assert one[: last_shared_step + 1] == other[: last_shared_step + 1]
    assert one != other


def engines_of(kit, tmp_path, *arguments):
    printed = kit("evaluate", *arguments, "--json", tmp_path / "out.json")
    return [
        policy["engine"] for policy in json.loads((tmp_path / "out.json").read_text())["policies"]
    ], printed


def test_a_class_that_may_read_the_environment_gets_the_stock_one(kit, refusal, tmp_path):
    used, printed = engines_of(kit, tmp_path, f"{USER}:Holds", f"{USER}:Records", *QUICK)
    assert used == ["compiled", "stock"]
    assert "Records plays in the slower stock environment, for a reset(env)" in printed
    assert "reset(env)" in refusal("evaluate", f"{USER}:Records", *QUICK, "--engine", "compiled")


@pytest.mark.parametrize(
    "flags",
    [
        ("--rewards", f"{USER}:Doubled"),
        ("--observation", "tests.release.user_code:Position"),
        ("--engine", "stock"),
    ],
)
def test_what_the_twin_cannot_do_goes_to_the_stock_environment(kit, tmp_path, flags):
    used, printed = engines_of(kit, tmp_path, "random", *QUICK, *flags)
    assert used == ["stock"]
    assert "episodes in the stock environment" in " ".join(printed.split())


def test_an_untested_flatland_is_not_simulated(kit, tmp_path, monkeypatch):
    monkeypatch.setattr(versions, "EXACT_VERSIONS", ())
    assert engines_of(kit, tmp_path, "random", *QUICK)[0] == ["stock"]


def test_each_file_gets_the_engine_that_is_exact_for_it(kit, refusal, tmp_path):
    effects = ConditionalMalfunctionEffectsGenerator(0.1, 1, 2)
    save_env(generate_env(seed=1), tmp_path / "set" / "plain.pkl")
    save_env(generate_env(seed=1, effects_generator=effects), tmp_path / "set" / "odd.pkl")
    command = ("random", "--envs", tmp_path / "set", "--processes", 1)
    used, printed = engines_of(kit, tmp_path, *command)
    assert used == ["mixed"]
    assert "odd plays in the slower stock environment, for the effects generator Conditional" in printed
    assert "odd needs" in refusal("evaluate", *command, "--engine", "compiled")


def test_episodes_are_cached_once_and_anew_if_their_file_changes_or_the_entry_is_damaged(
    kit, tmp_path, monkeypatch
):
    def run(policy):
        printed = kit("evaluate", policy, "--envs", file, "--processes", 1, "--csv", tmp_path / "out.csv")
        with (tmp_path / "out.csv").open() as table:
            return printed, next(csv.DictReader(table))["score"]

    monkeypatch.setattr("reinforcement_learning.scenarios.cache.cache_folder", lambda: tmp_path / "cache")
    file = save_env(generate_env(seed=1), tmp_path / "env.pkl")
    printed, score = run("random")
    assert "Preparing" in printed
    assert "Preparing" not in run("shortest-path")[0]
    entry = max((tmp_path / "cache").glob("*/*/*"), key=lambda path: path.stat().st_size)
    entry.write_bytes(entry.read_bytes()[:900])
    assert run("random")[1] == score
    assert entry.stat().st_size > 900
    save_env(generate_env(seed=2), file)
    assert run("random")[1] != score
