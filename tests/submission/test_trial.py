"""A bundle is written only if it plays by itself."""

import importlib.util

import pytest

from reinforcement_learning.submission.bundle_packages import pin
from tests.helpers import PIN, require, run_kit

ENTRY = """
from flatland.envs.rail_env_policy import RailEnvPolicy

class Entry(RailEnvPolicy):
    def act(self, observation, **kwargs):
        {line}
        return 2

def make_entry():
    return Entry()
"""


@pytest.fixture
def bundle(tmp_path):
    home = tmp_path / "home"
    (home / "submission").mkdir(parents=True)
    (home / "submission" / "__init__.py").touch()
    (home / "knobs.py").touch()
    (home / "weights.txt").touch()

    def run(line, *flags, name="submission.mine.Entry"):
        (home / "submission" / "mine.py").write_text(ENTRY.format(line=line))
        return run_kit("bundle", name, *PIN, "--out", tmp_path / "out", *flags, cwd=home, PYTHONSAFEPATH="1")

    return run


def test_a_fork_of_the_starter_kit_brings_what_it_imports_late_or_through_a_library(bundle, tmp_path):
    done = bundle("import knobs; __import__('tomli_w')", name="submission.mine:make_entry")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out/knobs.py").exists()
    assert "tomli-w==" in (tmp_path / "out/requirements.txt").read_text()
    assert "POLICY=kit_submission.SubmissionPolicy" in (tmp_path / "out/Dockerfile").read_text()


def test_a_file_that_it_cannot_find_by_itself_must_be_included(bundle, tmp_path):
    unseen = "import os; os.stat('weights.txt')"
    assert "--include" in bundle(unseen).stderr.splitlines()[-1]
    assert not list(tmp_path.glob("*out*"))
    assert bundle(unseen, "--include", "weights.txt", "--include", "knobs.py").returncode == 0
    assert (tmp_path / "out/knobs.py").exists()


@pytest.mark.parametrize("place", ["outside.txt", "home/weights.txt"])
def test_a_file_that_the_platform_will_lack_means_no_bundle(bundle, tmp_path, place):
    (tmp_path / place).touch()
    done = bundle(f"open({str(tmp_path / place)!r}).close()")
    assert (done.returncode, "outside" in done.stderr.splitlines()[-1]) == (1, True)
    assert not (tmp_path / "out").exists()


def test_a_package_that_asks_for_another_flatland_is_copied_and_not_pinned(tmp_path):
    require(importlib.util.find_spec("flatland_baselines"), "needs the extra: bench")
    assert set(pin({"flatland-baselines"}, "4.3.0", tmp_path)) == {"flatland-baselines", "flatland-rl"}
    assert not list(tmp_path.iterdir())
    assert pin({"flatland-baselines"}, "4.2.6", tmp_path) == {"flatland-rl": "4.2.6"}
    assert list(tmp_path.glob("flatland_baselines/*/policy/deadlock_avoidance_policy.py"))
