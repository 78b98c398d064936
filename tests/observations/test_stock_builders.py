"""Other people's builders, entries and policies get what flatland-rl's own loop and runner give them."""

import json
import os
from functools import partial

import numpy as np
import pytest

from reinforcement_learning import (
    Policy,
    RouteObservation,
    VectorEnv,
    bundle,
    evaluate,
    kernel,
    load_policy,
    train,
)
from reinforcement_learning.common.user_code import name_of
from reinforcement_learning.submission import SubmissionObservation, SubmissionPolicy
from tests.helpers import PIN, ROOT, generate_env, run_kit, same_weights, save_env
from tests.observations.plain_builders import OneOfThree, Ticking, TickingForEach, WholeMap, make_builder

ONE = {"suite": "quick", "tests": "0", "levels": 1, "processes": 1}
THREE = {"trains": 3, "size": "30x30"}
BRIEF = {"maps": 2, "decisions": 60, "evaluations": 1, "n_evaluation_episodes": 1, "final_levels": 0}
make_route = partial(RouteObservation, version=2)


@pytest.mark.parametrize("builder", [Ticking, TickingForEach, make_builder])
def test_a_builder_is_called_once_after_every_step_for_all_trains(builder):
    env = VectorEnv(suite="quick", tests="0", episodes=2, observation=builder)
    decisions, ended = env.reset(), 0
    while ended < 3:
        assert decisions.observation.tolist() == [[step, step, 4] for step in decisions.step]
        decisions, _, outcomes = env.step(decisions.mask.argmax(axis=1))
        ended += len(outcomes)


def test_a_builder_that_keeps_time_resumes_exactly(tmp_path):
    flags = {"suite": "quick", "tests": "0", "observation": Ticking, "evaluations": 0, "final_levels": 0}
    flags |= {"rollout_size": 64, "learning_rate_schedule": "constant", "concurrent_trains": 8}
    whole = train(**flags, decisions=200, out=tmp_path / "whole")
    train(resume=train(**flags, decisions=90, out=tmp_path / "parts"), decisions=200)
    assert same_weights(whole, tmp_path / "parts")


class Checking:
    """An entry that reaches its builder through the environment."""

    calls = 0

    def act_many(self, handles, observations, **kwargs):
        for env, ticks in observations:
            assert env.obs_builder.ticks == ticks == env._elapsed_steps
        Checking.calls += 1
        return dict.fromkeys(handles, 2)


class WithEnv(Ticking):
    def get_many(self, handles=None):
        return {handle: (self.env, seen[0]) for handle, seen in super().get_many(handles).items()}


def make_with_env():
    return WithEnv()


@pytest.mark.parametrize("builder", [WithEnv, make_with_env])
def test_an_entrys_builder_is_the_environments(builder):
    Checking.calls = 0
    (row,) = evaluate(Checking, observation=builder, **ONE)
    assert Checking.calls == row["steps"]


def test_so_it_is_in_a_submission_whose_runner_keeps_its_own(monkeypatch):
    monkeypatch.setenv("FLATLAND_KIT_POLICY", name_of(Checking))
    monkeypatch.setenv("FLATLAND_KIT_OBSERVATION", name_of(WithEnv))
    policy, env = SubmissionPolicy(), generate_env(seed=1, obs_builder_object=SubmissionObservation())
    observations, Checking.calls = env.obs_dict, 0
    for _ in range(20):
        observations = env.step(policy.act_many(list(observations), list(observations.values())))[0]
    assert Checking.calls == 20


def test_a_function_may_make_one_of_the_kits_builders():
    assert VectorEnv(suite="quick", maps=2, observation=f"{__name__}:make_route").size == 96


@kernel
def one_speed_each(view, handle):
    return view.trains["max_speed"] * 1.0


@kernel
def one_of_three(view, handle):
    return np.eye(3)[handle]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("observation", "size"), [(WholeMap, 900), (OneOfThree, 3), (one_speed_each, 3), (one_of_three, 3)]
)
def test_an_observation_for_one_size_trains_loads_and_plays(tmp_path, observation, size):
    run = train(**THREE, **BRIEF, observation=observation, out=tmp_path)
    assert load_policy(run).builder.size == size
    assert len(evaluate([run, "random"], **THREE, observation=observation, levels=1, processes=1)) >= 2


@pytest.mark.slow
def test_such_an_observation_is_bundled_with_a_scenario_that_it_fits(tmp_path):
    run = train(**THREE, **BRIEF, observation=OneOfThree, out=tmp_path / "run")
    file = save_env(generate_env(n_agents=3, seed=1), tmp_path / "three.pkl")
    assert (bundle(run, flatland=PIN[1], envs=file, out=tmp_path / "bundle") / "policy.pt").exists()


class Counting(Policy):
    trains = []  # noqa: RUF012

    def act_batch(self, decisions, eps=0.0):
        self.trains.append(len(decisions.view(decisions.episode[0]).trains))
        return decisions.mask.argmax(axis=1)


@kernel
def only_for_three(view, handle):
    return np.ones(3)[len(view.trains) - 1]


def test_a_policy_a_teacher_and_a_reward_term_meet_only_the_users_episodes(tmp_path):
    Counting.trains.clear()
    evaluate(Counting, **THREE, levels=1, processes=1)
    train(**THREE, **BRIEF, policy="bc", teacher=Counting, reward_terms=only_for_three, out=tmp_path)
    assert set(Counting.trains) == {3}


STILL = "class Entry:\n    def act_many(self, handles, **_):\n        return dict.fromkeys(handles, {})\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "has_namesake"), [("theirs.policy:Entry", True), ("theirs.policy.Entry", False)]
)
def test_the_working_folders_copy_of_a_package_wins(tmp_path, name, has_namesake):
    for place, action in (("installed", 2), ("fork", 0)):
        (tmp_path / place / "theirs").mkdir(parents=True)
        (tmp_path / place / "theirs/__init__.py").touch()
        (tmp_path / place / "theirs/policy.py").write_text(STILL.format(action))
    if has_namesake:  # As a starter kit does.
        (tmp_path / "fork/reinforcement_learning").mkdir()
        (tmp_path / "fork/reinforcement_learning/__init__.py").touch()
    places = os.pathsep.join(map(str, [ROOT, tmp_path / "installed"]))
    run = partial(run_kit, cwd=tmp_path / "fork", PYTHONSAFEPATH="1", PYTHONPATH=places)
    done = run("evaluate", name, "--suite", "quick", "--levels", 4, "--processes", 2, "--json", "out.json")
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "fork/out.json").read_text())["policies"][0]["arrived"] == 0
    if not has_namesake:
        assert run("bundle", name, *PIN, "--out", tmp_path / "bundle").returncode == 0
        assert (tmp_path / "bundle/theirs/policy.py").read_text() == STILL.format(0)
