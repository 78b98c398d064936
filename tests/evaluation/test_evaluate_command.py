import csv
import json
import shutil

import numpy as np
import pytest
import torch

from reinforcement_learning.evaluation.results import margin
from tests.helpers import EAST, LINE, SMALL_RUN, drawn_env, generate_env, play, player_of, save_env, train

QUICK = ("--suite", "quick", "--levels", 2)


def scores(kit, tmp_path, *arguments):
    kit("evaluate", *arguments, "--json", tmp_path / "scores.json")
    return json.loads((tmp_path / "scores.json").read_text())["policies"]


def test_a_policy_that_never_departs_arrives_nowhere_and_pays_the_final_penalty():
    player = player_of("tests.training.user_classes:Holds")
    result = play(player, drawn_env(LINE, [train((0, 1), EAST, (0, 9), speed=0.5)]))
    assert (result.arrived, result.score) == (0, pytest.approx(1 - 18 / 100))
    assert result.penalties["cancelled"] == pytest.approx(0.18)


def test_results_are_the_same_on_one_core_and_on_two_and_differ_by_seed(kit, tmp_path):
    def episodes(*options):
        policies = scores(kit, tmp_path, "random", "shortest-path", *QUICK, *options)
        assert policies[0]["score"] == pytest.approx(np.mean([e["score"] for e in policies[0]["episodes"]]))
        return [[(e["episode"], e["score"], e["arrived"]) for e in policy["episodes"]] for policy in policies]

    alone = episodes("--processes", 1)
    assert alone == episodes("--processes", 2)
    assert [score for _, score, _ in alone[0]] != [
        score for _, score, _ in episodes("--seed", 1, "--processes", 1)[0]
    ]


@pytest.mark.parametrize("name", ["ppo", "planner", "random"])
def test_one_player_treats_a_second_map_as_a_fresh_one_would(name):
    used, fresh = (player_of(name, plan_rounds=50) for _ in range(2))
    play(used, generate_env(n_agents=12, seed=1))
    one, other = (play(player, generate_env(n_agents=12, seed=2)) for player in (used, fresh))
    assert (one.score, one.steps, one.penalties) == (other.score, other.steps, other.penalties)


def test_intervals_by_hand():
    assert margin([1, 2, 3], ["a"] * 3) == pytest.approx(4.303 / 3**0.5, rel=1e-3)
    assert margin([1, 3, 101, 103], list("aabb")) == pytest.approx(4.303 * 0.5**0.5, rel=1e-3)
    assert margin([1], ["a"]) is None


def test_a_generated_folder_gives_the_suites_results_from_files_and_from_its_metadata(kit, tmp_path):
    kit("generate", *QUICK, "--out", tmp_path / "set")
    (tmp_path / "rows").mkdir()
    shutil.copy(tmp_path / "set" / "metadata.csv", tmp_path / "rows")
    paths = (tmp_path / "set", tmp_path / "set" / "metadata.csv", tmp_path / "rows" / "metadata.csv")
    results = [
        scores(kit, tmp_path, "shortest-path", "--processes", 1, *choice)[0]
        for choice in (QUICK, *(("--envs", p) for p in paths))
    ]
    assert len({tuple((e["episode"], e["score"]) for e in result["episodes"]) for result in results}) == 1


def test_a_run_folder_is_scored_over_its_training_time(kit, tmp_path, trained_run):
    seconds = [
        policy["training_seconds"]
        for policy in scores(kit, tmp_path, trained_run, *QUICK, "--tests", 0, "--processes", 1)
    ]
    assert len(set(seconds)) == len(seconds) > 2


def test_names_stay_text_in_tables_and_spreadsheets(kit, tmp_path):
    for name in ("=1+1", "[bold]x"):
        save_env(generate_env(seed=1), tmp_path / "set" / name / "a.pkl")
    printed = kit(
        "evaluate", "random", "--envs", tmp_path / "set", "--processes", 1, "--csv", tmp_path / "out.csv"
    )
    assert "[bold]x" in printed
    with (tmp_path / "out.csv").open() as file:
        assert [row["test"] for row in csv.DictReader(file)] == ["'=1+1", "[bold]x"]


def test_a_tree_checkpoint_at_another_depth_names_both(kit, refusal, tmp_path):
    kit("train", *SMALL_RUN, "--max-depth", 2, "--decisions", 10, "--evaluations", 0, "--out", tmp_path)
    message = refusal("evaluate", tmp_path / "last.pt", "--max-depth", 3)
    assert "depth 2" in message
    assert "depth 3" in message


def damage_a_weight(data):
    return data[: len(data) // 2] + bytes(64) + data[len(data) // 2 + 64 :]


@pytest.mark.parametrize("damage", [None, lambda data: b"", lambda data: data[:-200], damage_a_weight])
def test_a_missing_or_damaged_checkpoint_is_named(refusal, tmp_path, trained_run, damage):
    if damage:
        (tmp_path / "broken.pt").write_bytes(damage((trained_run / "best.pt").read_bytes()))
    assert "broken.pt" in refusal("evaluate", tmp_path / "broken.pt", *QUICK)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 99}, "Upgrade"),
        ({"algorithm": "dddqn"}, "do not fit"),
        ({"format": "other"}, "is no flatland-kit"),
    ],
)
def test_a_mismatched_checkpoint_is_never_played(refusal, tmp_path, trained_run, change, cause):
    torch.save({**torch.load(trained_run / "best.pt"), **change}, tmp_path / "odd.pt")
    message = refusal("evaluate", tmp_path / "odd.pt", *QUICK)
    assert "odd.pt" in message
    assert cause in message


def test_the_report_calls_a_difference_clear_only_if_its_interval_leaves_out_zero(kit, tmp_path):
    options = (
        "--suite",
        "quick",
        "--tests",
        1,
        "--levels",
        4,
        "--processes",
        1,
        "--report",
        tmp_path / "report.html",
    )
    kit("evaluate", "shortest-path", "shortest-path", "tests.training.user_classes:Holds", *options)
    page = (tmp_path / "report.html").read_text()
    assert (page.count("<b>Not clear:</b>"), page.count("<b>Clear:</b> shortest-path beats")) == (1, 2)
