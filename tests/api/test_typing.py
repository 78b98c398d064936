"""What editors, type checkers and `help` see."""

import inspect
import pydoc
import subprocess
import sys

import jedi
import pytest

import reinforcement_learning as kit
from reinforcement_learning.cli.main import COMMANDS
from tests.helpers import ROOT, child_environment
from utils import write_stub

SCRIPT = """
from reinforcement_learning import VectorEnv, compare, evaluate, gym_env, replay, train

run = train(learning_rate=1e-3, tests=[0, 1], callback=lambda line: line["decisions"] > 5)
rows = evaluate([run, "planner"], levels=2) + compare(run, checkpoint="last")
print(rows[0]["score"], replay("ppo").result.arrived, VectorEnv(episodes=2).reset(), gym_env().parts)
train(lerning_rate=1e-3)
evaluate("ppo", levels="two")
VectorEnv(episode=2)
"""


def test_the_stub_is_that_of_todays_settings():
    assert write_stub.STUB.read_text() == write_stub.stub_text(), "Run: python -m utils.write_stub"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("train(lea", {"learning_rate=", "learning_rate_schedule="}),
        ("VectorEnv().res", {"reset", "restore_episode"}),
        ("VectorEnv(epi", {"episodes="}),
        ("kit.", {*COMMANDS, "VectorEnv", "gym_env", "kernel", "Planner", "Policy", "__version__"}),
    ],
)
def test_an_editor_completes(typed, offered):
    code = (
        f"import reinforcement_learning as kit\nfrom reinforcement_learning import VectorEnv, train\n{typed}"
    )
    names = {found.name for found in jedi.Script(code, project=jedi.Project(ROOT)).complete()}
    assert names >= offered if typed == "kit." else names == offered


def test_mypy_rejects_the_wrong_lines_of_a_script_and_no_others(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "mypy", tmp_path / "script.py"]
    lines = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    errors = [line for line in lines if ": error:" in line]
    assert [line.partition(".py:")[2][0] for line in errors] == ["7", "8", "9"]
    assert "lerning_rate" in errors[0]


@pytest.mark.parametrize("name", [*COMMANDS, "load_policy", "VectorEnv"])
def test_help_describes_every_argument(name):
    function, text = getattr(kit, name), pydoc.render_doc(getattr(kit, name))
    parameters = inspect.signature(function).parameters.values()
    assert all(each.annotation is not each.empty and each.kind is not each.VAR_KEYWORD for each in parameters)
    keywords = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    assert all(f"    {name}: " in text or f"`{name}`" in text for name in keywords)


def test_mistakes_are_told_in_pythons_spelling():
    for call, message in [
        (lambda: kit.train(lerning_rate=1), "Unknown argument lerning_rate. Did you mean 'learning_rate'?"),
        (lambda: kit.VectorEnv(zzz=1), "Unknown argument zzz. See help(VectorEnv)."),
        (lambda: kit.train(team_weight=2), "team_weight and team_arrivals compare plays. Add plays=8, or"),
        (lambda: kit.evaluate("bc"), "Train one with: flatland-kit train --policy bc"),
        (lambda: kit.inspect("a--b/c--d.pt"), "c--d.pt"),
    ]:
        with pytest.raises(kit.KitError) as refusal:
            call()
        assert message in str(refusal.value)


def test_importing_the_package_and_its_environment_loads_no_torch():
    script = (
        "import sys, reinforcement_learning as k; k.VectorEnv, k.evaluate; sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], env=child_environment(), check=True)


def test_help_works_without_the_extras(monkeypatch):
    monkeypatch.setattr(kit, "find_spec", lambda _: None)
    assert "train" in dir(kit)
    assert not {"gym_env", "parallel_env"} & set(dir(kit))
