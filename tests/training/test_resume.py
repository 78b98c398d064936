import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import closing

import numpy as np
import pytest

from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.formats.run_folder import RunFolder
from reinforcement_learning.policies.baselines import RandomPolicy
from reinforcement_learning.training.checkpointing import Checkpointer
from reinforcement_learning.training.collector import Collector
from tests.helpers import (
    OWN_CODE,
    SMALL_RUN,
    child_environment,
    kit_command,
    metrics_of,
    same_weights,
    wait_until,
)
from tests.learners.variants import flags_of

RESUMED = ("ppo-critic-free", "ppg-detach-ewma-recurrent", "dmc-history", "dddqn-n-step", "dddqn-prioritised")


class Crash(Exception):
    pass


@pytest.mark.slow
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
    assert same_weights(tmp_path / "whole", tmp_path / "broken")
    scores = [
        [
            (line["decisions"], line["evaluation/scores_mean"])
            for line in metrics_of(tmp_path / name, "evaluation")
        ]
        for name in ("whole", "broken")
    ]
    assert scores[0] == scores[1]


@pytest.mark.slow
def test_a_run_killed_at_any_moment_resumes_bit_for_bit(kit, tmp_path):
    """With DDDQN, which has most to save."""
    command = ("train", *SMALL_RUN, *flags_of("dddqn"), "--decisions", 20_000, "--evaluations", 3)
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
    assert same_weights(tmp_path / "whole", folder)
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
    assert not same_weights(tmp_path / "0", tmp_path / "1")


@pytest.mark.slow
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
    assert same_weights(trained_run, folder)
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


def test_a_full_disk_is_one_line_and_the_last_checkpoint_survives(
    refusal, trained_run, tmp_path, monkeypatch
):
    def full(_):
        raise OSError(28, "No space left on device")

    folder = shutil.copytree(trained_run, tmp_path / "run")
    monkeypatch.setattr(Collector, "state", lambda self: monkeypatch.setattr("os.fsync", full) or {})
    assert "No space left" in refusal("train", "--resume", folder, "--decisions", 32_000)
    assert same_weights(trained_run, folder)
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
