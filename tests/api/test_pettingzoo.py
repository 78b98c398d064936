import importlib.util
import pickle

import numpy as np
import pytest

import reinforcement_learning as kit
from tests.helpers import EAST, LINE, WEST, drawn_env, generate_env, require, save_env, train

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


def test_arrival_and_the_step_limit_terminate_and_rewards_add_up_to_the_score():
    env = kit.parallel_env(
        **SMALL, arrival_bonus=0, track_toll=0, deadlock_penalty=0, standing_cost=0, blame=0
    )
    (observations, _), endings, total = env.reset(seed=1), {}, 0.0
    while env.agents:
        assert env.state() in env.state_space
        assert all(observations[agent] in env.observation_space(agent) for agent in env.agents)
        actions = {agent: observations[agent]["action_mask"].argmax() for agent in env.agents}
        observations, rewards, terminated, truncated, infos = env.step(actions | {"train_0": 2})
        endings |= {agent: (terminated[agent], infos[agent]["has_arrived"]) for agent in terminated}
        assert not any(truncated.values())
        total += sum(rewards.values())
    assert endings["train_0"] == (True, False)
    assert list(endings.values()).count((True, True)) == 4 * infos["train_0"]["arrived"] > 0
    assert 1 + total / 4 == pytest.approx(infos["train_0"]["score"])
    with pytest.raises(kit.KitError, match="reset"):
        env.step({"train_0": 0})


def hold_or_go(env, observations, held=()):
    return {
        agent: 2 if agent in held else observations[agent]["action_mask"].argmax() for agent in env.agents
    }


def test_a_train_that_arrives_in_the_last_step_does_not_hide_the_end(tmp_path):
    trains = [train((0, 1), EAST, (0, 4), due=50), train((0, 10), WEST, (0, 8), due=50)]
    kinds = set()
    for limit in range(4, 9):
        file = save_env(drawn_env(LINE, trains, step_limit=limit), tmp_path / f"{limit}.pkl")
        env = kit.parallel_env(envs=file)
        observations, _ = env.reset()
        while env.agents:
            observations, _, terminated, truncated, infos = env.step(
                hold_or_go(env, observations, ["train_1"])
            )
        assert all(terminated.values()) and not any(truncated.values())
        kinds.add(infos.get("train_0", {}).get("has_arrived"))
    assert kinds == {False, True, None}  # It is late, arrives in the last step, or has arrived before.


def test_every_episode_begins_with_all_agents_and_copies_play_other_episodes():
    env, counts = kit.parallel_env(**SMALL | {"tests": "0-2"}), set()
    for seed in range(16):
        observations, _ = env.reset(seed=seed)
        assert list(observations) == env.possible_agents
        _, _, terminated, _, _ = env.step(hold_or_go(env, observations))
        counts.add(len(env.agents))
        assert len(env.agents) == env.state()[2::14].sum() == list(terminated.values()).count(False)
    assert len(counts) == 3
    copies = [pickle.loads(pickle.dumps(env)) for _ in range(3)]
    assert len({(own.reset(), own.state().tobytes())[1] for own in copies}) > 1


def test_it_renders_frames_of_one_size_that_show_the_trains():
    env = kit.parallel_env(**SMALL, render_mode="rgb_array")
    observations, _ = env.reset(seed=0)
    empty = env.render()
    while not env.state()[3::14].any():
        observations = env.step(hold_or_go(env, observations))[0]
    green = [np.all(frame[:540] == (0x12, 0x96, 0x6F), axis=2).sum() for frame in (empty, env.render())]
    assert green[1] > green[0]
    env.reset(seed=3)
    assert env.render().shape == empty.shape
    assert kit.parallel_env(**SMALL, render_mode=None).render() is None


def test_gym_env_passes_gymnasiums_own_check():
    from gymnasium.utils.env_checker import check_env

    check_env(kit.gym_env(**SMALL, render_mode="rgb_array"), skip_close_check=True)


@pytest.mark.parametrize("observation", ["route", "tree"])
def test_gym_env_steps_through_the_decisions_of_a_vector_env_and_pays_the_team(observation):
    flags = SMALL | {"observation": observation, "tests": "1", "seed": 5}
    vector, expected, outcomes, paid = kit.VectorEnv(episodes=1, **flags), [], [], 0.0
    decisions = vector.reset()
    while not outcomes:
        expected += zip(decisions.step, decisions.handle, map(bytes, decisions.observation), strict=True)
        decisions, _, outcomes = vector.step(decisions.mask.argmax(axis=1))
    env, seen, is_over = kit.gym_env(**flags), [], False
    values, info = env.reset()
    while not is_over:
        seen.append((info["step"], info["handle"], bytes(values)))
        values, reward, is_over, truncated, info = env.step(env.action_masks().argmax())
        paid += reward
    assert (seen, truncated, info["score"]) == (expected, False, outcomes[0].score)
    assert paid == pytest.approx(vector._env.assembler.episode_returns(0, outcomes[0].trains).mean())
    with pytest.raises(kit.KitError, match="reset"):
        env.step(0)


@pytest.mark.parametrize("builder", ["RouteObservation", "TreeObservation"])
def test_the_builders_work_under_flatlands_own_wrapper(builder):
    from flatland.ml.pettingzoo.wrappers import PettingzooFlatland

    env = PettingzooFlatland(generate_env(seed=1, obs_builder_object=getattr(kit, builder)())).parallel_env()
    env.reset(seed=1)
    for _ in range(30):
        observations = env.step(dict.fromkeys(env.agents, 2))[0]
    assert all(values in env.observation_space(agent) for agent, values in observations.items())
    assert np.any(list(observations.values()))
