import csv
import json
import shutil

import numpy as np
import pytest

from reinforcement_learning import compare
from reinforcement_learning.evaluation.comparison import table
from reinforcement_learning.evaluation.comparison.curves import on_common_axis
from reinforcement_learning.evaluation.comparison.intervals import interquartile_mean, mean
from reinforcement_learning.evaluation.comparison.runs import Run, group_runs
from reinforcement_learning.training.settings import RunSettings
from tests.helpers import ROOT

QUICK, MORE = (("--levels", levels, "--processes", 1) for levels in (2, 8))


def test_means_and_interquartile_means_by_hand():
    scores, tests = np.array([[0.0, 0, 1, 3], [4, 6, 100, 100]]), list("aabb")
    assert mean(tests, scores).value == 214 / 8
    assert interquartile_mean(tests, scores).value == (2 + 5) / 2
    assert mean(["a"], np.array([[0.5]])) == (0.5, None, None)


def test_an_interval_holds_the_spread_of_seeds_and_episodes_but_not_that_of_tests():
    random, tests = np.random.default_rng(0), np.repeat(list("ab"), 50)

    def width(scores):
        _, low, high = mean(tests, scores + 9.0 * (tests == "a"))
        return high - low

    assert width(np.zeros((3, 100))) == 0
    episodes, seeds = random.normal(size=(1, 100)), random.normal(size=(30, 1))
    assert width(episodes) == pytest.approx(2 * 1.96 * episodes.std() / 100**0.5, rel=0.1)
    assert width(seeds) == pytest.approx(2 * 1.96 * seeds.std() / 30**0.5, rel=0.1)


def test_a_paired_difference_is_not_drowned_by_the_episodes_but_is_by_the_seeds():
    episodes, tests = np.random.default_rng(0).normal(size=(1, 20)), ["a"] * 20
    steady, erratic = (episodes + np.array(luck)[:, None] for luck in ([0, 0.001, 0.002], [-0.1, 0, 0.13]))
    assert mean(tests, steady + 0.01, steady).excludes_zero
    assert not mean(tests, erratic, steady).excludes_zero


def test_one_episode_of_each_test_still_gives_an_interval():
    _, low, high = interquartile_mean(list("abcdef"), np.array([[1.0, 2, 3, 4, 5, 6]]))
    assert 1 < low < 3.5 < high < 6


def test_an_interval_by_hand():
    # Two seeds 0.02 apart, on three episodes 0.1 apart. Student's quantiles are 12.706 and 4.303.
    _, low, high = mean(["a"] * 3, np.array([[0.4, 0.5, 0.6], [0.42, 0.52, 0.62]]))
    assert (high - low) / 2 == pytest.approx(np.hypot(12.706 * 0.01, 4.303 * 0.1 / 3**0.5), rel=1e-4)


@pytest.mark.parametrize("seeds", [(2, 2), (3, 3), (5, 5), (2, 5), (3, 1)])
@pytest.mark.parametrize("luck", [(0.01, 0.01), (0.03, 0.003), (0, 0)])
def test_groups_that_do_not_differ_get_a_verdict_in_at_most_5_percent_of_cases(seeds, luck):
    """A single run stands for a rule, which has no luck of its own."""
    random, tests, verdicts, misses = np.random.default_rng(0), np.repeat(list("abc"), 6), [], []
    for _ in range(2000):
        episodes = random.normal(0, 0.05, 18)
        first, second = (
            episodes
            + random.normal(0, spread * (count > 1), (count, 1))
            + random.normal(0, 0.03, (count, 18))
            for count, spread in zip(seeds, luck, strict=True)
        )
        verdicts.append(mean(tests, first, second).excludes_zero)
        misses.append(interquartile_mean(tests, first).excludes_zero)
    assert max(np.mean(verdicts), np.mean(misses)) <= 0.05


def test_a_real_difference_is_found():
    random, tests = np.random.default_rng(0), np.repeat(list("abcde"), 10)
    groups = random.normal(0, 0.005, (200, 2, 3, 1)) + random.normal(0, 0.03, (200, 2, 3, 50))
    assert np.mean([mean(tests, first + 0.04, second).excludes_zero for first, second in groups]) > 0.9


def labels(*variants, keys=None):
    common = {"policy": "ppo", "track_toll": 4, "minutes": 1, "clip": 0.2}
    runs = [Run(None, common | variant | {"seed": seed}) for variant in variants for seed in range(2)]
    return {label: len(own) for label, own in group_runs(runs, RunSettings.flags(), keys).items()}


def test_groups_are_named_by_what_sets_them_apart():
    assert labels({}) == {"ppo": 2}
    assert labels({"clip": 0.1}, {}) == {"clip=0.1": 2, "clip=0.2": 2}
    assert list(labels({"track_toll": 0}, {}, {"hold_steps": 2})) == ["base", "track_toll=0", "hold_steps=2"]
    assert list(labels({"gamma": 1}, {"policy": "dddqn", "gamma": 0.9})) == ["ppo", "dddqn"]
    assert list(labels({}, {"policy": "dmc", "minutes": 9})) == ["ppo, minutes=1", "dmc, minutes=9"]


def test_grouping_by_a_key_says_what_else_is_mixed(capsys):
    assert labels({}, {"clip": 0.1}, {"policy": "ppg"}, keys=["policy"]) == {"ppo": 4, "ppg": 2}
    assert "ppo also differ in clip" in capsys.readouterr().err


def test_curves_are_averaged_only_where_every_run_has_a_score():
    x, scores = on_common_axis([np.array([[0, 10], [0, 1.0]]), np.array([[2, 20], [1, 1.0]])])
    assert (x[0], x[-1], scores[:, 0].tolist()) == (2, 10, [0.2, 1])


def test_labels_stay_text_in_markdown_and_latex():
    cells = [["Group", "Mean"], ["a_b|<i>*_c_ [x](y) 5% \\end", "1 [0, 2]"]]
    assert r"| a_b\|\<i\>\*\_c\_ [x\](y) 5% \\end | 1 [0, 2] |" in table.markdown([cells], "")
    assert r"a\_b\textbar{}\textless{}i" in table.latex(cells, "", "")
    assert r"5\% \textbackslash{}end & 1 {[}0, 2{]} \\" in table.latex(cells, "", "")


@pytest.mark.slow
def test_a_sweep_is_compared_in_every_format(kit, tmp_path, sweep):
    files = {name: tmp_path / f"out.{name}" for name in ("markdown", "latex", "csv", "report")}
    flags = [word for name, file in files.items() for word in (f"--{name}", file)]
    printed = kit(
        "compare",
        sweep,
        "random",
        *MORE,
        *flags,
        "--curves",
        tmp_path / "curves.svg",
        "--checkpoint",
        "last",
    )
    assert "24 episodes (suite quick" in " ".join(printed.split())
    with files["csv"].open() as file:
        bonus, none, random = csv.DictReader(file)
    assert [(row["group"], row["runs"]) for row in (bonus, none)] == [
        ("arrival_bonus=1.5", "3"),
        ("arrival_bonus=0.0", "3"),
    ]
    assert (bonus["verdict"], random["verdict"]) == ("reference", "worse")

    kit("evaluate", *sweep.glob("1-*/last.pt"), "--suite", "quick", *MORE, "--json", tmp_path / "out.json")
    scores = [policy["score"] for policy in json.loads((tmp_path / "out.json").read_text())["policies"]]
    assert float(none["mean_low"]) < float(none["mean"]) == pytest.approx(np.mean(scores))
    assert float(none["difference"]) == pytest.approx(float(none["mean"]) - float(bonus["mean"]))
    for name in ("markdown", "latex", "report"):
        assert f"{np.mean(scores):.3f}" in files[name].read_text()
    assert "<svg" in (tmp_path / "curves.svg").read_text()


def test_two_seeds_give_no_verdict(kit, tmp_path, sweep):
    kit(
        "compare",
        *sweep.glob("0-[01]"),
        "random",
        *QUICK,
        "--against",
        "random",
        "--csv",
        tmp_path / "out.csv",
    )
    assert "too few seeds" in (tmp_path / "out.csv").read_text()


def test_runs_of_the_release_are_compared(kit):
    runs = [ROOT / "tests" / "release" / "f5ce22d" / name for name in ("ppo", "dmc")]
    assert "dmc" in kit("compare", *runs, *QUICK, "--group-by", "Policy")


def test_what_cannot_be_compared_is_refused(refusal, tmp_path, sweep):
    assert "holds no run" in refusal("compare", tmp_path)
    assert "No finished run" in refusal("compare", "random")
    assert "Did you mean 'arrival_bonus'" in refusal("compare", sweep, "--group-by", "arival_bonus")
    assert "no group 'x'" in refusal("compare", sweep, "--against", "x")
    assert "both write" in refusal("compare", sweep, "--csv", tmp_path / "a", "--latex", tmp_path / "a")
    config = shutil.copytree(sweep / "0-0", tmp_path / "other") / "config.toml"
    config.write_text(config.read_text().replace('"quick"', '"starter"'))
    assert "differ in suite" in refusal("compare", sweep, tmp_path)


def test_curves_have_a_start_rules_and_chosen_names_in_every_format(kit, tmp_path, sweep):
    name, few = "Ours, at $a^$ = 1", ("--levels", 1, "--processes", 1)
    runs = [f"{name}={sweep / '0-0'}", f"{name}={sweep / '0-1'}", "The rule=fixed-rule", *few]
    kit("compare", *runs, "--curves", tmp_path / "c.csv", "--latex", tmp_path / "my table.tex", "--by-test")
    rows = list(csv.DictReader((tmp_path / "c.csv").read_text().splitlines()))
    assert [(row["group"], row["run"]) for row in rows] == [(name, "0")] * 3 + [(name, "1")] * 3 + [
        ("The rule", "")
    ]
    # They start from the shipped ppo, which so short a run hardly changes.
    assert float(rows[0]["seconds"]) == 0 and float(rows[0]["score"]) == pytest.approx(
        float(rows[1]["score"]), abs=0.03
    )
    assert (
        r"\label{tab:my-table}" in (text := (tmp_path / "my table.tex").read_text()) and "Test\\_2 &" in text
    )
    for suffix, start in (("svg", b"<?xml"), ("pdf", b"%PDF")):
        compare({name: sweep / "0-0"}, levels=1, processes=1, curves=tmp_path / f"c.{suffix}")
        assert (tmp_path / f"c.{suffix}").read_bytes().startswith(start)
    assert all(f">{own}<" in (tmp_path / "c.svg").read_text() for own in (name, "fixed-rule"))
