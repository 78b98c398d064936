"""best.pt is chosen, and scored, on episodes that training has not played, also after an interruption."""

import csv
import re
import signal

import numpy as np
import pytest

from reinforcement_learning import compare, train
from reinforcement_learning.common import interrupts
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.scenarios.sources import FileSource, Purpose
from reinforcement_learning.training.validation import Validator
from tests.helpers import SMALL_FLAGS, crowded_loop, metrics_of, save_env, settings_of


def folder_of(path, count, breakdowns=(0.0, 0, 0)):
    for seed in range(count):
        save_env(
            crowded_loop(seed, trains=2, breakdowns=breakdowns), path / f"Test_{seed % 2}/file_{seed}.pkl"
        )
    return path


@pytest.fixture
def played(monkeypatch):
    """By purpose, the files that episodes were drawn from."""
    files, draw = {purpose: set() for purpose in Purpose}, FileSource.draw_episode

    def noting(source, key, rewards):
        files[key.purpose].add(source.episode_name(key))
        return draw(source, key, rewards)

    monkeypatch.setattr(FileSource, "draw_episode", noting)
    return files


@pytest.mark.parametrize(
    ("count", "flags", "sizes"),
    [
        (5, (), (3, 1, 1)),
        (10, ("--held-out", 0.5), (5, 2, 3)),
        (3, (), (1, 1, 1)),
        (8, ("--tests", 0, "--evaluation-tests", 1), (4, 2, 2)),
    ],
)
def test_files_are_held_out_for_the_choice_and_for_the_table(kit, tmp_path, played, count, flags, sizes):
    envs, run = folder_of(tmp_path / "set", count), tmp_path / "run"
    printed = kit("train", "--envs", envs, *flags, "--decisions", 1500, "--evaluations", 1, "--out", run)
    assert f"{sum(sizes[1:])} of {count} files were held out" in printed
    assert re.search(rf"\b{sizes[2]} episodes? on", printed)
    trained, chose = played[Purpose.TRAINING], played[Purpose.SELECTION]
    assert (len(trained), len(chose), trained & chose) == (*sizes[:2], set())
    kit("evaluate", run / "best.pt", "--envs", envs, "--csv", tmp_path / "all.csv")
    with (tmp_path / "all.csv").open() as file:
        unseen = [
            float(row["score"]) for row in csv.DictReader(file) if row["episode"] not in trained | chose
        ]
    assert compare(run, processes=1)[0]["mean"] == pytest.approx(np.mean(unseen))


@pytest.mark.parametrize(
    ("count", "breakdowns", "flags", "sentence"),
    [
        (2, (0.01, 2, 5), (), "Only its breakdowns were held out"),
        (1, (0.0, 0, 0), (), "Nothing was held out"),
        (5, (0.0, 0, 0), ("--held-out", 0), "Nothing was held out"),
    ],
)
def test_the_table_says_what_it_shares_with_training(kit, tmp_path, count, breakdowns, flags, sentence):
    envs = folder_of(tmp_path / "set", count, breakdowns)
    assert sentence in kit("train", "--envs", envs, *flags, "--decisions", 200, "--out", tmp_path / "run")


def test_an_older_run_keeps_all_its_files_and_a_suite_has_none_to_hold_out(refusal, tmp_path):
    (tmp_path / "old.toml").write_text(f"format_version = 3\nenvs = '{folder_of(tmp_path / 'set', 5)}'")
    assert settings_of(["--config", str(tmp_path / "old.toml")])[0].held_out == 0
    assert "--held-out does nothing" in refusal("train", "--suite", "quick", "--held-out", 0.2)


@pytest.mark.parametrize(("number", "cut"), [(signal.SIGINT, 3), (signal.SIGTERM, 3), (signal.SIGINT, 2)])
def test_an_evaluation_that_a_signal_cut_short_is_played_on_resume(tmp_path, monkeypatch, number, cut):
    flags = SMALL_FLAGS | {"decisions": 4000, "evaluations": 3}
    whole, calls, validate = train(**flags, out=tmp_path / "whole"), [], Validator.validate

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == cut:
            signal.raise_signal(number)
        return validate(*arguments)

    monkeypatch.setattr(interrupts, "GRACE_SECONDS", -1)
    monkeypatch.setattr(Validator, "validate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(**flags, out=tmp_path / "cut")
    assert len(metrics_of(tmp_path / "cut", "evaluation")) == cut - 1
    runs = whole, train(resume=train(resume=tmp_path / "cut"))
    evaluations = [
        [(line["decisions"], line["evaluation/scores_mean"]) for line in metrics_of(run, "evaluation")]
        for run in runs
    ]
    assert evaluations[0] == evaluations[1]
    assert len({Checkpoint.read(run / "best.pt").totals["decisions"] for run in runs}) == 1
