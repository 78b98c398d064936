"""Programs written for a release keep working, and the files that it wrote keep opening."""

import importlib.util
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from reinforcement_learning import DDDQNPolicy
from reinforcement_learning.learners import own_loop
from tests.helpers import require
from tests.release.program import FLAGS, run_program
from tests.release.record import (
    BUILDERS,
    EPISODES,
    RUNS,
    ending_of,
    resumed,
    scores_of,
    trace_of,
)

RELEASE = Path(__file__).parent / "f5ce22d"
EXPECTED = json.loads((RELEASE / "expected.json").read_text())
REPEATABLE = [name for name in RUNS if name != "workers"]


def assert_same_ending(found, expected):
    assert found["totals"] == expected["totals"]
    # Another processor may round differently.
    assert found["weights"] == pytest.approx(expected["weights"], rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("name", EXPECTED["scores"])
def test_its_files_play_to_the_same_scores(name):
    require(not name.endswith(".onnx") or importlib.util.find_spec("onnxruntime"), "needs the extra: onnx")
    path = RELEASE / name / "last.pt" if name in RUNS else RELEASE / name
    np.testing.assert_allclose(scores_of(path), EXPECTED["scores"][name], rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", REPEATABLE)
def test_its_runs_resume_to_the_same_weights(name):
    assert_same_ending(resumed(RELEASE / name), EXPECTED["resumed"][name])


def test_its_run_with_workers_resumes():
    ending, before = resumed(RELEASE / "workers"), EXPECTED["trained"]["workers"]
    assert ending["totals"][1] > before["totals"][1]
    assert ending["weights"] != before["weights"]


@pytest.mark.parametrize("name", REPEATABLE)
def test_its_configs_train_the_same_weights(kit, tmp_path, name):
    kit("train", "--config", RELEASE / name / "config.toml", "--out", tmp_path)
    assert_same_ending(ending_of(tmp_path), EXPECTED["trained"][name])


@pytest.mark.parametrize("name", RUNS)
def test_its_run_folders_are_described(kit, name):
    assert "Best evaluation" in kit("inspect", RELEASE / name)


def test_its_replay_buffer_opens_whole():
    policy = DDDQNPolicy(78, 3, type("Flags", (), {"buffer_size": 500, "batch_size": 32}))
    policy.load_replay_buffer(RELEASE / "dddqn" / "replay_buffer.pt")
    assert len(policy.memory) == 150
    assert policy.memory.sample()[0].abs().sum(dim=1).min() > 0


def test_a_policy_that_a_program_pickled_whole_acts_and_learns():
    policy = pickle.loads((RELEASE / "whole-policy.pickle").read_bytes())
    assert [policy.act(0, state) for state in np.eye(78)[:12]] == EXPECTED["program"]["files"][1:]
    loss = policy.loss
    for _ in range(FLAGS.batch_size):
        policy.step(0, np.ones(78), 0, 1.0, np.ones(78), False)
    assert policy.loss != loss


def test_a_program_on_its_public_names_sees_the_same(tmp_path, monkeypatch):
    # Two faults of PPO have been corrected since. With both put back, nothing else may differ.
    monkeypatch.setattr(FLAGS, "popart", False, raising=False)
    monkeypatch.setattr(own_loop, "MOST_REMEMBERED", 0)  # So `step` takes the network's probability.
    for part, numbers in run_program(tmp_path).items():
        exact = all(number == int(number) for number in numbers)
        assert numbers == pytest.approx(EXPECTED["program"][part], rel=0 if exact else 1e-4), part


@pytest.mark.parametrize("episode", EPISODES)
@pytest.mark.parametrize("builder", BUILDERS)
def test_its_builders_give_the_same_values_masks_and_actions(builder, episode):
    with np.load(RELEASE / f"{builder}-{episode}.npz") as expected:
        assert expected["asked"].sum() > 20
        for name, found in trace_of(builder, episode).items():
            np.testing.assert_array_equal(found, expected[name], name)
