"""Bundles under the platform's contract: a new process for each scenario, and then a replay."""

import csv
import json
import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

from reinforcement_learning import KitError, evaluate
from reinforcement_learning.api.bundling import report_check
from reinforcement_learning.scenarios.suites import trial_env
from reinforcement_learning.submission import SubmissionPolicy, bundle_check
from reinforcement_learning.submission.bundle_check import CheckResult, check_on
from reinforcement_learning.submission.bundle_packages import flatland_folders
from reinforcement_learning.submission.bundle_stage import Stage
from reinforcement_learning.submission.platforms import PLATFORMS
from tests.helpers import PIN, data_path, generate_env, run_kit, save_env

SLIPS = """
from pathlib import Path

class FailsLate:
    def __init__(self):
        self.calls, self.action = 0, int(Path("choice.txt").read_text())

    def act_many(self, handles, observations, **kwargs):
        self.calls += 1
        if self.calls == 5 and len(handles) > 15:
            raise IndexError("a slip that only large episodes show")
        return dict.fromkeys(handles, self.action)
"""
DEFAULT, ECML = "flatland.envs.rewards.DefaultRewards", "flatland.envs.rewards.ECML2026Rewards"
# The flags, the rewards, and by version whether it replays there.
BENCHMARKS = {
    "flatland3": ((), DEFAULT, {"4.2.6": True, "4.3.0": True}),
    "ecml2026": ((), ECML, {"4.2.6": True, "4.3.0": False}),
    "post-ecml2026": (("--flatland", "4.3.0"), DEFAULT, {"4.3.0": True, "4.2.6": False}),
}
ENTRIES = [("flatland3", "planner"), ("ecml2026", "ppo"), ("post-ecml2026", "planner")]
if os.environ.get("FLATLAND_KIT_THOROUGH"):
    ENTRIES = list(product(BENCHMARKS, ("planner", "ppo")))


def official(program, bundle, version, out, *arguments):
    """With the image's folder and variables."""
    lines = [line.split()[1:] for line in (bundle / "Dockerfile").open() if line.startswith("ENV")]
    variables = dict(
        pair.split("=") for pairs in lines for pair in pairs if pair.startswith(("POL", "OBS", "REW"))
    )
    variables["PYTHONPATH"] = os.pathsep.join([*flatland_folders(version, out), str(bundle)])
    command = [
        Path(sys.executable).with_name(f"flatland-trajectory-{program}"),
        "--data-dir",
        out,
        "--ep-id",
        "e",
    ]
    command = list(map(str, [*command, *arguments]))
    return subprocess.run(command, cwd=bundle, env=os.environ | variables, capture_output=True, text=True)


def play(bundle, version, out, *arguments):
    out.mkdir()
    done = official("generate-from-policy", bundle, version, out, *arguments)
    assert done.returncode == 0, done.stderr
    with (out / "event_logs" / "TrainMovementEvents.trains_arrived.tsv").open() as table:
        row = next(csv.DictReader(table, delimiter="\t"))
    return float(row["normalized_reward"]), float(row["success_rate"]), done.stderr


@pytest.mark.slow
@pytest.mark.installs
@pytest.mark.parametrize(("name", "policy"), ENTRIES)
def test_a_bundle_plays_and_replays_on_the_versions_that_it_should(kit, tmp_path, name, policy):
    (flags, rewards, replays), bundle = BENCHMARKS[name], tmp_path / "bundle"
    flags += ("--effort", "quick") * (policy == "planner")
    printed, version = kit("bundle", policy, "--platform", name, *flags, "--out", bundle), next(iter(replays))
    assert f"flatland-rl=={version}\n" in (bundle / "requirements.txt").read_text()
    assert ("trained on flatland-rl 4.3.0" in printed) == (policy == "ppo" and name == "ecml2026")
    assert ("trained with the default rewards" in printed) == (policy == "ppo" and rewards == ECML)
    for text in (printed, (bundle / "README.md").read_text()):
        assert (
            ("ended on 29 June 2026" in text) == ("publishes no limits" not in text) == (name == "ecml2026")
        )
    # With stops, at which trains halt.
    episode = (
        ("--env-path", data_path("ecml2026/level_0_scenario_1.pkl")) if rewards == ECML else ("--seed", 3)
    )
    _, arrived, log = play(bundle, version, tmp_path / "out", *episode, "--rewards", rewards)
    assert (arrived > 0.8, "has failed" in log) == (True, False)
    if (name, policy) == ("ecml2026", "planner"):  # It passes the stops, as 4.2.6 would charge for each halt.
        replays = dict.fromkeys(replays, True)
    for own, is_same in replays.items():
        done = official("evaluate", bundle, own, tmp_path / "out", "--rewards", rewards)
        assert (done.returncode == 0) == is_same, done.stderr


@pytest.fixture(scope="module")
def slipping(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "slips.py").write_text(SLIPS)
    (home / "choice.txt").write_text("4")
    flags = ("--platform", "ecml2026", *PIN, "--total-hours", 3)
    done = run_kit("bundle", "slips:FailsLate", *flags, "--out", "bundle", cwd=home)
    assert "goes by 3 hours in all, 30 minutes a scenario, 15 GiB" in done.stdout, done.stderr
    return home / "bundle"


@pytest.mark.slow
def test_after_an_error_a_rule_plays_on_and_the_platforms_rewards_win(slipping, tmp_path):
    file = save_env(generate_env(n_agents=16, seed=3), tmp_path / "env.pkl")
    theirs = ("--rewards-pkg", "flatland.envs.rewards", "--rewards-cls", "DefaultRewards")
    _, arrived, log = play(slipping, PIN[1], tmp_path / "out", "--env-path", file, *theirs)
    assert (arrived > 0.5, log.count("a slip that only large episodes show\n")) == (True, 1)
    for rewards, code in ((DEFAULT, 0), (ECML, 1)):
        assert (
            official("evaluate", slipping, PIN[1], tmp_path / "out", "--rewards", rewards).returncode == code
        )
    assert (
        json.loads((slipping / "bundle.json").read_text())["variables"]["FLATLAND_KIT_TOTAL_HOURS"] == "3.0"
    )


@pytest.mark.slow
def test_in_evaluate_and_the_check_an_error_stays_an_error(slipping, tmp_path, monkeypatch):
    monkeypatch.chdir(slipping.parent)
    with pytest.raises(KitError, match="a slip"):
        evaluate(slipping, tests="2", levels=1, processes=1)
    with pytest.raises(KitError, match=r"official runner failed.*a slip"):
        check_on(stage_of(slipping, tmp_path, 20), None)


def with_our_kernels(*arguments):
    """Compiling them for any processor takes a minute. The image's test does that."""
    stage = Stage(*arguments)
    del stage.variables["NUMBA_CPU_NAME"]
    return stage


def stage_of(bundle, scratch, trains):
    return with_our_kernels(bundle, scratch, Path(sys.executable), "default", trains)


@pytest.mark.parametrize(
    ("limit", "cause"), [({"memory_gib": 0.05}, "0.05 GiB"), ({"scenario_minutes": 0.005}, "0.005 minutes")]
)
def test_a_scenario_past_a_limit_is_stopped(slipping, tmp_path, limit, cause):
    with pytest.raises(KitError, match=f"over the {cause}"):
        stage_of(slipping, tmp_path, 5).run("play", limits=PLATFORMS["ecml2026"]._replace(**limit))


@pytest.mark.slow
def test_the_check_runs_in_the_images_folder_and_scores_the_rule_too(slipping, tmp_path, capsys):
    result = check_on(stage_of(slipping, tmp_path, 5), PLATFORMS["ecml2026"])
    assert (result.arrived, result.rules_score > result.score, 0.1 < result.peak_gib < 2) == (0, True, True)
    report_check(result, PLATFORMS["ecml2026"]._replace(total_hours=1000), watches_clock=False)
    assert "under 25% arrived" in capsys.readouterr().err


def test_a_bundle_that_is_too_slow_fails_unless_it_watches_the_clock():
    result = CheckResult(
        1, 1, 1, 1, 36, first_step_seconds=72, slowest_step_seconds=0, runner_pace=0.0018, policy_pace=0.0036
    )
    platform = PLATFORMS["ecml2026"]._replace(episodes=50, train_steps=1e6, total_hours=2.9)
    assert result.projected_hours(platform, watches_clock=True) == pytest.approx(0.5 + 0.5)
    report_check(result, platform, watches_clock=True)
    with pytest.raises(KitError, match=r"would take 3\.0 of 2\.9 hours"):
        report_check(result, platform, watches_clock=False)


@pytest.mark.parametrize("when", ["loading", "exit", "wrong action"])
def test_an_error_costs_one_episode_at_most(monkeypatch, tmp_path, capsys, when):
    fault = {"loading": "pass", "exit": "raise SystemExit(3)", "wrong action": "return {0: 'left'}"}[when]
    (tmp_path / f"{(module := 'slip_' + when[:4])}.py").write_text(
        "FIRST = [1]\nclass Entry:\n    def act_many(self, handles, observations):\n"
        f"        if FIRST and observations[0]._elapsed_steps == 9 and FIRST.pop(): {fault}\n"
        f"        return dict.fromkeys(handles, 4)\n{'1 / 0' * (when == 'loading')}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("FLATLAND_KIT_POLICY", f"{module}:Entry")
    monkeypatch.setenv("FLATLAND_KIT_FALLBACK", "fixed-rule")
    policy, arrivals = SubmissionPolicy(), []
    for env in (trial_env(), trial_env()):
        while not env.dones["__all__"]:
            env.step(policy.act_many(env.get_agent_handles(), [env]))
        arrivals.append(any(agent.state == 6 for agent in env.agents))
    assert arrivals == [True, when == "loading"]
    assert capsys.readouterr().err.count("The policy has failed") == 1


def test_the_workflow_is_valid(slipping):
    workflow = slipping / ".github/workflows/publish.yml"
    lint = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.github-workflows", workflow]
    assert subprocess.run(lint).returncode == 0
    assert "tags: ${{ env.IMAGE }}" in workflow.read_text()


@pytest.mark.slow
@pytest.mark.installs
def test_a_planner_bundle_passes_the_platforms_check(kit, tmp_path, monkeypatch):
    monkeypatch.setattr(bundle_check, "Stage", with_our_kernels)
    options = ("--platform", "ecml2026", "--check", "--envs", data_path("ecml2026/level_0_scenario_1.pkl"))
    printed = kit("bundle", "planner", "--effort", "quick", "--out", tmp_path / "bundle", *options)
    # Its 16 stops cost 50 each to skip, and 250 each to serve.
    assert 0.6 < float(printed.partition("Score ")[2][:6]) < 0.75
    assert "of 4 hours" in printed
