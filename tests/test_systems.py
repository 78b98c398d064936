"""What differs between Linux, macOS and Windows. These tests run on all three."""

import os
import threading

import pytest

import make
from reinforcement_learning.common.files import write_text
from reinforcement_learning.training.workers.ray_worker import share_for_each
from tests.helpers import PIN, SMALL_RUN, run_kit, same_weights


@pytest.mark.slow
def test_every_command_works_in_a_folder_with_spaces_and_accents(tmp_path):
    (home := tmp_path / "Zoë's project").mkdir()

    def run(*arguments):
        done = run_kit(*arguments, cwd=home)
        assert done.returncode == 0, done.stderr
        return done.stdout

    flags = (*SMALL_RUN, "--rollout-size", 512, "--learning-rate-schedule", "constant", "--evaluations", 0)
    run("train", *flags, "--decisions", 2000, "--out", "first run")
    run("train", "--resume", "first run", "--decisions", 4000)
    run("train", *flags, "--decisions", 4000, "--out", "whole")
    assert same_weights(home / "first run", home / "whole")
    few = ("--suite", "quick", "--levels", 2)
    assert "All" in run(
        "evaluate",
        "wh*" if os.name == "nt" else "whole",
        "planner",
        *few,
        "--processes",
        2,
        "--report",
        "report.html",
    )
    run("replay", "whole", "--suite", "quick", "--out", "replay.html")
    run("bundle", "whole", *PIN, "--out", "bundle")
    assert b"\r" not in (home / "bundle/Dockerfile").read_bytes()


def test_a_file_is_replaced_although_another_program_reads_it(tmp_path):
    write_text(path := tmp_path / "best.pt", "old")
    threading.Timer(0.3, path.open().close).start()
    write_text(path, "new")
    assert path.read_text() == "new"


def test_a_newer_python_is_told_at_once_which_one_to_get(monkeypatch, tmp_path):
    monkeypatch.setattr(make.sys, "version_info", (3, 14, 0))
    monkeypatch.setattr(make, "VENV", tmp_path / "venv")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SystemExit, match=r"This is Python 3\.14.*Install Python 3\.12"):
        make.main("train")
    make.VENV.mkdir()
    (make.VENV / "pyvenv.cfg").write_text("home = /usr/bin\nversion = 3.13.1\n")
    with pytest.raises(SystemExit, match=r"has Python 3\.13.*Delete it"):
        make.main("train")


@pytest.mark.parametrize(("workers", "cards", "share"), [(3, 2, 0.5), (5, 2, 0.33), (2, 4, 1), (2, 0, 0)])
def test_rays_workers_fit_on_whole_cards(workers, cards, share):
    assert share_for_each(workers, cards) == share
