import importlib.util

import numpy as np
import pytest

import reinforcement_learning as kit
from tests.helpers import generate_env, require

SMALL = {"suite": "quick", "tests": "0", "maps": 2}


@pytest.fixture(autouse=True)
def needs_pettingzoo():
    require(importlib.util.find_spec("pettingzoo"), "needs the extra: pettingzoo")


@pytest.mark.parametrize(
    "options", [{}, {"observation": "tree"}, {"observation": "neighbours", "tests": "0-2"}]
)
def test_passes_pettingzoos_own_tests(options):
    from pettingzoo.test import parallel_api_test, parallel_seed_test

    parallel_api_test(kit.parallel_env(**SMALL | options), num_cycles=400)
    parallel_seed_test(lambda: kit.parallel_env(**SMALL | options), num_cycles=100)


def test_arrival_terminates_the_step_limit_truncates_and_rewards_add_up_to_the_score():
    env = kit.parallel_env(
        **SMALL, arrival_bonus=0, track_toll=0, deadlock_penalty=0, standing_cost=0, blame=0
    )
    (observations, _), endings, total = env.reset(seed=1), {}, 0.0
    while env.agents:
        assert env.state() in env.state_space
        assert all(observations[agent] in env.observation_space(agent) for agent in env.agents)
        actions = {agent: observations[agent]["action_mask"].argmax() for agent in env.agents}
        observations, rewards, terminated, truncated, infos = env.step(actions | {"train_0": 2})
        endings |= {agent: (terminated[agent], truncated[agent]) for agent in terminated}
        total += sum(rewards.values())
    assert endings["train_0"] == (False, True)
    assert list(endings.values()).count((True, False)) == 4 * infos["train_0"]["arrived"] > 0
    assert 1 + total / 4 == pytest.approx(infos["train_0"]["score"])
    with pytest.raises(kit.KitError, match="reset"):
        env.step({})


@pytest.mark.parametrize("builder", ["RouteObservation", "TreeObservation"])
def test_the_builders_work_under_flatlands_own_wrapper(builder):
    from flatland.ml.pettingzoo.wrappers import PettingzooFlatland

    env = PettingzooFlatland(generate_env(seed=1, obs_builder_object=getattr(kit, builder)())).parallel_env()
    env.reset(seed=1)
    for _ in range(30):
        observations = env.step(dict.fromkeys(env.agents, 2))[0]
    assert all(values in env.observation_space(agent) for agent, values in observations.items())
    assert np.any(list(observations.values()))
