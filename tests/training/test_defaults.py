"""Defaults that suit the engine and the budget."""

import subprocess
from itertools import takewhile

import pytest

from reinforcement_learning import Policy
from reinforcement_learning.common.user_code import name_of
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.training.trainer import Trainer
from tests.helpers import child_environment, kit_command, metrics_of, settings_of, setup_of

PLAIN = "tests.observations.plain_builders"


class Particular(Policy):
    train_defaults = {"tests": "1", "maps": 7}  # noqa: RUF012
    works_on_workers = False

    def act_batch(self, decisions, eps=0.0):
        return decisions.mask.argmax(axis=1)


def test_the_default_run_keeps_the_kits_own_sizes():
    run, learner, _ = settings_of([])
    assert (run.tests, run.concurrent_trains, run.n_evaluation_episodes) == ("0-8,11", 4096, 72)
    assert (learner.rollout_size, learner.batch_size) == (32_768, 2048)


@pytest.mark.parametrize(
    ("flags", "batch_size", "penalty_weight"),
    [
        ([], 2048, 4),
        (["--decisions=6000000"], 2048, 4),
        (["--decisions=5000000"], 1024, 1),
        (["--penalty-weight=2", "--batch-size=64"], 64, 2),
        (["--rewards=ecml2026"], 2048, 1),
        (["--observation=tree"], 2048, 1),
        (["--policy=ppg"], 1024, 1),
        (["--control=dispatch"], 1024, 0),
    ],
)
def test_a_long_run_of_ppo_has_larger_updates_and_less_shaping(flags, batch_size, penalty_weight):
    run, learner, _ = settings_of(flags)
    assert (learner.batch_size, run.penalty_weight) == (batch_size, penalty_weight)


def test_a_slow_run_gets_small_tests_and_evaluates_less_on_large_ones():
    small, large = (
        settings_of(["--observation", f"{PLAIN}:Lookout", *own])[0] for own in ([], ["--tests=8"])
    )
    assert (small.tests, large.tests, large.final_levels) == ("0-2", "8", 1)
    assert large.n_evaluation_episodes < small.n_evaluation_episodes < 72


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["ppo", "dddqn", "ppg", "dmc"])
def test_a_short_run_on_a_plain_builder_learns_many_times(policy, tmp_path):
    flags = ("--policy", policy, "--observation", f"{PLAIN}:Lookout", "--decisions", 2500, "--suite", "quick")
    trainer = Trainer(setup_of(*flags, "--tests=0", "--evaluations=0", f"--out={tmp_path}"))
    trainer.run()
    states = [
        state for own in trainer.policy.training_state()["optimisers"] for state in own["state"].values()
    ]
    assert max(state["step"] for state in states) >= 20


def test_a_policy_class_has_defaults_that_flags_replace(refusal, tmp_path):
    policy = ["--policy", name_of(Particular)]
    runs = [settings_of([*policy, *own])[0] for own in ([], ["--maps=2"], ["--suite=quick"])]
    assert [(run.tests, run.maps) for run in runs] == [("1", 7), ("1", 2), (None, 7)]
    assert "one process" in refusal("train", *policy, "--workers", 1, "--out", tmp_path)


@pytest.mark.slow
def test_a_run_tells_its_pace_and_a_signal_cuts_a_long_validation_short(tmp_path):
    flags = ("--observation", f"{PLAIN}:Slow", "--tests", 0, "--evaluation-tests", 3, "--minutes", 0.2)
    command = kit_command(
        "train",
        *flags,
        "--evaluations",
        2,
        "--n-evaluation-episodes",
        50,
        "--final-levels",
        0,
        "--out",
        tmp_path,
    )
    with subprocess.Popen(
        command, env=child_environment(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        before = "".join(takewhile(lambda line: "validating" not in line, process.stdout))
        process.terminate()
        assert "Saved" in process.stdout.read()
    assert process.returncode == 143
    assert "decisions a second" in before and "@kernel" in before
    assert Checkpoint.read(tmp_path / "last.pt").training
    assert not metrics_of(tmp_path, "evaluation")


def test_the_starter_kits_command_line_delivers_trains(kit, tmp_path):
    kit("train", "-n", 400, "-t", 0, "--max_depth", 2, "--final-levels", 0, "--out", tmp_path)
    assert max(line["evaluation/completions_mean"] for line in metrics_of(tmp_path, "evaluation")) > 0.35, (
        "of 0.6 that can"
    )
