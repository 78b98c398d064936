"""Ways in which work could be lost."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from reinforcement_learning import evaluate
from reinforcement_learning.common import cache, files
from tests.helpers import PIN, SMALL_RUN, child_environment, generate_env, run_kit, save_env, settings_of

BRIEF = ("--decisions", 200, "--evaluations", 0, "--final-levels", 0)


def test_runs_that_start_together_get_folders_of_their_own():
    assert len({settings_of([])[2].path for _ in range(3)}) == 3


def test_a_resume_names_the_files_that_changed(kit, refusal, tmp_path):
    for seed in range(2):
        save_env(generate_env(seed=seed), tmp_path / "set" / f"map_{seed}.pkl")
    kit("train", "--envs", tmp_path / "set", *BRIEF, "--out", tmp_path / "run")
    kit("train", "--resume", tmp_path / "run", "--decisions", 900)
    for name in ("map_1", "map_2"):
        save_env(generate_env(seed=5, n_agents=9), tmp_path / "set" / f"{name}.pkl")
    message = refusal("train", "--resume", tmp_path / "run", "--decisions", 2000)
    assert [f"map_{number}" in message for number in range(3)] == [False, True, True]


def test_nobodys_files_are_overwritten(refusal, trained_run, tmp_path):
    for name in ("config.toml", "metrics.jsonl"):
        shutil.copy(trained_run / name, tmp_path)
    assert "another --out" in refusal("train", *SMALL_RUN, "--out", tmp_path)
    shutil.copy(trained_run / "best.pt", tmp_path)
    assert "--load-policy" in refusal("train", "--resume", tmp_path)
    assert all(path.read_bytes() == (trained_run / path.name).read_bytes() for path in tmp_path.glob("[!.]*"))


def test_a_killed_commands_partial_folder_is_removed(tmp_path):
    killed = "import os, sys, pathlib; from reinforcement_learning.common.files import atomic_folder\n"
    killed += "with atomic_folder(pathlib.Path('out')): os._exit(9)"
    subprocess.run([sys.executable, "-c", killed], cwd=tmp_path, env=child_environment())
    assert len(list(tmp_path.glob(".partial-*"))) == 1
    with files.atomic_folder(tmp_path / "out"):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_second_writer_of_one_folder_is_refused_and_the_first_is_whole(refusal, tmp_path):
    out = tmp_path / "out"
    with files.atomic_folder(out) as folder:
        (folder / "first.txt").touch()
        assert "Another process is writing" in refusal(
            "generate", "--suite", "quick", "--levels", 1, "--out", out
        )
        assert (
            "Another process is writing"
            in run_kit("bundle", "random", *PIN, "--out", "out", cwd=tmp_path).stderr
        )
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "first.txt"]


def test_the_cache_keeps_the_newest_of_its_own_files_up_to_its_size(tmp_path, monkeypatch):
    monkeypatch.setenv("FLATLAND_KIT_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "CACHE_BYTES", 250)
    kept = [f"kernels/a-{'0' * 16}/new.nbc", f"{cache.SCENARIOS}/newer"]
    trimmed = [f"kernels/a-{'1' * 16}/old.nbi", f"unfinished/{'f' * 24}.json"]
    users = ["scenarios/Test_0/Level_0.pkl", "kernels/mine.py", "unfinished/thesis.json", "mine/oldest"]
    for age, name in enumerate(kept + trimmed + users):
        files.write_text(tmp_path / name, "x" * 100)
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    cache.trim_cache()
    assert [(tmp_path / name).exists() for name in kept + trimmed + users] == [True] * 2 + [False] * 2 + [
        True
    ] * 4


def test_a_run_removes_only_what_its_own_writing_left_behind(kit, refusal, tmp_path):
    users = ["sub/.thesis.tex.partial", ".notes.partial", ".notes.txt.7.partial", ".lock", "replay_buffer.pt"]
    ours = [".best.pt.71.partial", "..last.pt.partial.71.partial"]
    for name in users + ours:
        files.write_text(tmp_path / name, "mine")
    command = ("train", *SMALL_RUN, *BRIEF, "--policy", "dddqn", "--out", tmp_path)
    assert "would replace" in refusal(*command, "--save-replay-buffer")
    kit(*command)
    assert [(tmp_path / name).read_text() for name in users] == ["mine"] * len(users)
    assert not any((tmp_path / name).exists() for name in ours)


@pytest.mark.parametrize(
    "command",
    [
        "evaluate ppo --envs set/metadata.csv --csv set/metadata.csv",
        "evaluate ppo --envs set --csv set/metadata.csv",
        "evaluate ppo --envs set --json set/Test_0/Level_0.pkl",
        "evaluate ppo --envs set/table.csv --report set/../set/table.csv",
        "evaluate run --envs set --json run/best.pt",
        "replay ppo --envs set/table.csv --out set/table.csv",
        "compare run --envs set --csv run/config.toml",
    ],
)
def test_an_output_that_is_an_input_is_refused(kit, refusal, trained_run, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    kit("generate", "--suite", "quick", "--tests", 0, "--levels", 1, "--out", "set")
    shutil.copy("set/metadata.csv", "set/table.csv")
    shutil.copytree(trained_run, "run")
    before = Path(command.split()[-1]).read_bytes()
    assert "which is an input" in refusal(*command.split())
    assert Path(command.split()[-1]).read_bytes() == before


@pytest.mark.parametrize("obstacle", ["a file in its place", "a full disk", "damage"])
def test_an_evaluation_plays_on_without_its_cache(kit, tmp_path, monkeypatch, obstacle):
    def full(_):
        raise OSError(28, "No space left on device")

    def scores():
        return [row["score"] for row in evaluate("shortest-path", suite="quick", levels=1, processes=1)]

    expected = scores()
    monkeypatch.setenv("FLATLAND_KIT_CACHE", str(tmp_path / "cache"))
    if obstacle == "a file in its place":
        (tmp_path / "cache").touch()
    elif obstacle == "a full disk":
        monkeypatch.setattr(os, "fsync", full)
    else:
        scores()
        for path in (tmp_path / "cache" / cache.SCENARIOS).iterdir():
            os.truncate(path, path.stat().st_size // 2)
    printed = kit("evaluate", "shortest-path", "--suite", "quick", "--levels", 1, "--processes", 1)
    assert printed.count("Cannot write to the cache") == (obstacle != "damage")
    assert scores() == expected


def test_a_signal_in_a_callback_from_c_is_not_lost():
    script = """
import ctypes, signal, time
from reinforcement_learning.cli import generate, main
def compile_kernels(_):
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGTERM))()
    for _ in range(300):
        time.sleep(0.1)
generate.main = compile_kernels
main.main(["generate"])
"""
    done = subprocess.run(
        [sys.executable, "-c", script], env=child_environment(), capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (143, "Interrupted.\n")
