import json
import re
import runpy

import numpy as np
import pytest
import torch
from flatland.envs.malfunction_effects_generators import ConditionalMalfunctionEffectsGenerator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from reinforcement_learning.formats.checkpoint import Checkpoint
from tests.helpers import (
    EXAMPLES,
    SMALL_RUN,
    best_rules_score,
    generate_env,
    metrics_of,
    same_weights,
    save_env,
    twin_score,
)
from tests.learners.variants import flags_of

USER = "tests.training.user_classes"


def test_a_run_folder_holds_what_the_docs_promise(trained_run):
    assert list((trained_run / "checkpoints").glob("*.pt"))
    assert torch.load(trained_run / "last.pt", weights_only=True)["format_version"] == 4
    assert Checkpoint.read(trained_run / "best.pt").training is None
    last = metrics_of(trained_run)[-1]
    assert last["train_steps"] > last["decisions"] >= 30_000 > last["episodes"] > 0
    tags = set(EventAccumulator(str(trained_run)).Reload().Tags()["scalars"])
    training = "score completion nb_steps epsilon loss deadlocked raw_reward shaped_reward kl"
    training += " clip_fraction explained_variance"
    assert {f"training/{name}" for name in training.split()} <= tags
    assert {"evaluation/scores_std", "evaluation/completions_max", "penalties/late", "actions/hold"} <= tags
    assert {"timer/learn", "timer/step", "throughput/train_steps"} <= tags


@pytest.mark.slow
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
        for name in ("All", "  shortest-path", "  fixed-rule")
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
    assert "The table plays the files of training" in printed


# Between them, these have every piece of training state.
def test_the_config_file_of_a_run_trains_it_again(kit, trained_run, tmp_path):
    kit("train", "--config", trained_run / "config.toml", "--out", tmp_path)
    assert same_weights(trained_run, tmp_path)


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
    assert same_weights(trained_run, tmp_path / "same")
    assert "do not fit" in refusal(*start, "--policy", "dddqn", "--out", tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_the_documented_policy_trains_resumes_and_evaluates(kit, tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    command = ("train", *SMALL_RUN, "--policy", "my_policy:LinearQ", "--eps-decay", 0.9, "--evaluations", 0)
    kit(*command, "--n-episodes", 6, "--out", tmp_path / "whole")
    kit(*command, "--n-episodes", 3, "--out", tmp_path / "halves")
    kit("train", "--resume", tmp_path / "halves", "--n-episodes", 6)
    whole, halves = (
        Checkpoint.read(tmp_path / name / "last.pt").weights["policy.npy"] for name in ("whole", "halves")
    )
    assert whole[200:].any()
    np.testing.assert_array_equal(whole, halves)
    assert "All" in kit("evaluate", tmp_path / "whole", "--suite", "quick", "--levels", 1, "--processes", 1)


@pytest.mark.slow
def test_the_documented_builder_trains_on_the_stock_environment_and_resumes(kit, tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    command = (
        "train",
        *SMALL_RUN,
        "--observation",
        "my_observation:Compass",
        "--concurrent-trains",
        32,
        *flags_of("ppo"),
        "--evaluations",
        0,
    )
    command += ("--learning-rate-schedule", "constant")
    assert "on one thread, for the observation builder" in kit(
        *command, "--decisions", 1500, "--out", tmp_path / "whole"
    )
    kit(*command, "--decisions", 700, "--out", tmp_path / "halves")
    kit("train", "--resume", tmp_path / "halves", "--decisions", 1500)
    assert same_weights(tmp_path / "whole", tmp_path / "halves")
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


def test_a_learner_that_cannot_be_saved_is_refused_before_it_trains(refusal, tmp_path):
    assert "Give it save" in refusal(
        "train", "--policy", f"{USER}:Forgets", *SMALL_RUN, "--out", tmp_path / "run"
    )
    assert not (tmp_path / "run").exists()


def test_a_budget_in_which_no_episode_ends_says_so(kit, tmp_path):
    assert "No training episode ended" in kit(
        "train", *SMALL_RUN, "--decisions", 5, "--evaluations", 0, "--out", tmp_path
    )
