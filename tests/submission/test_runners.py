import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import (
    RELEASED_PPO,
    ROOT,
    child_environment,
    data_path,
    free_port,
    generate_env,
    save_env,
)

pytestmark = pytest.mark.slow

ENTRY = "reinforcement_learning.submission"
SERVICE = """
import json, sys
from flatland.evaluators.service import FlatlandRemoteEvaluationService
service = FlatlandRemoteEvaluationService(sys.argv[1], remote_host="127.0.0.1", remote_port=int(sys.argv[2]))
assert service.run()["type"] == "FLATLAND_RL.ENV_SUBMIT_RESPONSE"
json.dump(service.simulation_rewards_normalized, open(sys.argv[3], "w"))
"""
SLOW_ONCE = """
import time
from reinforcement_learning.policies.baselines import ShortestPathPolicy

class Slow(ShortestPathPolicy):
    steps = 0
    def reset(self, env=None):
        self.steps, self.is_slow = 0, len(env.agents) == 3
    def start_step(self, train):
        self.steps += 1
        if self.is_slow and self.steps == 5:
            time.sleep(7)
"""


def official_result(policy, file, rewards, folder):
    runner = Path(sys.executable).with_name("flatland-trajectory-generate-from-policy")
    command = [
        runner,
        "--policy",
        f"{ENTRY}.SubmissionPolicy",
        "--obs-builder",
        f"{ENTRY}.SubmissionObservation",
    ]
    command += ["--rewards", f"flatland.envs.rewards.{rewards}", "--env-path", file, "--data-dir", folder]
    variables = child_environment(FLATLAND_KIT_POLICY=str(policy))
    done = subprocess.run(
        [*command, "--ep-id", "e", "--snapshot-interval", "0"], env=variables, capture_output=True, text=True
    )
    assert f"plays {policy or 'planner'}" in done.stderr, done.stderr
    with (folder / "event_logs" / "TrainMovementEvents.trains_arrived.tsv").open() as table:
        row = next(csv.DictReader(table, delimiter="\t"))
    return float(row["normalized_reward"]), float(row["success_rate"])


@pytest.mark.parametrize(
    ("policy", "rewards", "public_file"),
    [
        ("trained", "default", None),
        ("", "default", None),
        ("tests.training.user_classes:Dice", "ecml2026", None),
        ("random", "ecml2026", "ecml2026/level_0_scenario_1.pkl"),
    ],
)
def test_our_score_is_the_official_runners(kit, tmp_path, trained_run, policy, rewards, public_file):
    policy = trained_run / "best.pt" if policy == "trained" else policy
    env = generate_env(n_agents=15, seed=5, malfunction_interval=100)
    file = data_path(public_file) if public_file else save_env(env, tmp_path / "env.pkl")
    kit(
        "evaluate",
        policy or "planner",
        "--envs",
        file,
        "--rewards",
        rewards,
        "--json",
        tmp_path / "ours.json",
    )
    ours = json.loads((tmp_path / "ours.json").read_text())["policies"][0]
    reward_class = {"default": "DefaultRewards", "ecml2026": "ECML2026Rewards"}[rewards]
    assert ours["score"] < 1
    assert (ours["score"], ours["arrived"]) == pytest.approx(
        official_result(policy, file, reward_class, tmp_path), abs=1e-12
    )


def submit(tests, port, policy, **variables):
    """Returns the evaluator's scores, and what run.py printed."""
    scores = tests.parent / "scores.json"
    client = subprocess.Popen(
        [sys.executable, ROOT / "run.py", "--host", "127.0.0.1", "--port", str(port), "--tests", tests],
        env=child_environment(FLATLAND_KIT_POLICY=policy, **variables),
        cwd=tests.parent,
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        subprocess.run(
            [sys.executable, "-c", SERVICE, tests, str(port), scores],
            env=child_environment(**variables),
            check=True,
            timeout=400,
        )
        printed = client.communicate(timeout=60)[1]
    finally:
        client.kill()
    assert client.returncode == 0, printed
    return json.loads(scores.read_text()), printed


def test_the_planner_completes_a_generated_test_set_under_the_redis_evaluator(kit, tmp_path, redis_port):
    kit("generate", "--suite", "quick", "--levels", 2, "--out", tmp_path / "tests")
    scores, printed = submit(tmp_path / "tests", redis_port, "")
    assert "plays planner" in printed
    assert len(scores) == 6
    assert min(scores) > 0.9


def test_look_ahead_raises_the_score_under_the_redis_evaluator(kit, tmp_path, redis_port):
    kit("generate", "--tests", 3, "--levels", 1, "--out", tmp_path / "tests")
    plain, _ = submit(tmp_path / "tests", redis_port, str(RELEASED_PPO))
    ahead, _ = submit(tmp_path / "tests", redis_port, str(RELEASED_PPO), FLATLAND_KIT_LOOKAHEAD="6")
    assert ahead[0] > plain[0]


def test_run_py_survives_a_time_out(tmp_path, redis_port):
    for level, trains in enumerate((2, 3, 2)):
        save_env(generate_env(n_agents=trains, seed=1), tmp_path / "tests" / "Test_0" / f"Level_{level}.pkl")
    (tmp_path / "tests" / "metadata.csv").write_text(
        "test_id,env_id\nTest_0,Level_0\nTest_0,Level_1\nTest_0,Level_2\n"
    )
    (tmp_path / "slow.py").write_text(SLOW_ONCE)
    scores, printed = submit(tmp_path / "tests", redis_port, "slow:Slow", FLATLAND_PER_STEP_TIMEOUT="3")
    assert "time-out" in printed
    assert scores[0] == scores[2] > scores[1] == 0


def test_run_py_names_a_missing_redis():
    command = [sys.executable, ROOT / "run.py", "--host", "127.0.0.1", "--port", str(free_port())]
    done = subprocess.run(
        command, env=child_environment(FLATLAND_KIT_POLICY="random"), capture_output=True, text=True
    )
    assert done.returncode != 0
    assert done.stderr.splitlines()[-1].startswith("error: No Redis at 127.0.0.1")


def test_a_filled_cache_is_used_where_nothing_can_be_written():
    program = (
        "import tempfile, pathlib\n"
        "def refuse(*_, **__): raise PermissionError(13, 'Permission denied')\n"
        "{}\n"
        "from reinforcement_learning.submission import SubmissionPolicy; SubmissionPolicy()"
    )
    for setup in ("", "tempfile.TemporaryFile = pathlib.Path.mkdir = refuse"):
        command, variables = (
            [sys.executable, "-c", program.format(setup)],
            child_environment(FLATLAND_KIT_POLICY="random"),
        )
        done = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
    assert "plays random" in done.stderr
    assert "compil" not in done.stderr.lower()
