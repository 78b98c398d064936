"""A run plays with the code that it was trained with, whatever becomes of the user's files."""

import csv
import importlib
import importlib.util
import re
import shutil
import subprocess
import sys

import pytest
import torch

from reinforcement_learning import KitError, PPOAgent, bundle, compare, evaluate, export, load_policy, train
from reinforcement_learning.common import kept_code, user_code
from reinforcement_learning.errors import warn_once
from reinforcement_learning.formats.checkpoint import Checkpoint
from tests.helpers import PIN, ROOT, child_environment, require, same_weights, setup_of

BRIEF = {"suite": "quick", "maps": 2, "decisions": 1500, "evaluations": 0, "final_levels": 0}
FEW = {"suite": "quick", "levels": 1, "processes": 1}
KERNELS = """
from reinforcement_learning import kernel
from mine_helpers import turn

COST = 0.01

@kernel
def observe(view, handle):
    me = view.trains[handle]
    return me.on_map, me.max_speed, turn(view, handle, 1), turn(view, handle, 3)

@kernel
def cost(view, handle):
    return -COST * view.trains[handle].on_map
"""
HELPERS = """
from reinforcement_learning import kernel

@kernel
def turn(view, handle, action):
    me = view.trains[handle]
    return 9.0 * (view.after(me.node, action) == view.towards(me.goal, me.node))
"""
CLASSES = """
import pickle
from pathlib import Path
import numpy as np
from torch import nn
from flatland.core.env_observation_builder import ObservationBuilder
from reinforcement_learning import Policy

SIGN = 1

class Chooser:
    def __call__(self, mask):
        import mine_lazy
        return mask.argmax(axis=1) if SIGN * mine_lazy.SIGN > 0 else 2 - mask[:, ::-1].argmax(axis=1)

class Pickling(Policy):
    def __init__(self):
        self.chooser = Chooser()
    def act_batch(self, decisions, eps=0.0):
        return self.chooser(decisions.mask)
    def save(self, filename):
        Path(filename).write_bytes(pickle.dumps(self.chooser))
    def load(self, filename):
        self.chooser = pickle.loads(Path(filename).read_bytes())

class Net(nn.Module):
    def __init__(self, shapes):
        super().__init__()
        self.layer = nn.Linear(shapes["own"][0], 8)
    def forward(self, parts):
        return 99 * SIGN * self.layer(parts["own"])

class Seen(ObservationBuilder):
    stateless = True
    def get(self, handle=0):
        return SIGN * np.array([handle % 2, handle % 3, self.env._elapsed_steps % 7])
"""
FILES = {"mine": KERNELS, "mine_helpers": HELPERS, "mine_classes": CLASSES, "mine_lazy": "SIGN = 1\n"}


def restart():
    """As a new process would find things."""
    for name in [name for name in sys.modules if name.startswith("mine")]:
        del sys.modules[name]
    for store in (
        kept_code.SOURCES,
        kept_code._found,
        kept_code._offers,
        kept_code._copied,
        user_code.MODULE_NAMES,
    ):
        store.clear()
    importlib.invalidate_caches()
    warn_once.cache_clear()


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / f"{name}.py").write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    restart()
    yield tmp_path
    restart()


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    restart()


def scores(*policies, **flags):
    return [row["score"] for row in evaluate(list(policies), **FEW | flags)]


def swap_values(home):
    edit(home / "mine.py", "1), turn(view, handle, 3", "3), turn(view, handle, 1")


def remove_all(home):
    for name in FILES:
        (home / f"{name}.py").unlink()
    restart()


CHANGES = [
    swap_values,
    lambda home: edit(home / "mine_helpers.py", "9.0", "-9.0"),
    lambda home: edit(home / "mine.py", "def observe", "def observe("),
    lambda home: edit(home / "mine.py", "def observe", "def renamed"),
    remove_all,
]


@pytest.mark.slow
def test_no_change_to_the_files_changes_a_runs_score(home, caplog):
    expected = scores(run := train(**BRIEF, observation="mine:observe"))
    edit(home / "mine.py", "COST = 0.01", "# A comment, and another kernel's value.\nCOST = 0.02")
    assert (scores(run), "copy" in caplog.text) == (expected, False)
    for count, change in enumerate(CHANGES, 1):
        for name, text in FILES.items():
            (home / f"{name}.py").write_text(text)
        change(home)
        assert (scores(run), caplog.text.count("the copy from then")) == (expected, count)


@pytest.mark.slow
def test_a_flag_overrides_the_runs_kernel_and_without_either_it_is_refused(home, caplog):
    expected = scores(run := train(**BRIEF | {"decisions": 30_000}, observation="mine:observe"))
    edit(home / "mine.py", "return me.on_map, me.max_speed", "return 99 - 198 * me.on_map, -9 * me.max_speed")
    assert scores(run, observation="mine:observe") != expected
    assert "in its place" in caplog.text
    (copy,) = (run / "code").iterdir()
    edit(copy, "9.0", "8.0")
    with pytest.raises(KitError, match="has been changed"):
        scores(run)
    copy.unlink()
    with pytest.raises(KitError, match="there is no copy"):
        scores(run)


@pytest.mark.slow
def test_two_versions_play_side_by_side_and_compare_says_what_differs(home):
    first = train(**BRIEF | {"decisions": 9000}, observation="mine:observe", out="runs/a")
    alone = scores(first)
    swap_values(home)
    alone += scores(second := train(**BRIEF | {"decisions": 9000}, observation="mine:observe", out="runs/b"))
    remove_all(home)
    assert scores(first, second, processes=2) == alone
    rows = compare("runs", levels=1, processes=1, markdown="table.md")
    assert [row["group"][:25] for row in rows] == ["observation=mine:observe@"] * 2
    assert (
        'turn(view, handle, 3), turn(view, handle, 1))" where mine:observe@'
        in (home / "table.md").read_text()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "name", "flags"),
    [
        ("mine", "COST", {"reward_terms": "mine:cost"}),
        ("mine_classes", "SIGN", {"network": "mine_classes:Net"}),
    ],
)
def test_a_sweep_over_a_variable_has_a_group_for_each_value(home, caplog, module, name, flags):
    sys.path.insert(0, str(home))
    alone = []
    for value, seed in ((2, 0), (2, 1), (-3, 0), (-3, 1)):
        setattr(importlib.import_module(module), name, value)
        alone += scores(train(**BRIEF | {"decisions": 300}, **flags, seed=seed, out=f"runs/{value}-{seed}"))
    restart()
    assert [row["runs"] for row in compare("runs", levels=1, processes=1, markdown="t.md")] == [2, 2]
    assert f'"{name} = 2" where' in (home / "t.md").read_text() and "share a seed" not in caplog.text
    assert scores("runs/2-0", "runs/2-1", "runs/-3-0", "runs/-3-1") == alone


@pytest.mark.slow
def test_resuming_loading_repeating_and_exporting_take_the_runs_code(home):
    require(importlib.util.find_spec("onnxscript"), "needs the extra: onnx")
    flags = BRIEF | {"observation": "mine:observe", "reward_terms": "mine:cost", "checkpoint_interval": 4}
    whole = train(**flags, out="whole")
    expected, broken = scores(whole / "last.pt"), shutil.copytree(whole, home / "broken")
    (broken / "last.pt").unlink()
    edit(home / "mine.py", "0.01", "0.5")
    swap_values(home)
    assert same_weights(whole, train(resume=broken))
    restart()
    assert same_weights(whole, train(config=whole / "config.toml"))
    restart()
    onward = train(
        **BRIEF | {"decisions": 5},
        load_policy=whole / "last.pt",
        workers=1,
        rollout_size=500,
        learning_rate=0,
    )
    restart()
    load_policy(whole / "last.pt").save("own.pt")
    restart()
    export(whole / "last.pt", onnx="own.onnx")
    shutil.rmtree(whole)
    remove_all(home)
    assert scores("own.pt") == expected == pytest.approx(scores("own.onnx"), abs=0.02)
    assert load_policy(onward).builder.layout() == load_policy("own.pt").builder.layout()


def test_a_resume_takes_newer_code_only_by_a_flag(home, caplog):
    run = train(**BRIEF, observation="mine:observe")
    before = Checkpoint.read(run / "last.pt").layout.observation
    swap_values(home)
    train(resume=run, decisions=2000, observation="mine:observe")
    assert Checkpoint.read(run / "last.pt").layout.observation != before
    assert f"has had {before}" in caplog.text and len(list((run / "code").iterdir())) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "file"),
    [
        ({"policy": "mine_classes:Pickling"}, "mine_classes.py"),
        ({"policy": "mine_classes.py:Pickling"}, "mine_lazy.py"),
        ({"network": "mine_classes:Net"}, "mine_classes.py"),
        ({"observation": "mine_classes:Seen", "tests": 0, "concurrent_trains": 8}, "mine_classes.py"),
    ],
)
def test_a_class_plays_as_trained_beside_its_later_version(home, flags, file):
    first = train(**BRIEF | {"decisions": 400}, **flags)
    alone = scores(first)
    edit(home / file, "SIGN = 1", "SIGN = -1")
    second = train(**BRIEF | {"decisions": 400}, **flags)
    alone += scores(second)
    assert scores(first, second) == alone and alone[:3] != alone[3:]
    remove_all(home)
    assert scores(first, second) == alone
    train(resume=first, decisions=800)
    restart()
    assert len(scores(first / "last.pt")) == 3


def test_a_module_that_was_edited_after_its_import_is_not_taken_for_the_trained_one(home, caplog):
    sys.path.insert(0, str(home))
    policy = importlib.import_module("mine_classes").Pickling
    (home / "mine_classes.py").write_text(CLASSES.replace("mine_lazy.SIGN > 0", "mine_lazy.SIGN < 0"))
    run = train(**BRIEF | {"decisions": 100}, policy=policy)
    assert "changed since it was imported" in caplog.text
    restart()
    with pytest.raises(KitError, match="there is no copy"):
        scores(run)


def test_a_subclass_that_cannot_be_imported_plays_as_itself_or_is_refused(home):
    class Local(PPOAgent):
        def metrics(self):
            return {}

    Local(96, 3).save("own.pt")
    assert type(load_policy("own.pt")) is Local
    restart()
    user_code._DEFINED_HERE.clear()
    with pytest.raises(KitError, match=r"Local.*Define it here"):
        load_policy("own.pt")


@pytest.mark.parametrize("flags", [{"observation": "mine:observe"}, {"policy": "mine_classes:Pickling"}])
def test_a_copied_run_is_all_that_is_needed_and_a_strangers_code_needs_trust(home, monkeypatch, flags):
    expected = scores(run := train(**BRIEF | {"decisions": 400}, **flags))
    assert torch.load(run / "best.pt", weights_only=True)
    theirs = shutil.move(run, home / "theirs")
    remove_all(home)
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "another user"))
    (theirs / "config.toml").write_text(
        (theirs / "config.toml").read_text().replace("files = false", "files = true", 1)
    )
    for call in (
        scores,
        load_policy,
        compare,
        lambda run: train(resume=run),
        lambda run: train(load_policy=run),
    ):
        with pytest.raises(KitError, match="add trust_files"):
            call(theirs)
    assert scores(theirs, trust_files=True) == expected


@pytest.mark.parametrize(
    "name", ["theirs.trap:Trap", "theirs/trap.py:Trap", "theirs.none:Trap", "theirs.trap:Trap@0123456789ab"]
)
def test_a_strangers_checkpoint_cannot_name_a_module_in_its_own_folder(home, name):
    run = train(**BRIEF | {"decisions": 10}, out="theirs")
    for file in ("trap.py", "__init__.py"):
        (run / file).write_text("open('sprung', 'w')")
    checkpoint = Checkpoint.read(run / "best.pt")
    checkpoint.algorithm = name
    checkpoint.write(run / "best.pt")
    with pytest.raises(KitError, match=r"trust_files|no copy"):
        scores(run)
    assert not (home / "sprung").exists()


def test_a_file_in_a_config_counts_from_that_config(home):
    (home / "conf").mkdir()
    (home / "conf/mine_there.py").write_text(KERNELS)
    (home / "conf/c.toml").write_text(
        'observation = "mine_there.py:observe"\nreward_terms = ["mine_there.py:cost"]'
    )
    run = setup_of("--config", "conf/c.toml").run
    assert [name.partition("@")[0] for name in (run.observation, run.reward_terms)] == [
        "conf/mine_there.py:observe",
        "conf/mine_there.py:cost",
    ]


PLAY_BUNDLE = """
import submission
from reinforcement_learning.scenarios.suites import trial_env
policy, env = submission.SubmissionPolicy(), trial_env()
while not env.step(policy.act_many(env.get_agent_handles(), [env]))[2]["__all__"]:
    pass
print(sum(agent.arrival_time is not None for agent in env.agents))
"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["mask", "class"])
def test_a_bundle_has_the_code_as_it_played(home, kind):
    if kind == "mask":
        (home / "mine.py").write_text(
            f"{KERNELS}\n@kernel\ndef may_go(view, handle, action):\n    return COST > 0 or action == 2\n"
        )
        sys.path.insert(0, str(home))
        importlib.import_module("mine").COST = 0
        bundle("shortest-path", mask="mine:may_go", flatland=PIN[1], out="bundle")
    else:
        edit(home / "mine_lazy.py", "1", "-1")
        run = train(**BRIEF | {"decisions": 100}, policy="mine_classes:Pickling")
        edit(home / "mine_classes.py", "SIGN = 1", "SIGN = -1")
        bundle(run, flatland=PIN[1], out="bundle")
    variables = child_environment(PYTHONPATH="", XDG_STATE_HOME="elsewhere")
    assert subprocess.check_output([sys.executable, "-c", PLAY_BUNDLE], cwd="bundle", env=variables) == b"0\n"


@pytest.mark.slow
@pytest.mark.parametrize("place", ["script", "notebook"])
def test_the_readmes_example_makes_a_run_that_outlives_it(kit, tmp_path, place, monkeypatch):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    example, count = re.subn(r"=observe\)", f"=observe, **{BRIEF}, out='../run')", example)
    example += (
        f"from reinforcement_learning import evaluate\nevaluate('../run', **{FEW}, csv='../then.csv')\n"
    )
    assert count == 1
    for folder in ("there", "here"):
        (tmp_path / folder).mkdir()
    if place == "script":
        (tmp_path / "there/first.py").write_text(example)
        subprocess.run(
            [sys.executable, "first.py"], cwd=tmp_path / "there", env=child_environment(), check=True
        )
    else:
        nbformat, nbclient = map(pytest.importorskip, ("nbformat", "nbclient"))
        notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, example.split("\n\n\n"))])
        nbclient.NotebookClient(notebook).execute(cwd=str(tmp_path / "there"), env=child_environment())
    shutil.rmtree(tmp_path / "there")
    few = [f"--{name}={value}" for name, value in FEW.items()]
    monkeypatch.chdir(tmp_path / "here")
    kit("evaluate", "../run", *few, "--csv", "../now.csv")
    if place == "script":  # From here on, both runs hold the same copy. The tutorial bundles a notebook's.
        kit("train", "--resume", "../run", "--decisions", 2000)
        kit("bundle", "../run", *PIN, "--out", "bundle")
    then, now = (
        csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines()) for name in ("then", "now")
    )
    assert [row["score"] for row in now] == [row["score"] for row in then] != []
