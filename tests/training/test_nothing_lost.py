"""Ways in which work could be lost."""

import os
import shutil
import subprocess
import sys

from reinforcement_learning.common import files
from tests.helpers import SMALL_RUN, child_environment, generate_env, save_env, settings_of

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


def test_the_cache_keeps_the_newest_of_its_own_files_up_to_its_size(tmp_path, monkeypatch):
    monkeypatch.setenv("FLATLAND_KIT_CACHE", str(tmp_path))
    monkeypatch.setattr(files, "CACHE_BYTES", 250)
    for age, name in enumerate(["kernels/a/new", "scenarios/b/newer", "kernels/c/old", "mine/oldest"]):
        files.write_text(tmp_path / name, "x" * 100)
        os.utime(tmp_path / name, (1000 - age, 1000 - age))
    files.trim_cache()
    assert {path.name for path in tmp_path.glob("*/**/*") if path.is_file()} == {"new", "newer", "oldest"}


def test_a_signal_in_a_callback_from_c_is_not_lost():
    script = """
import ctypes, signal, time
from reinforcement_learning.cli import generate, main
def compile_kernels(_):
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGTERM))()
    time.sleep(30)
generate.main = compile_kernels
main.main(["generate"])
"""
    done = subprocess.run(
        [sys.executable, "-c", script], env=child_environment(), capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (143, "Interrupted.\n")
