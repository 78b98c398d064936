import importlib.util
import json
import os
import subprocess
import sys

import pytest
from flatland.envs.observations import FullEnvObservation
from flatland.envs.persistence import RailEnvPersister
from flatland.trajectories.policy_runner import PolicyRunner

from reinforcement_learning import evaluate
from reinforcement_learning.common.user_code import import_named
from tests.helpers import PIN, generate_env, require, run_kit, save_env

ONE = ("--suite", "quick", "--tests", 0, "--levels", 1, "--processes", 1)
SHORTEST = "flatland.envs.rail_env_policies:ShortestPathPolicy"
# As in a starter kit: a package with the kit's name, a builder that returns objects, and a file of weights.
ENTRY = """
from pathlib import Path
from flatland.core.env_observation_builder import ObservationBuilder
from flatland.envs.rail_env_policy import RailEnvPolicy
from mine.my_model import choose

class Seen(ObservationBuilder):
    def get(self, handle=0):
        return {"handle": handle}

class Entry(RailEnvPolicy):
    def __init__(self):
        self.action = int((Path(__file__).parent / "weights.txt").read_text())

    def act(self, observation, **kwargs):
        return choose(self.action, observation["handle"])
"""
PLAY = """
import submission
from flatland.env_generation.env_generator import env_generator
env = env_generator(n_agents=2, seed=1, obs_builder_object=submission.SubmissionObservation())[0]
print(submission.SubmissionPolicy().act_many([0, 1], observations=[env, env]))
"""


@pytest.mark.parametrize("name", [SHORTEST, "utils.official_heuristic:OfficialHeuristic"])
def test_an_entry_scores_as_under_the_official_runner(tmp_path, name):
    require(name == SHORTEST or importlib.util.find_spec("flatland_baselines"), "needs the extra: bench")
    (tmp_path / "envs").mkdir()
    expected = []
    for seed in (1, 2):  # A second episode would suffer from what the entry remembers of the first.
        path = tmp_path / "envs" / f"{seed}.pkl"
        save_env(generate_env(n_agents=6, seed=seed), path)
        env, _ = RailEnvPersister.load_new(str(path), obs_builder=FullEnvObservation())
        (data := tmp_path / f"official-{seed}").mkdir()
        played = PolicyRunner.create_from_policy(
            import_named(name, "Class")(), data, env, snapshot_interval=0
        )
        expected += played.trains_arrived["normalized_reward"].tolist()
    rows = evaluate(name, envs=tmp_path / "envs", processes=1)
    assert [row["score"] for row in rows] == pytest.approx(expected)
    assert min(expected) < 1


@pytest.mark.slow
def test_an_entry_in_a_starter_kit_is_compared_and_bundled_once_its_package_is_renamed(tmp_path):
    package = tmp_path / "reinforcement_learning"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "my_entry.py").write_text(ENTRY)
    (package / "my_model.py").write_text("def choose(action, handle):\n    return action + 2 * handle % 4\n")
    (package / "weights.txt").write_text("2")

    def run(*arguments):
        # As the console script does, without the working folder at the head of the path.
        return run_kit(*arguments, cwd=tmp_path, PYTHONSAFEPATH="1")

    clash = run("evaluate", "reinforcement_learning.my_entry:Entry", *ONE)
    assert "same name as the kit's own. Rename it" in clash.stderr
    package.rename(tmp_path / "mine")
    entry = ("mine/my_entry.py:Entry", "--observation", "mine/my_entry.py:Seen")
    done = run(
        "evaluate", "shortest-path", *entry, *ONE[:4], "--levels", 2, "--processes", 2, "--json", "out.json"
    )
    assert done.returncode == 0, done.stderr
    ours, theirs = json.loads((tmp_path / "out.json").read_text())["policies"]
    assert (ours["engine"], theirs["engine"]) == ("compiled", "stock")
    assert run("bundle", *entry, *PIN, "--out", "bundle").returncode == 0
    variables = {**os.environ, "PYTHONPATH": ""}
    played = subprocess.check_output(
        [sys.executable, "-c", PLAY], cwd=tmp_path / "bundle", env=variables, text=True
    )
    assert played.strip() == "{0: 2, 1: 4}"


def test_an_entry_replays_but_does_not_train(kit, refusal, tmp_path):
    assert "in the stock environment" in kit("replay", SHORTEST, *ONE[:4], "--out", tmp_path / "page.html")
    assert "cannot learn" in refusal("train", "--policy", SHORTEST)
    tree = "flatland.envs.observations:TreeObsForRailEnv"
    assert "without arguments" in refusal("evaluate", SHORTEST, "--observation", tree, *ONE)
