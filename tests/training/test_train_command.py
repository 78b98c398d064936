import json
import os
import re
import runpy
import shutil
import signal
import subprocess
import time
from contextlib import closing

import numpy as np
import pytest
import torch
from flatland.envs.malfunction_effects_generators import ConditionalMalfunctionEffectsGenerator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.formats.run_folder import RunFolder
from reinforcement_learning.policies.baselines import RandomPolicy
from reinforcement_learning.training.checkpointing import Checkpointer
from reinforcement_learning.training.collector import Collector
from tests.helpers import (
    EXAMPLES,
    OWN_CODE,
    SMALL_RUN,
    best_rules_score,
    child_environment,
    generate_env,
    kit_command,
    metrics_of,
    save_env,
    twin_score,
    wait_until,
)
from tests.learners.variants import flags_of

USER = "tests.training.user_classes"


def weights_in(folder):
    return Checkpoint.read(folder / "last.pt").weights


def assert_same_weights(one, other):
    torch.testing.assert_close(weights_in(one), weights_in(other), rtol=0, atol=0)


def test_a_run_folder_holds_what_the_docs_promise(trained_run):
    assert list((trained_run / "checkpoints").glob("*.pt"))
    assert torch.load(trained_run / "last.pt", weights_only=True)["format_version"] == 3
    assert Checkpoint.read(trained_run / "best.pt").training is None
    last = metrics_of(trained_run)[-1]
    assert last["train_steps"] > last["decisions"] >= 30_000 > last["episodes"] > 0
    tags = set(EventAccumulator(str(trained_run)).Reload().Tags()["scalars"])
    training = "score completion nb_steps epsilon loss deadlocked raw_reward shaped_reward kl"
    training += " clip_fraction explained_variance"
    assert {f"training/{name}" for name in training.split()} <= tags
    assert {"evaluation/scores_std", "evaluation/completions_max", "penalties/late", "actions/hold"} <= tags
    assert {"timer/learn", "timer/step", "throughput/train_steps"} <= tags


@pytest.mark.parametrize("workers", [0, 2])
def test_training_beats_every_rule_that_learns_nothing(kit, tmp_path, workers):
    options = ("--tests", "3-4", "--maps", 3, "--concurrent-trains", 2048, "--rollout-size", 8192)
    budget = ("--decisions", 500_000, "--evaluations", 0, "--final-levels", 0)
    kit("train", *options, *budget, "--workers", workers, "--out", tmp_path)
    assert twin_score(tmp_path, tests="3-4") > best_rules_score(tests="3-4") + 0.01


def test_training_ends_with_a_table(kit, tmp_path):
    printed = kit("train", *SMALL_RUN, "--decisions", 100, "--final-levels", 2, "--out", tmp_path)
    scores = {
        name: float(score[0])
        for line in printed.splitlines()
        if (score := re.search(r"\d\.\d{3}", line))
        for name in ("All", "shortest-path", "random")
        if name in line
    }
    assert len(scores) == 3
    assert "trained on them" not in printed
    again = kit(
        "evaluate", tmp_path / "best.pt", "--suite", "quick", "--levels", 2, "--seed", 999, "--processes", 1
    )
    assert f"{scores['All']:.3f} " in again.split("All")[1], "it plays other episodes than evaluate's default"


def test_the_table_says_if_its_files_were_trained_on(kit, tmp_path):
    options = ("--envs", save_env(generate_env(seed=1), tmp_path / "env.pkl"), "--final-levels", 1)
    printed = kit("train", *options, "--decisions", 9, "--evaluations", 0, "--out", tmp_path / "run")
    assert "it has trained on them" in printed


# Between them, these have every piece of training state.
RESUMED = ("ppo-critic-free", "ppg-detach-ewma-recurrent", "dmc-history", "dddqn-n-step", "dddqn-prioritised")


class Crash(Exception):
    pass


@pytest.mark.parametrize(
    "options",
    [
        *map(flags_of, RESUMED),
        [*flags_of("dddqn"), "--observation", "tree", "--max-depth", 1, "--curriculum", 0.8],
        [*flags_of("ppg-dual-recurrent"), *OWN_CODE, "--threads", 2],
        ["--policy", "bc", "--rollout-size", 512, "--reuse", 1],
        [*flags_of("ppo"), "--control", "dispatch", "--plays", 4, "--suite", "starter", "--tests", 2],
    ],
    ids=[*RESUMED, "tree", "own-code", "bc", "dispatch"],
)
def test_a_crashed_run_resumes_bit_for_bit(kit, tmp_path, monkeypatch, options):
    command = (
        "train",
        *SMALL_RUN,
        *options,
        "--decisions",
        7000,
        "--evaluations",
        2,
        "--keep-checkpoints",
        False,
    )
    kit(*command, "--out", tmp_path / "whole")
    collect, crashes, done, saved = Collector.collect, [5200, 2500], [0], {0}

    def collect_until_crash(self, totals, *arguments):
        if crashes and done[0] > crashes[-1]:
            crashes.pop()
            raise Crash
        collect(self, totals, *arguments)
        done[0] += totals.decisions * (not isinstance(self.policy, RandomPolicy))  # That is the warm-up's.

    def is_due(self, totals):
        """By decisions, because a fast run could crash before the clock had it save."""
        is_new = totals.decisions // 1100 not in saved
        saved.add(totals.decisions // 1100)
        return is_new

    monkeypatch.setattr(Collector, "collect", collect_until_crash)
    monkeypatch.setattr(Checkpointer, "is_due", is_due)
    with pytest.raises(Crash):
        kit(*command, "--out", tmp_path / "broken")
    assert 0 < Checkpoint.read(tmp_path / "broken" / "last.pt").totals["decisions"] < 7000
    with pytest.raises(Crash):
        kit("train", "--resume", tmp_path / "broken")
    kit("train", "--resume", tmp_path / "broken")
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")
    scores = [
        [
            (line["decisions"], line["evaluation/scores_mean"])
            for line in metrics_of(tmp_path / name, "evaluation")
        ]
        for name in ("whole", "broken")
    ]
    assert scores[0] == scores[1]


@pytest.mark.parametrize("variant", ["ppo", "dddqn"])
def test_a_run_killed_at_any_moment_resumes_bit_for_bit(kit, tmp_path, variant):
    command = ("train", *SMALL_RUN, *flags_of(variant), "--decisions", 20_000, "--evaluations", 3)
    kit(*command, "--out", tmp_path / "whole")
    folder, random = tmp_path / "killed", np.random.default_rng(0)
    arguments = [*command, "--checkpoint-seconds", 0.05, "--out", folder]
    for attempt in range(3):
        started = time.time()
        process = subprocess.Popen(kit_command(*arguments), env=child_environment())
        watched = folder / ("last.pt" if attempt else "config.toml")  # The first kill comes before any save.
        wait_until(lambda: watched.exists() and watched.stat().st_mtime > started)  # noqa: B023
        time.sleep(attempt * random.uniform(0, 0.2))
        process.kill()
        assert process.wait() == -signal.SIGKILL
        arguments = ["train", "--resume", folder]
    kit(*arguments)
    assert_same_weights(tmp_path / "whole", folder)
    counts = [line["decisions"] for line in metrics_of(folder)]
    assert counts == sorted(set(counts))


def test_another_seed_gives_other_weights(kit, tmp_path):
    for seed in (0, 1):
        kit(
            "train",
            *SMALL_RUN,
            *flags_of("ppo"),
            "--decisions",
            2000,
            "--seed",
            seed,
            "--out",
            tmp_path / str(seed),
        )
    with pytest.raises(AssertionError):
        assert_same_weights(tmp_path / "0", tmp_path / "1")


def test_ctrl_c_saves_and_exits_with_130_and_a_second_process_is_kept_out(tmp_path, refusal):
    command = kit_command("train", *SMALL_RUN, "--minutes", 30, "--checkpoint-seconds", 0, "--out", tmp_path)
    process = subprocess.Popen(
        command, env=child_environment(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    try:
        wait_until(lambda: metrics_of(tmp_path))
        assert not (tmp_path / "last.pt").exists()
        assert "Another process" in refusal("train", "--resume", tmp_path)
    finally:
        process.send_signal(signal.SIGINT)
        printed = process.communicate()[0]
    assert process.returncode == 130
    assert "--resume" in printed
    assert "Traceback" not in printed
    assert Checkpoint.read(tmp_path / "last.pt").totals["decisions"] == metrics_of(tmp_path)[-1]["decisions"]


def test_a_run_survives_a_damaged_last_checkpoint(kit, refusal, trained_run, tmp_path):
    folder = shutil.copytree(trained_run, tmp_path / "run")
    os.truncate(folder / "last.pt", 100_000)
    assert re.search(r"last.pt +damaged", kit("inspect", folder))
    assert "left out" in kit("evaluate", folder, "--suite", "quick", "--levels", 1, "--processes", 1)
    assert "from the save before it" in kit("train", "--resume", folder)
    assert_same_weights(trained_run, folder)
    for name in ("last.pt", "previous.pt"):
        os.truncate(folder / name, 100)
    assert "--load-policy" in refusal("train", "--resume", folder)


def test_a_resume_reads_no_checkpoint_before_it_has_the_lock(refusal, trained_run, tmp_path, monkeypatch):
    with closing(RunFolder(shutil.copytree(trained_run, tmp_path / "run"))) as other:
        other.claim()
        monkeypatch.setattr(Checkpoint, "read", None)
        assert "Another process" in refusal("train", "--resume", other.path)


def test_a_finished_run_goes_on_with_a_larger_budget_but_no_other_change(kit, refusal, trained_run, tmp_path):
    folder = shutil.copytree(trained_run, tmp_path / "run")
    assert "--learning-rate cannot change" in refusal("train", "--resume", folder, "--learning-rate", 0.1)
    assert "already holds a run" in refusal("train", "--out", folder)
    kit("train", "--resume", folder, "--decisions", 33_000)
    assert metrics_of(folder)[:-1][: len(metrics_of(trained_run))] == metrics_of(trained_run)
    assert 33_000 <= metrics_of(folder)[-1]["decisions"] < 34_000


def test_the_config_file_of_a_run_trains_it_again(kit, trained_run, tmp_path):
    kit("train", "--config", trained_run / "config.toml", "--out", tmp_path)
    assert_same_weights(trained_run, tmp_path)


def test_load_policy_starts_from_the_weights(kit, refusal, trained_run, tmp_path):
    start = (
        "train",
        *SMALL_RUN,
        "--load-policy",
        trained_run / "last.pt",
        "--decisions",
        10,
        "--evaluations",
        0,
    )
    kit(*start, "--out", tmp_path / "same")
    assert_same_weights(trained_run, tmp_path / "same")
    assert "do not fit" in refusal(*start, "--policy", "dddqn", "--out", tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_the_documented_policy_trains_resumes_and_evaluates(kit, tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    command = ("train", *SMALL_RUN, "--policy", "my_policy:LinearQ", "--eps-decay", 0.9, "--evaluations", 0)
    kit(*command, "--n-episodes", 6, "--out", tmp_path / "whole")
    kit(*command, "--n-episodes", 3, "--out", tmp_path / "halves")
    kit("train", "--resume", tmp_path / "halves", "--n-episodes", 6)
    whole, halves = (weights_in(tmp_path / name)["policy.npy"] for name in ("whole", "halves"))
    assert whole[200:].any()
    np.testing.assert_array_equal(whole, halves)
    assert "All" in kit("evaluate", tmp_path / "whole", "--suite", "quick", "--levels", 1, "--processes", 1)


def test_the_documented_builder_trains_on_the_stock_environment_and_resumes(kit, tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    command = (
        "train",
        *SMALL_RUN,
        "--observation",
        "my_observation:Compass",
        *flags_of("ppo"),
        "--evaluations",
        0,
    )
    command += ("--learning-rate-schedule", "constant")
    assert "much slower, for the observation builder" in kit(
        *command, "--decisions", 1500, "--out", tmp_path / "whole"
    )
    kit(*command, "--decisions", 700, "--out", tmp_path / "halves")
    kit("train", "--resume", tmp_path / "halves", "--decisions", 1500)
    assert_same_weights(tmp_path / "whole", tmp_path / "halves")
    assert "All" in kit("evaluate", tmp_path / "whole", "--suite", "quick", "--levels", 1, "--processes", 1)


def test_the_documented_loop_saves_a_policy_that_evaluates(kit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(runpy.run_path(str(EXAMPLES / "own_loop.py"))["policy"].memory) > 0
    assert "By its size it is route" in kit(
        "evaluate", "own.pt", "--suite", "quick", "--levels", 1, "--processes", 1
    )


def test_what_the_twin_does_not_model_is_named_and_sent_to_the_stock_environment(kit, tmp_path):
    env = generate_env(seed=1, effects_generator=ConditionalMalfunctionEffectsGenerator(0.1, 1, 2))
    options = (
        "--envs",
        save_env(env, tmp_path / "env.pkl"),
        "--rewards",
        f"{USER}:Doubled",
        "--n-episodes",
        2,
    )
    printed = kit("train", *options, "--evaluations", 0, "--final-levels", 0, "--out", tmp_path / "run")
    assert "ConditionalMalfunctionEffectsGenerator" in printed
    assert "Doubled" in printed
    assert metrics_of(tmp_path / "run")[-1]["penalties/other"] > 0


def test_a_map_with_a_train_that_can_never_depart_trains_and_evaluates(kit, tmp_path):
    file = save_env(
        generate_env(n_agents=80, x_dim=60, y_dim=60, n_cities=17, seed=5068), tmp_path / "env.pkl"
    )
    kit(
        "train",
        "--envs",
        file,
        "--n-episodes",
        2,
        "--n-evaluation-episodes",
        1,
        "--final-levels",
        0,
        "--out",
        tmp_path / "run",
    )
    options = (
        "--plan-rounds",
        200,
        "--repair-rounds",
        20,
        "--processes",
        1,
        "--json",
        tmp_path / "scores.json",
    )
    kit("evaluate", tmp_path / "run" / "best.pt", "planner", "--envs", file, *options)
    learned, planned = json.loads((tmp_path / "scores.json").read_text())["policies"]
    assert 0 < learned["score"] < planned["score"]
    assert planned["arrived"] <= 79 / 80


def test_a_full_disk_is_one_line_and_the_last_checkpoint_survives(
    refusal, trained_run, tmp_path, monkeypatch
):
    def full(_):
        raise OSError(28, "No space left on device")

    folder = shutil.copytree(trained_run, tmp_path / "run")
    monkeypatch.setattr(Collector, "state", lambda self: monkeypatch.setattr("os.fsync", full) or {})
    assert "No space left" in refusal("train", "--resume", folder, "--decisions", 32_000)
    assert_same_weights(trained_run, folder)
    assert not list(folder.glob("**/*.partial"))


def test_a_new_episode_budget_keeps_the_episodes_under_way(kit, tmp_path):
    printed = kit(
        "train",
        *SMALL_RUN,
        "--n-episodes",
        40,
        "--rollout-size",
        16_384,
        "--evaluations",
        0,
        "--out",
        tmp_path,
    )
    assert "before the first update" in printed
    kit("train", "--resume", tmp_path, "--n-episodes", 100)
    assert metrics_of(tmp_path)[-1]["episodes"] >= 100


def test_a_resume_that_would_lose_or_misrecord_the_run_is_refused(
    refusal, trained_run, tmp_path, monkeypatch
):
    folder = shutil.copytree(trained_run, tmp_path / "ppo")
    assert "total" in refusal("train", "--resume", folder, "--decisions", 5)
    assert "--load-policy cannot change" in refusal("train", "--resume", folder, "--load-policy", "ppg")
    (folder / "last.pt").unlink()
    (folder / "previous.pt").unlink()
    assert "is gone" in refusal("train", "--resume", folder)
    assert metrics_of(folder) == metrics_of(trained_run)
    monkeypatch.chdir(tmp_path)
    assert "./ppo" in refusal("evaluate", "ppo")


def test_a_learner_that_cannot_be_saved_is_refused_before_it_trains(refusal, tmp_path):
    assert "Give it save" in refusal(
        "train", "--policy", f"{USER}:Forgets", *SMALL_RUN, "--out", tmp_path / "run"
    )
    assert not (tmp_path / "run").exists()


def test_a_budget_in_which_no_episode_ends_says_so(kit, tmp_path):
    assert "No training episode ended" in kit(
        "train", *SMALL_RUN, "--decisions", 5, "--evaluations", 0, "--out", tmp_path
    )
