import csv
import importlib.util
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import reinforcement_learning as kit
from reinforcement_learning import KitError, Planner, VectorEnv, evaluate, load_policy, train
from tests.helpers import SMALL_FLAGS, child_environment, generate_env, play, player_of, require

FEW = {"suite": "quick", "tests": "0-1", "levels": 2, "processes": 1}

NOTEBOOK = """
import torch
from reinforcement_learning import evaluate, kernel, train

class Net(torch.nn.Module):
    def __init__(self, shapes, width=5):
        super().__init__()
        self.layer = torch.nn.Linear(shapes["own"][0], width)
    def forward(self, parts):
        return self.layer(parts["own"])

@kernel
def late(view, handle):
    return view.step / view.step_limit

run = train(network=Net, width=7, features=[late], decisions=1500, rollout_size=512, out="run", **FLAGS)
print(len(evaluate([run / "best.pt", "random"], suite="quick", levels=1, processes=2)))
"""


def test_evaluate_returns_the_rows_of_the_csv_for_names_and_objects_alike(tmp_path):
    rows = evaluate([load_policy("ppo"), "ppo", Planner(plan_rounds=3)], **FEW, csv=tmp_path / "rows.csv")
    with (tmp_path / "rows.csv").open() as file:
        texts = [{name: "" if value is None else str(value) for name, value in row.items()} for row in rows]
        assert texts == list(csv.DictReader(file))
    scores = np.reshape([row["score"] for row in rows], (3, 4))
    assert scores[0].tolist() == scores[1].tolist() != scores[2].tolist()


def test_a_loaded_policy_knows_its_builder_and_acts_in_a_vector_env():
    policy, outcomes = load_policy("ppo"), []
    env = VectorEnv(suite="quick", episodes=8, maps=2, observation=policy.builder)
    decisions = env.reset()
    while len(outcomes) < 16:
        decisions, _, ended = env.step(policy.act_batch(decisions))
        outcomes += ended
    assert np.mean([outcome.arrived for outcome in outcomes]) > 0.85


def test_the_planner_drives_a_stock_environment_episode_after_episode():
    planner = Planner(plan_rounds=5)
    for seed in (3, 4):
        env = generate_env(seed=seed)
        while not env.dones["__all__"]:
            env.step(planner.actions(env))
        expected = play(player_of("planner", plan_rounds=5), generate_env(seed=seed))
        assert np.mean([bool(agent.arrival_time) for agent in env.agents]) == expected.arrived > 0.7


def test_a_call_leaves_signals_generators_and_threads_as_they_were(tmp_path):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        generators = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
        return handlers, generators, torch.get_num_threads()

    before = state()
    folder = train(**SMALL_FLAGS, decisions=500, num_threads=2, out=tmp_path / "run")
    assert folder == tmp_path / "run"
    evaluate(folder, **FEW)
    assert state() == before
    with ThreadPoolExecutor() as pool:  # Only the main thread may touch signals.
        assert pool.submit(train, resume=folder, decisions=900).result() == folder


def test_a_test_of_ones_own(tmp_path):
    own = {"trains": 5, "size": "26x31", "cities": 2}
    folder = train(
        **own, maps=1, concurrent_trains=50, decisions=300, evaluations=0, final_levels=0, out=tmp_path
    )
    (row,) = evaluate(folder / "best.pt", **own, levels=1)
    assert (row["trains"], row["test"]) == (5, "5_trains_26x31_2_cities")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: load_policy("pop"), "Unknown policy"),
        (lambda: load_policy(3), "no POLICY"),
        (lambda: evaluate([]), "No policy"),
        (lambda: evaluate("random", level=1), "levels"),
        (lambda: train(minutes=-1), "above 0"),
        (lambda: train(learning_rat=1), "learning_rate"),
        (lambda: Planner(plan_rounds=-1), "at least 0"),
    ],
)
def test_bad_input_raises_and_never_exits(call, cause):
    with pytest.raises(KitError, match=cause):
        call()


@pytest.mark.slow
def test_code_defined_in_a_notebook_trains_and_evaluates(tmp_path):
    script = f"FLAGS = {SMALL_FLAGS}\n{NOTEBOOK}"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=child_environment(), capture_output=True, text=True
    )
    assert done.stdout.endswith("6\n"), done.stderr
    with pytest.raises(KitError, match=r"Net.* there is no copy"):
        load_policy(tmp_path / "run")


@pytest.mark.slow
def test_generate_inspect_export_and_bundle_are_functions_too(tmp_path, monkeypatch):
    require(importlib.util.find_spec("onnx"), "needs the extra: onnx")
    folder = kit.generate(suite="quick", tests=0, levels=2, out=tmp_path / "tests")
    assert kit.inspect(folder) == {"Test_0": "2 episodes, 4 to 4 trains"}
    assert kit.inspect(kit.export("dddqn", onnx=tmp_path / "a.onnx"))["Algorithm"] == "dddqn, as ONNX"
    assert kit.inspect("ppo")["Settings"]["policy"] == "ppo"
    with pytest.raises(KitError, match="cannot hold an object"):
        kit.bundle(load_policy("ppo"), platform="flatland3", out=tmp_path / "object")
    # A file that both trains and plays imports more of the kit than a submission needs.
    (tmp_path / "trains_and_plays.py").write_text(
        "from reinforcement_learning import Policy, VectorEnv, evaluate\n"
        "class Go(Policy):\n    def act(self, handle, state, eps=0.0):\n        return 0\n"
    )
    monkeypatch.chdir(tmp_path)
    bundle = kit.bundle("trains_and_plays.py:Go", platform="flatland3", out="bundle")
    assert "rich==" in (bundle / "requirements.txt").read_text()
