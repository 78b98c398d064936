from unittest import mock

import numpy as np
import pytest
from flatland.envs.observations import TreeObsForRailEnv
from flatland.envs.predictions import ShortestPathPredictorForRailEnv
from flatland.envs.step_utils.states import TrainState

from reinforcement_learning import DDDQNPolicy, TreeObservation
from reinforcement_learning.observations.registry import BuilderSettings, make_builder
from reinforcement_learning.scenarios.env_files import EnvFile
from reinforcement_learning.stock.reward_classes import new_rewards
from tests.helpers import crowded_loop, data_path, generate_env, player_of, varied_env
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


class MendedTree(TreeObsForRailEnv):
    """flatland-rl's, with its comparison mended, and with arrived trains gone from the map."""

    def get(self, handle=0):
        arrived = [agent.state == TrainState.DONE for agent in self.env.agents]
        self.predicted_pos = {step: np.where(arrived, -1, own) for step, own in self.predicted_pos.items()}
        with mock.patch("flatland.envs.observations.fast_delete", np.delete):
            return super().get(handle)


@pytest.mark.parametrize("seed", range(4))
def test_version_2_equals_the_stock_tree_with_its_conflicts_mended(seed):
    env = generate_env(seed=seed, n_agents=15, n_cities=3, rewards=new_rewards("default"))
    stock, conflicts = MendedTree(2, ShortestPathPredictorForRailEnv(30)), 0
    ours, newest = (make_builder(BuilderSettings(observation=f"tree-v{version}")) for version in (2, 3))
    for builder in (stock, ours, newest):
        builder.reset(env)
    handles = env.get_agent_handles()
    for step, _ in enumerate(play_on_both(env, "sensible", 0, 150)):
        if step % 5 == 0:
            expected, found, more = (builder.get_many(handles) for builder in (stock, ours, newest))
            for handle, agent in enumerate(env.agents):
                if agent.state != TrainState.DONE:
                    np.testing.assert_allclose(
                        found[handle], normalised(expected[handle], 2), atol=1e-6, rtol=0
                    )
                conflicts += (abs(found[handle][9:126:6]) < 1).sum()
                new = np.isin(np.arange(231), [*range(6), 147, 148])
                np.testing.assert_array_equal(more[handle][~new], found[handle][~new])
                assert not found[handle][new].any()
                view = newest.view()
                train = view.trains[handle]
                left, ahead = view.after(train.node, 1), view.after(train.node, 2)
                saved = view.distances[train.goal, ahead] - view.distances[train.goal, left]
                assert ahead < 0 or np.sign(more[handle][147]) == np.sign(saved) * (left >= 0)
                assert more[handle][0] == agent.state.is_on_map_state()
                assert more[handle][4] == pytest.approx(float(agent.speed_counter.max_speed))
    assert conflicts > 20


def test_files_that_name_no_observation_keep_the_tree_and_the_control_that_they_knew(tmp_path):
    DDDQNPolicy(231, 5).save(tmp_path / "own-loop.pt")
    starter = data_path("starter-kit/double_dueling_dqn_20000.pth")
    layouts = [player_of(path).builder.layout() for path in (tmp_path / "own-loop.pt", starter)]
    assert [(layout.version, layout.control) for layout in layouts] == [
        (1, "five-actions"),
        (2, "five-actions"),
    ]
