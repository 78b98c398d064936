"""A bundle is written only if it plays by itself."""

import importlib.util
import shutil
import socket
import sqlite3
import subprocess
import sys
from types import SimpleNamespace

import pytest

from reinforcement_learning import KitError, evaluate
from reinforcement_learning import bundle as api_bundle
from reinforcement_learning.cli.main import main
from reinforcement_learning.common.files import write_text
from reinforcement_learning.submission.bundle_packages import pin
from tests.helpers import PIN, require, run_kit

pytestmark = pytest.mark.slow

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
def bundle(tmp_path, monkeypatch, capsys):
    home = tmp_path / "home"
    (home / "submission").mkdir(parents=True)
    (home / "submission" / "__init__.py").touch()
    (home / "knobs.py").touch()
    (home / "weights.txt").touch()

    monkeypatch.chdir(home)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(line, *flags, name="submission.mine.Entry"):
        """As a command would end. The entry is only imported in the processes that this starts."""
        (home / "submission" / "mine.py").write_text(ENTRY.format(line=line))
        try:
            main([str(word) for word in ("bundle", name, *PIN, "--out", tmp_path / "out", *flags)])
        except SystemExit as refusal:
            return SimpleNamespace(returncode=1, stderr=capsys.readouterr().err + refusal.code)
        return SimpleNamespace(returncode=0, stderr=capsys.readouterr().err)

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


def test_a_database_goes_along_from_beside_the_code_and_no_variable_does(bundle, tmp_path, monkeypatch):
    for place in ("table.db", "home/table.db"):
        sqlite3.connect(tmp_path / place).execute("create table t (a)")
    read = "import os, sqlite3; sqlite3.connect({}).execute('select a from t')"
    monkeypatch.setenv("TABLE", str(tmp_path / "table.db"))
    assert "none of your variables" in bundle(read.format("os.environ['TABLE']")).stderr
    quietly = (
        f"with __import__('contextlib').suppress(OSError): {read.format(repr(str(tmp_path / 'table.db')))}"
    )
    assert "lies outside the bundle" in bundle(quietly).stderr
    assert bundle(read.format("'table.db'")).returncode == 0
    assert (tmp_path / "out/table.db").exists()


def test_a_librarys_cache_stays_at_home(bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLCONFIGDIR", str(tmp_path / "config"))
    subprocess.run([sys.executable, "-c", "import matplotlib.pyplot"], check=True)
    done = bundle("import matplotlib.pyplot")
    assert done.returncode == 0, done.stderr
    assert not list((tmp_path / "out").rglob("fontlist*"))


def test_the_trial_has_no_network(bundle):
    with socket.create_server(("127.0.0.1", 0), backlog=1000) as server:
        once = "self.__dict__ or vars(self).update(a=__import__('socket').create_connection({}))"
        assert "no network" in bundle(once.format(server.getsockname())).stderr.splitlines()[-1]


def test_an_entry_that_changes_the_environment_fails_its_replay(bundle):
    hurry = "for agent in observation.agents: agent.earliest_departure = 0"
    assert "replay differs" in bundle(hurry).stderr.splitlines()[-1]


@pytest.mark.installs
def test_the_trial_has_the_pinned_flatland(bundle, tmp_path):
    only_there = "observation.agents[0].target"
    assert "no attribute 'target'" in bundle(only_there).stderr
    assert "on flatland-rl 4.2.6" in bundle(only_there, "--flatland", "4.2.6").stderr
    assert (tmp_path / "out").exists()


def test_what_was_read_on_import_goes_along_and_evaluate_plays_the_bundles_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    source = (
        ENTRY.format(line="pass").replace("return 2", "return ACTION") + "ACTION = int(open('a.txt').read())"
    )
    write_text(tmp_path / "read_on_import.py", source)
    write_text(tmp_path / "a.txt", "2")
    entry, few = importlib.import_module("read_on_import").Entry, {"suite": "quick", "tests": 0, "levels": 1}
    score = f"{evaluate(entry, **few)[0]['score']:.3f}"
    assert (api_bundle(entry, flatland=PIN[1], out="out") / "a.txt").exists()
    write_text(tmp_path / "read_on_import.py", source.replace("return ACTION", "return 4"))
    flags = ("--suite", "quick", "--tests", 0, "--levels", 1)
    assert score in run_kit("evaluate", "out", *flags).stdout
    assert "--trust-files" in run_kit("evaluate", "out", *flags, XDG_STATE_HOME=str(tmp_path / "else")).stderr
    write_text(tmp_path / "a.txt", "4")
    with pytest.raises(KitError, match=r"needs its own a\.txt"):
        evaluate("out", **few)
    assert score in run_kit("evaluate", ".", *flags, cwd="out", PYTHONSAFEPATH="1").stdout


def test_a_package_that_asks_for_another_flatland_is_copied_and_not_pinned(tmp_path):
    require(importlib.util.find_spec("flatland_baselines"), "needs the extra: bench")
    assert set(pin({"flatland-baselines"}, "4.3.0", tmp_path)) == {"flatland-baselines", "flatland-rl"}
    assert not list(tmp_path.iterdir())
    assert pin({"flatland-baselines"}, "4.2.6", tmp_path) == {"flatland-rl": "4.2.6"}
    assert list(tmp_path.glob("flatland_baselines/*/policy/deadlock_avoidance_policy.py"))


def test_a_hidden_file_that_it_reads_goes_in_only_by_its_own_name(bundle, tmp_path):
    names = first, second = ".env", ".secrets/token.txt"
    for name in names:
        write_text(tmp_path / "home" / name, "KEY=1")
    needed = f"[open(name).close() for name in {names}{{}}]"
    assert "--include" in bundle(needed.format(""), "--include", ".").stderr.splitlines()[-1]
    assert "Leaving out" in bundle(needed.format(" if __import__('os').path.exists(name)")).stderr
    assert not [path for name in names for path in (tmp_path / "out").rglob(name)]
    shutil.rmtree(tmp_path / "out")
    assert bundle(needed.format(""), "--include", first, "--include", second).returncode == 0
    assert {*names} <= {*seen_by_git(tmp_path / "out")}
    assert {f"!/{name}" for name in names} <= {*(tmp_path / "out/.dockerignore").read_text().split()}


def seen_by_git(folder):
    require(shutil.which("git"), "needs git")
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    return subprocess.check_output(
        ["git", "ls-files", "-o", "--exclude-standard"], cwd=folder, text=True
    ).split()


def test_a_whole_folder_brings_nothing_hidden_and_nothing_hidden_is_published(tmp_path):
    home = tmp_path / ".work" / "clone"
    for name in (".git/config", "data/.env", "data/table.txt"):
        write_text(home / name, "token")
    (home / "data/link").symlink_to(".env")
    done = run_kit(
        "bundle", "random", "--platform", "ecml2026", *PIN, "--include", ".", "--out", "out", cwd=home
    )
    assert done.returncode == 0, done.stderr
    files = [path for path in (home / "out").rglob("*") if path.is_file()]
    assert [path.name for path in files if path.read_bytes() == b"token"] == ["table.txt"]
    assert {path.name for path in (home / "out").rglob(".*")} == {".dockerignore", ".gitignore", ".github"}
    everything, *exceptions = (home / "out/.dockerignore").read_text().split()
    own = {"/" + path.relative_to(home / "out").as_posix() for path in files}
    assert (everything, set(exceptions)) == ("*", {f"!{name}" for name in own if not name.startswith("/.")})
    assert "persist-credentials: false" in (home / "out/.github/workflows/publish.yml").read_text()
    (home / "out/.env").touch()
    hidden = {name for name in seen_by_git(home / "out") if name.startswith(".")}
    assert hidden == {".dockerignore", ".gitignore", ".github/workflows/publish.yml"}
