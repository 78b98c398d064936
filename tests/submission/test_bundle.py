import importlib.util
import json
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from reinforcement_learning import evaluate
from reinforcement_learning.api.evaluating import load_policy
from reinforcement_learning.policies.onnx_policy import OnnxPolicy
from reinforcement_learning.policies.player import seed_global_generators
from reinforcement_learning.stock.client import Client
from reinforcement_learning.submission.entry import _settings_from_variables
from tests.helpers import (
    EXAMPLES,
    OWN_CODE,
    PIN,
    SMALL_RUN,
    generate_env,
    require,
    run_kit,
    save_env,
)
from tests.learners.variants import flags_of

PLAY = """
import os, sys
import submission, reinforcement_learning
from flatland.envs.persistence import RailEnvPersister
assert reinforcement_learning.__file__.startswith(os.getcwd())
policy = submission.SubmissionPolicy()
env, _ = RailEnvPersister.load_new(sys.argv[1], obs_builder=submission.SubmissionObservation())
while not env.dones["__all__"]:
    env.step(policy.act_many(env.get_agent_handles(), observations=[env]))
print(sum(agent.state == 6 for agent in env.agents) / len(env.agents), "torch" in sys.modules)
"""


def play_bundle(bundle, env_file):
    """The share that arrived, and whether torch was imported."""
    variables = {**os.environ, "PYTHONPATH": ""}
    done = subprocess.run(
        [sys.executable, "-c", PLAY, env_file], cwd=bundle, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    arrived, torch_was_imported = done.stdout.split()
    return float(arrived), torch_was_imported == "True"


@pytest.fixture
def env_file(tmp_path):
    return save_env(generate_env(seed=3), tmp_path / "env.pkl")


def arrived_in_evaluate(kit, policy, env_file):
    kit("evaluate", policy, "--envs", env_file, "--json", env_file.with_suffix(".json"))
    return json.loads(env_file.with_suffix(".json").read_text())["policies"][0]["arrived"]


def test_a_planner_bundle_needs_no_torch(kit, refusal, tmp_path, env_file):
    kit("bundle", "planner", "--plan-rounds", 5, "--repair-rounds", 1, *PIN, "--out", tmp_path / "bundle")
    (expected,) = evaluate("planner", envs=env_file, plan_rounds=5, repair_rounds=1)
    assert play_bundle(tmp_path / "bundle", env_file) == (expected["arrived"], False)
    dockerfile, requirements = (
        (tmp_path / "bundle" / name).read_text() for name in ("Dockerfile", "requirements.txt")
    )
    assert "torch" not in dockerfile + requirements
    assert all(re.fullmatch(r"[\w-]+==[\d.]+", line) for line in requirements.split())
    assert "ENV POLICY=submission.SubmissionPolicy" in dockerfile
    assert json.loads((tmp_path / "bundle" / "bundle.json").read_text())["settings"]["effort"] == "contest"
    (bundled,) = evaluate(tmp_path / "bundle", envs=env_file)
    assert (bundled["policy"], bundled["score"]) == (str(tmp_path / "bundle"), expected["score"])
    assert "is a bundle already" in refusal("bundle", tmp_path / "bundle", *PIN, "--out", tmp_path / "again")
    assert "not empty" in refusal("bundle", "planner", *PIN, "--out", tmp_path / "bundle")


@pytest.mark.slow
def test_a_checkpoint_bundle_plays_as_the_checkpoint_does(kit, tmp_path, env_file):
    assert "Warning" not in kit("bundle", "ppo", *PIN, "--out", tmp_path / "bundle")
    assert play_bundle(tmp_path / "bundle", env_file) == (arrived_in_evaluate(kit, "ppo", env_file), True)
    assert arrived_in_evaluate(kit, tmp_path / "bundle", env_file) == arrived_in_evaluate(
        kit, "ppo", env_file
    )
    assert "whl/cpu torch==" in (tmp_path / "bundle" / "Dockerfile").read_text()


@pytest.mark.slow
def test_a_users_class_is_bundled_with_the_modules_and_packages_that_it_imports_and_no_torch(
    tmp_path, env_file
):
    home = tmp_path / "home"
    (home / "team").mkdir(parents=True)
    (home / "team" / "__init__.py").write_text("")
    (home / "utils.py").write_text("import rich\nGO = 0\n")
    (home / "team" / "driver.py").write_text(
        "import utils\nfrom reinforcement_learning import Policy\n\n"
        "class Eager(Policy):\n"
        "    def __init__(self, in_parameters):\n        assert in_parameters.buffer_size\n"
        "    def act(self, handle, state, eps=0.0):\n        return utils.GO\n"
    )
    assert (
        run_kit("bundle", "team.driver:Eager", *PIN, "--out", tmp_path / "bundle", cwd=home).returncode == 0
    )
    arrived, has_torch = play_bundle(tmp_path / "bundle", env_file)
    assert (arrived > 0, has_torch) == (True, False)
    assert "rich==" in (tmp_path / "bundle" / "requirements.txt").read_text()


@pytest.mark.slow
def test_a_users_network_and_features_are_bundled(kit, tmp_path, env_file, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    own = (
        "--observation",
        "neighbours",
        "--network",
        "my_network:Transformer",
        "--features",
        "my_kernels:rivals",
    )
    kit("train", *SMALL_RUN, *own, "--decisions", 9, "--evaluations", 0, "--out", tmp_path / "run")
    kit("bundle", tmp_path / "run", *PIN, "--out", tmp_path / "bundle")
    assert play_bundle(tmp_path / "bundle", env_file) == (
        arrived_in_evaluate(kit, tmp_path / "run", env_file),
        True,
    )


@pytest.fixture
def needs_onnx():
    require(all(map(importlib.util.find_spec, ("onnxscript", "onnxruntime"))), "needs the extra: onnx")


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        *map(flags_of, ("ppo", "ppg-detach-ewma-recurrent", "dmc-history")),
        [*flags_of("dddqn"), "--network", "attention"],
        [*flags_of("ppg-dual-recurrent"), *OWN_CODE],
    ],
    ids=["ppo", "ppg", "dmc", "dddqn-attention", "own-code"],
)
def test_onnx_outputs_match_torchs_at_any_batch_size(kit, tmp_path, needs_onnx, options):
    kit("train", *SMALL_RUN, *options, "--decisions", 5000, "--evaluations", 0, "--out", tmp_path)
    kit("export", tmp_path / "last.pt", "--onnx", tmp_path / "policy.onnx")
    learner, exported = load_policy(tmp_path / "last.pt"), OnnxPolicy(tmp_path / "policy.onnx")
    builder = learner.builder
    random, recurrent_size = np.random.default_rng(0), exported.description.recurrent_size
    for rows in (1, 2, 37):
        # No flag is negative, and negative ones would let attention divide by nearly 0.
        observation = random.uniform(0, 1, (rows, builder.size)).astype(np.float32)
        hidden = random.uniform(-0.5, 0.5, (rows, recurrent_size)).astype(np.float32)
        expected = learner.outputs(observation, hidden)
        for ours, theirs in zip(exported.outputs(observation, hidden), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=0)


@pytest.mark.slow
def test_an_onnx_bundle_plays_as_the_checkpoint_does_without_torch(
    kit, refusal, tmp_path, env_file, needs_onnx
):
    kit("export", "ppo", "--onnx", tmp_path / "ppo.onnx")
    kit("bundle", tmp_path / "ppo.onnx", *PIN, "--out", tmp_path / "bundle")
    assert play_bundle(tmp_path / "bundle", env_file) == (arrived_in_evaluate(kit, "ppo", env_file), False)
    assert "torch" not in (tmp_path / "bundle" / "requirements.txt").read_text()
    assert "cannot be exported" in refusal("export", "random", "--onnx", tmp_path / "random.onnx")


def test_a_greedy_checkpoint_is_greedy_as_an_onnx_file(kit, tmp_path, needs_onnx):
    kit("export", "ppo-dispatch", "--onnx", tmp_path / "ppo.onnx")
    rows = evaluate(["ppo-dispatch", str(tmp_path / "ppo.onnx")], tests="3", levels=1, processes=1)
    assert rows[0]["score"] == rows[1]["score"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--platform", "post-ecml2026"), "does not publish its flatland-rl"),
        ((*PIN, "--total-hours", 3), "needs a benchmark"),
        (("--platform", "ecml2026", "--rewards", "default"), "needs --rewards ecml2026"),
        (("--flatland", "5.0.0"), "not supported"),
        ((*PIN, "--envs", "any.pkl"), "Add --check"),
        ((), "Choose --platform flatland3 or post-ecml2026 or ecml2026, or a version"),
    ],
)
def test_flags_that_cannot_act_are_refused(refusal, tmp_path, flags, cause):
    assert cause in refusal("bundle", "planner", *flags, "--out", tmp_path)


@pytest.mark.slow
def test_a_submission_takes_one_thread_unless_asked_otherwise():
    program = (
        "import torch; from reinforcement_learning.submission import SubmissionPolicy; "
        "SubmissionPolicy(); print(torch.get_num_threads())"
    )
    variables = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    for asked, threads in (({}, b"1"), ({"OMP_NUM_THREADS": "2"}, b"2")):
        own = variables | asked | {"FLATLAND_KIT_POLICY": "ppo"}
        assert subprocess.check_output([sys.executable, "-c", program], env=own).strip() == threads


def test_the_redis_clients_channels_do_not_follow_the_global_generator():
    client, names = SimpleNamespace(namespace="flatland-rl", service_id=1), set()
    for _ in range(2):
        seed_global_generators(0)
        names.add(Client._generate_response_channel(client))
    assert len(names) == 2


def test_an_empty_mask_reaches_a_submission(monkeypatch):
    assert _settings_from_variables().mask is None
    monkeypatch.setenv("FLATLAND_KIT_MASK", "")
    assert _settings_from_variables().plain()["mask"] == ""
