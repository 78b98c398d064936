"""The verdict with which a run ends, and the answers of `explain`."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from reinforcement_learning import Policy, explain, kernel
from reinforcement_learning.evaluation.results import EpisodeResult, PolicyResult
from reinforcement_learning.training.closing_table import ClosingTable
from reinforcement_learning.training.held_out import split_sources
from tests.helpers import SMALL_RUN, child_environment, kit_command, setup_of


@kernel
def observe(view, handle):
    me = view.trains[handle]
    own = np.random.random(), 1.0
    return own, me.best_action


class Follows(Policy):
    observation = observe

    def act_batch(self, decisions, eps=0.0):
        return decisions.observation[:, 2].astype(int)


def test_it_ranks_an_input_that_is_needed_above_noise():
    found = explain(Follows, suite="quick", seconds=2)
    needed, noise = found.inputs
    assert (needed["name"], noise["name"]) == ("me.best_action", "np.random.random()")
    assert needed["lost"] > needed["margin"] + 0.05 and noise["lost"] == noise["choices_changed"] == 0
    assert "It clearly needs: me.best_action." in found.page and "never varied: 1.0" in found.page


def test_it_answers_all_three_questions_for_a_run(kit, trained_run, tmp_path):
    printed = kit("explain", trained_run, "--seconds", 1, "--report", tmp_path / "page.html")
    for text in (" ".join(printed.split()), (tmp_path / "page.html").read_text()):
        assert re.search(r"Against fixed-rule: (better|worse|not clear), at [+-]0\.\d+ ±", text)
        assert "episodes of quick" in text and "More --seconds" in text and "--decisions 120000" in text


@pytest.mark.parametrize(("policy", "words"), [("first-come", "weighed-claims"), ("planner", "no numbers")])
def test_it_takes_any_policy(kit, policy, words):
    assert words in kit("explain", policy, "--suite", "quick", "--tests", 0, "--seconds", 0.1)


def test_a_run_names_its_tests_and_ends_with_a_verdict(two_cores, kit, tmp_path):
    printed = kit(
        "train", *SMALL_RUN, "--tests", "1-2", "--decisions", 9, "--final-levels", 2, "--out", tmp_path
    )
    assert "It trains on tests 1-2 of quick." in printed
    assert re.search(
        r"Against (fixed-rule|shortest-path), the best rule here, its score is (worse|not clear), at -",
        printed,
    )


@pytest.mark.parametrize(
    ("lead", "spread", "words"),
    [
        (0.05, 0.01, "is better, at +0.050 ±0.009. Seeds differ"),
        (-0.05, 0.01, "is worse, at -0.050 ±0.009. To see why: flatland-kit explain run"),
        (0.005, 0.01, "is not clear, at +0.005 ±0.009. More episodes would settle it"),
        (0.0001, 0.01, "is not clear, at +0.000 ±0.009. Seeds differ"),
    ],
)
def test_the_verdict_is_on_the_better_rule_and_says_what_would_settle_it(lead, spread, words):
    def result(name, scores):
        return PolicyResult(
            name, [EpisodeResult("T", "", 1, 1, own, 1, 0, {}, 0, 0, 0, 1, {}) for own in scores], ""
        )

    run, noise = setup_of("--suite", "quick").run, spread * np.resize([1, -1], 8)
    results = [
        result("ours", 0.8 + lead + noise),
        result("weak", np.full(8, 0.5)),
        result("rule", np.full(8, 0.8)),
    ]
    verdict = ClosingTable(run, split_sources(run), "signals").verdict(results, Path("run"))
    assert verdict.startswith("Against rule, ") and words in verdict


def test_a_table_has_one_line_a_row_and_whole_names(kit, tmp_path, monkeypatch, trained_run):
    monkeypatch.setenv("COLUMNS", "80")
    lines = kit(
        "evaluate",
        trained_run / "best.pt",
        "shortest-path",
        "--suite",
        "quick",
        "--levels",
        1,
        "--processes",
        1,
    ).splitlines()
    assert (
        f"(1) {trained_run / 'best.pt'}" in lines
        and max(len(line) for line in lines if "best.pt" not in line) <= 80
    )
    first = next(number for number, line in enumerate(lines) if "All" in line)
    assert all(re.search(r" \d\.\d{3} ±[\d.]+ +[\d.]+% ±[\d.]+% ", line) for line in lines[first : first + 2])


def test_a_closed_pipe_ends_a_command_in_silence():
    with subprocess.Popen(
        kit_command("inspect", "ppo"), stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=child_environment()
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
