import numpy as np
import pytest
from flatland.envs.observations import TreeObsForRailEnv
from flatland.envs.predictions import ShortestPathPredictorForRailEnv

from reinforcement_learning import TreeObservation
from reinforcement_learning.scenarios.env_files import EnvFile
from reinforcement_learning.stock.reward_classes import new_rewards
from tests.helpers import crowded_loop, data_path, generate_env, varied_env
from tests.observations.stock_tree import normalised
from tests.railway.twin_check import play_on_both


def assert_equal_trees(env, depth, every, most_steps=250):
    stock, ours = TreeObsForRailEnv(depth, ShortestPathPredictorForRailEnv(30)), TreeObservation(depth)
    stock.reset(env)
    ours.reset(env)
    handles = env.get_agent_handles()
    for step, _ in enumerate(play_on_both(env, "sensible", 0, most_steps)):
        if step % every == 0:
            expected, found = stock.get_many(handles), ours.get_many(handles)
            for handle in handles:
                np.testing.assert_allclose(
                    found[handle], normalised(expected[handle], depth), atol=1e-6, rtol=0
                )


@pytest.mark.parametrize("seed", range(9))
def test_equals_the_stock_tree_on_generated_maps(seed):
    assert_equal_trees(varied_env(seed), depth=1 + seed % 3, every=7)


@pytest.mark.parametrize("seed", range(6))
def test_equals_the_stock_tree_at_dead_ends(seed):
    assert_equal_trees(crowded_loop(seed, trains=3, breakdowns=(0.03, 1, 5)), depth=1 + seed % 3, every=1)


def test_equals_the_stock_tree_on_a_tall_map_where_its_cell_numbers_collide():
    env = generate_env(n_agents=30, x_dim=25, y_dim=70, n_cities=6, seed=2, rewards=new_rewards("default"))
    assert_equal_trees(env, depth=2, every=10)


def test_equals_the_stock_tree_with_a_train_that_can_never_depart():
    env = generate_env(
        n_agents=80, x_dim=60, y_dim=60, n_cities=17, seed=5068, rewards=new_rewards("default")
    )
    assert_equal_trees(env, depth=2, every=50, most_steps=101)


# Not Olten: its tracks run off the map, and the stock tree crashes there.
@pytest.mark.parametrize("name", ["ecml2026/level_0_scenario_1.pkl", "scenarios/Test_2_Level_0.pkl"])
def test_equals_the_stock_tree_on_public_files(name):
    assert_equal_trees(EnvFile(data_path(name)).open(new_rewards("default")), depth=2, every=20)


def test_sizes_are_the_starter_kits():
    assert [TreeObservation(depth).size for depth in (1, 2, 3)] == [55, 231, 935]
