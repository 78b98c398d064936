import os
from fractions import Fraction

import numpy as np
import pytest
from flatland.envs.malfunction_effects_generators import IntermediateStopMalfunctionEffectsGenerator

from reinforcement_learning.railway.episode import BROKEN, FORWARD, STOP, STOPPED
from reinforcement_learning.railway.simulator import draw_malfunctions, step
from reinforcement_learning.scenarios.env_files import EnvFile, find_env_files
from reinforcement_learning.stock.mirror import Mirror
from reinforcement_learning.stock.reward_classes import new_rewards
from tests.helpers import (
    EAST,
    LINE,
    NORTH,
    SOUTH,
    WEST,
    crowded_loop,
    data_path,
    drawn_env,
    generate_env,
    grid_of,
    train,
    varied_env,
)
from tests.railway.twin_check import play_on_both

THOROUGH = bool(os.environ.get("FLATLAND_KIT_THOROUGH"))
STYLES = ("sensible", "random", "invalid")


@pytest.mark.parametrize("seed", range(300 if THOROUGH else 18))
def test_twin_equals_stock_on_generated_episodes(seed):
    assert list(play_on_both(varied_env(seed), STYLES[seed % 3], seed))


@pytest.mark.parametrize("seed", range(150 if THOROUGH else 18))
def test_twin_equals_stock_at_dead_ends_and_symmetric_switches(seed):
    gradual = {"acceleration_delta": Fraction(1, 2), "braking_delta": Fraction(-1, 4)} if seed % 2 else {}
    env = crowded_loop(seed, trains=2 + seed % 5, rewards="ecml2026", breakdowns=(0.03, 1, 5), **gradual)
    assert list(play_on_both(env, STYLES[seed % 3], seed))


@pytest.mark.slow
@pytest.mark.parametrize("style", STYLES if THOROUGH else STYLES[:1])
@pytest.mark.parametrize("rewards", ["default", "ecml2026"] if THOROUGH else ["ecml2026"])
@pytest.mark.parametrize(
    "name",
    [
        "ecml2026/level_0_scenario_1.pkl",
        "ecml2026/example_curriculum.zip",
        "scenarios/example_1_scenario.pkl",
        "scenarios/example_2_scenario.pkl",
        "scenarios/olten.pkl",
        "scenarios/Test_2_Level_0.pkl",
    ],
)
def test_twin_equals_stock_on_public_files(name, rewards, style):
    files = find_env_files(data_path(name))
    for file in files if THOROUGH else files[-1:]:
        most_steps = None if THOROUGH or "scenarios/example" not in name else 300
        assert list(play_on_both(file.open(new_rewards(rewards)), style, 0, most_steps))


def test_twin_equals_stock_with_a_train_that_can_never_depart():
    env = generate_env(
        n_agents=80, x_dim=60, y_dim=60, n_cities=17, seed=5068, rewards=new_rewards("default")
    )
    assert not env.rail.is_valid_configuration(env.agents[4].initial_configuration)
    *_, twin = play_on_both(env, "sensible", 0)
    assert twin.trains[4].node < 0


def test_twin_takes_over_a_file_saved_in_mid_episode(tmp_path):
    from flatland.envs.persistence import RailEnvPersister

    env = generate_env(n_agents=10, seed=3, rewards=new_rewards("default"))
    list(play_on_both(env, "sensible", 0, most_steps=60))
    RailEnvPersister.save(env, str(tmp_path / "mid.pkl"))
    loaded = EnvFile(tmp_path / "mid.pkl").open(new_rewards("default"))
    assert any(agent.current_configuration for agent in loaded.agents)
    assert list(play_on_both(loaded, "sensible", 1))


def drive(episode, action, steps):
    for _ in range(steps):
        episode.trains["action"] = action
        step(episode)
    return episode


def test_a_head_on_pair_and_its_queue_are_deadlocked_but_not_the_train_that_leaves():
    trains = [train((0, 3), EAST, (0, 10)), train((0, 6), WEST, (0, 1)), train((0, 2), EAST, (0, 10)),
              train((0, 7), EAST, (0, 10), speed=0.25)]  # fmt: skip
    episode = drive(Mirror(drawn_env(LINE, trains)).episode, FORWARD, 4)
    assert episode.trains["deadlocked"].tolist() == [True, True, True, False]


def test_a_full_ring_is_no_deadlock():
    ring = grid_of([(0, 0), (0, 1), (1, 1), (1, 0), (0, 0), (0, 1)], shape=(2, 6))
    ring |= grid_of([(0, 3), (0, 5)], shape=(2, 6))
    places = [((0, 0), NORTH), ((0, 1), EAST), ((1, 1), SOUTH), ((1, 0), WEST)]
    episode = drive(Mirror(drawn_env(ring, [train(*place, (0, 4)) for place in places])).episode, FORWARD, 2)
    before = episode.trains["node"].copy()
    assert not drive(episode, FORWARD, 1).trains["deadlocked"].any()
    assert (episode.trains["node"] == np.roll(before, -1)).all()


def drawn_durations(episode, draws):
    durations = []
    for _ in range(draws):
        draw_malfunctions(episode)
        durations.append(episode.trains["malfunction"].copy())
        episode.trains["malfunction"] = 0
    return np.array(durations)


def test_breakdowns_come_at_flatlands_rate_and_last_one_step_more_than_drawn():
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 9))], breakdowns=(0.5, 2, 4))
    durations = drawn_durations(Mirror(env).episode, 20_000)
    assert (durations > 0).mean() == pytest.approx(1 - np.exp(-0.5), abs=0.01)
    assert set(durations.ravel()) == {0, 3, 4, 5}


def test_delays_strike_only_trains_that_stand_at_their_own_waypoints():
    trains = [train((0, 1), EAST, (0, 10), stops=[([((0, 2), EAST)], 9, 9)]), train((0, 5), EAST, (0, 10))]
    env = drawn_env(LINE, trains, effects_generator=IntermediateStopMalfunctionEffectsGenerator(50, 2, 2))
    episode = drive(drive(Mirror(env).episode, FORWARD, 3), STOP, 2)
    assert episode.trains["state"].tolist() == [BROKEN, STOPPED]
