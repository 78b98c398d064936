"""Input that must neither mislead nor crash."""

import gzip
import json
import os
import pickle
import re
import shlex
import tarfile
import warnings

import pytest
import torch
from flatland.envs.persistence import RailEnvPersister

from reinforcement_learning import KitError, evaluate
from reinforcement_learning.api.evaluating import EvaluateSettings, _replay_command
from reinforcement_learning.evaluation.results import margin, with_margin
from tests.helpers import EAST, LINE, ROOT, SMALL_RUN, drawn_env, save_env, settings_of, train

ONE = ("--suite", "quick", "--tests", 0, "--levels", 1, "--processes", 1)
HEADER = "test_id,env_id,n_agents,x_dim,y_dim,n_cities"


def line_file(path, **changes):
    save_env(drawn_env(LINE, [train((0, 1), EAST, (0, 9))]), path)
    path.write_bytes(pickle.dumps(RailEnvPersister.load_env_dict(str(path)) | changes))
    return path


def documented_limits():
    page = (ROOT / "docs/reference/commands.md").read_text()
    limits = dict(re.findall(r"^\| `(--[a-z-]+)` .*\| ([\d,]{2,}) \|$", page, re.MULTILINE))
    assert len(limits) > 20
    return [(name, int(limit.replace(",", ""))) for name, limit in limits.items()]


# A command that takes the flag. All others are those of plain `train`.
COMMAND_WITH = {
    **dict.fromkeys(["--levels", "--lookahead", "--processes", "--episode-seconds"], "evaluate random"),
    **dict.fromkeys(["--auxiliary-batch-size", "--policy-iterations"], "train --policy ppg"),
    "--attention-size": "train --network attention",
    "--history": "train --policy dmc",
    "--n-step": "train --policy dddqn",
    "--seconds": "explain ppo",
}


@pytest.mark.parametrize(("name", "limit"), documented_limits())
def test_a_size_past_its_documented_limit_is_refused(refusal, name, limit):
    message = refusal(*COMMAND_WITH.get(name, "train").split(), name, limit + 1)
    assert f"{name} cannot be '{limit + 1}'. Give at most {limit:,}." in message


def test_limits_hold_in_configs_and_in_python(refusal, tmp_path):
    (tmp_path / "big.toml").write_text("hidden_size = 1000000")
    assert "big.toml has it" in refusal("train", "--config", tmp_path / "big.toml")
    with pytest.raises(KitError, match="at most"):
        evaluate("random", levels=10**400)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"max_episode_steps": 0}, "step limit of 0"),
        ({"max_episode_steps": 3 * 10**9}, "step limit of 3,000,000,000"),
        ({"grid": [[0] * 1000] * 1000, "agents": [None] * 300}, "9.6 GB"),
    ],
)
def test_a_file_past_a_limit_is_refused(refusal, tmp_path, changes, cause):
    assert cause in refusal("evaluate", "random", "--envs", line_file(tmp_path / "e.pkl", **changes))


def test_a_file_in_which_no_train_can_depart_says_so(kit, refusal, tmp_path):
    path = line_file(tmp_path / "e.pkl", max_episode_steps=1)
    assert "1 of 1 trains cannot arrive" in kit("inspect", path)
    options = ("--envs", path, "--decisions", 200, "--concurrent-trains", 8, "--out", tmp_path / "run")
    assert "No train was ever asked" in refusal("train", *options)
    # That run saved nothing, so the corrected command may have its folder.
    kit("train", *SMALL_RUN, "--decisions", 200, "--evaluations", 0, "--out", tmp_path / "run")


def test_a_file_without_deadlines_has_arrivals_and_steps_but_no_score(kit, tmp_path, sweep):
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 9))], step_limit=5)
    env.agents[0].latest_arrival = None
    file = ("--envs", save_env(env, tmp_path / "e.pkl"))
    outputs = ("--json", tmp_path / "r.json", "--report", tmp_path / "r.html")
    printed = kit("evaluate", "planner", "random", *file, *outputs)
    assert "Steps" in printed
    (result, _) = json.loads((tmp_path / "r.json").read_text())["policies"]
    assert (result["score"], result["arrived"], result["steps"]) == (None, 0, 5)
    printed += kit("compare", sweep, *file, "--csv", tmp_path / "c.csv", "--report", tmp_path / "c.html")
    printed += kit("replay", "planner", *file, "--out", tmp_path / "p.html")
    assert "1.000" not in printed
    assert "score none" in printed
    assert (tmp_path / "c.csv").read_text().splitlines()[1].endswith(",default,4.3.0")


def test_a_run_on_a_file_without_deadlines_logs_arrivals_but_no_score(kit, tmp_path):
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 9))], step_limit=20)
    env.agents[0].latest_arrival = None
    file, run = save_env(env, tmp_path / "e.pkl"), tmp_path / "run"
    flags = ("--decisions", 500, "--concurrent-trains", 4, "--evaluations", 2, "--final-levels", 0)
    printed = kit("train", "--envs", file, *flags, "--out", run) + kit("inspect", run)
    assert "evaluation: arrived" in printed
    assert re.search(r"Best evaluation +arrived", printed)
    assert not re.search(r"score (\d|nan)", printed)
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    for tag in ("training/score", "evaluation/scores_mean"):
        assert {line[tag] for line in lines if tag in line} == {None}


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b'{"grid": [[0]], "lines": []}', "drawn scenario"),
        (b"cflatland.envs.rail_env\nRailEnv\n.", "RailEnvPersister.save"),
        (gzip.compress(b"."), "gzip"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "web page"),
    ],
)
def test_a_whole_file_of_another_kind_is_called_what_it_is(refusal, tmp_path, content, kind):
    (tmp_path / "e.pkl").write_bytes(content)
    for trust in ((), ("--trust-files",)):
        assert kind in refusal("evaluate", "random", "--envs", tmp_path / "e.pkl", *trust)


def test_somebody_elses_weights_are_not_called_damaged(refusal, tmp_path):
    torch.save(torch.nn.Conv1d(1, 1, 1), tmp_path / "module.pt")
    (tmp_path / "notes.pt").write_text("some text")
    for name in ("module.pt", "notes.pt"):
        assert "damaged" not in refusal("evaluate", tmp_path / name, *ONE).replace(str(tmp_path), "")


def test_a_tar_file_is_read_like_its_folder(refusal, tmp_path):
    (tmp_path / "set/Test_0").mkdir(parents=True)
    line_file(tmp_path / "set/Test_0/Level_0.pkl")
    with tarfile.open(tmp_path / "set.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "set", ".")
    packed, plain = (evaluate("shortest-path", envs=tmp_path / name)[0] for name in ("set.tar.gz", "set"))
    assert (packed["episode"], packed["steps"]) == (plain["episode"], plain["steps"])
    os.truncate(tmp_path / "set.tar.gz", 300)
    assert "cut short" in refusal("evaluate", "random", "--envs", tmp_path / "set.tar.gz")


def test_seeds_as_the_flatland_3_table_has_them(refusal, tmp_path):
    steps = []
    for column in ("seed", "random_seed"):
        (path := tmp_path / f"{column}.csv").write_text(
            f"{HEADER},{column}\nTest_0,Level_0,3,30,30,2,{2**64 - 1}"
        )
        steps += [row["steps"] for row in evaluate("shortest-path", envs=path)]
    assert steps[0] == steps[1]
    assert "Leave out --seed" in refusal("evaluate", "random", "--envs", path, "--seed", 3)


def test_flags_that_would_do_nothing_are_refused_or_named(kit, refusal, tmp_path, capsys):
    assert "at most 999" in refusal("evaluate", "random", "--seed", 1000)
    page = ("--out", tmp_path / "page.html")
    assert "no episode" in refusal("replay", "random", "--seed", 1, "--episode", "Test_0/Level_0", *page)
    assert "--plan-rounds does nothing" in refusal("evaluate", "random", *ONE, "--plan-rounds", 5)
    assert "--device does nothing" in kit("evaluate", "random", *ONE, "--device", "cuda")
    assert "--value-clip does nothing" in refusal("train", "--critic", "False", "--value-clip", 0.1)
    settings_of(["--envs", str(line_file(tmp_path / "e.pkl")), "--maps", "2"])
    assert capsys.readouterr().err.count("does nothing") == 1
    assert "--claim-weight does nothing" in refusal(
        "train", *SMALL_RUN, "--decisions", 9, "--claim-weight", 1, "--out", tmp_path / "run"
    )


def test_intervals_have_one_form_and_need_three_episodes():
    assert margin([0.4, 1.0], ["a", "b"]) is None
    assert with_margin(0.5, None, ".2f") == "0.50"
    assert with_margin(0.95, 0.2, ".0%") == "95% ±20%"
    assert with_margin(-0.05, 0.2, "+.2f") == "-0.05 ±0.20"


def test_odd_names_stay_text(kit, tmp_path):
    folders = ["-dash", "\x1b[2J", "電車", os.fsdecode(b"z\xfcge")]
    for folder in folders:
        (tmp_path / "set" / folder).mkdir(parents=True)
        line_file(tmp_path / "set" / folder / "a b.pkl")
    files = ("--csv", tmp_path / "out.csv", "--report", tmp_path / "out.html")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        printed = kit("evaluate", "random", "--envs", tmp_path / "set", "--processes", 1, *files)
    assert "\x1b" not in printed
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 5
    flags = EvaluateSettings(envs=tmp_path / "set")
    command = _replay_command(flags, [], "random", "-dash/a b", str(tmp_path / "page.html"))
    assert "-dash/a b" in kit(*shlex.split(command)[1:])
