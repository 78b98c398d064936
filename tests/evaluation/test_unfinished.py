import json
import signal
import subprocess
import sys

import pytest

from reinforcement_learning import evaluate
from tests.helpers import child_environment, kit_command, wait_until

EPISODES = ("--suite", "quick", "--tests", 0, "--levels", 3, "--processes", 1)
# It goes wrong in Level_1.
POLICY = """
import os, sys, time
from reinforcement_learning import Policy

class Shaky(Policy):
    episodes = 0

    def start_episode(self, train):
        Shaky.episodes += 1

    def act(self, handle, state, eps=0.0):
        if self.episodes == 2:
            {fault}
        return 0
"""


@pytest.fixture
def shaky(tmp_path):
    def write(fault):
        path = tmp_path / f"shaky_{tmp_path.name}.py"
        path.write_text(POLICY.format(fault=fault))
        sys.modules.pop(path.stem, None)
        return f"{path}:Shaky"

    return write


def episodes_in(path):
    written = json.loads(path.read_text())
    return written["complete"], [[e["episode"][-1] for e in p["episodes"]] for p in written["policies"]]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("1 / 0", "ZeroDivision"), ("sys.exit(0)", "SystemExit"), ("time.sleep(999)", "over 2 s")],
)
def test_a_failing_episode_is_named_the_others_are_kept_and_it_goes_on(
    kit, refusal, shaky, tmp_path, fault, cause
):
    out = tmp_path / "out.json"
    command = ("evaluate", "shortest-path", shaky(fault), *EPISODES, "--json", out, "--episode-seconds", 2)
    message = refusal(*command)
    assert "Test_0/Level_1" in message
    assert cause in message
    assert episodes_in(out) == (False, [["0", "1", "2"], ["0", "2"]])
    assert "Going on from 5 results" in kit(*command, "--resume")
    assert episodes_in(out) == (True, [["0", "1", "2"]] * 2)


def test_results_of_code_that_has_changed_are_not_used(kit, refusal, shaky):
    refusal("evaluate", shaky("1 / 0"), *EPISODES)
    assert "Going on" not in kit("evaluate", shaky("assert True"), *EPISODES, "--resume")


def test_results_of_own_code_are_used_again_only_on_request(kit, refusal, shaky):
    command = ("evaluate", "shortest-path", shaky("1 / 0"), *EPISODES)
    refusal(*command)
    assert "Going on from 3 results" in kit(*command), "those of shortest-path"


def test_sigterm_writes_what_is_finished_and_tells_the_scheduler(shaky, tmp_path):
    mark, out = tmp_path / "hanging", tmp_path / "out.json"
    policy = shaky(f"os.mkdir({str(mark)!r}); time.sleep(999)")
    process = subprocess.Popen(
        kit_command("evaluate", policy, *EPISODES, "--json", out), env=child_environment()
    )
    try:
        wait_until(mark.exists)
    finally:
        process.send_signal(signal.SIGTERM)
    assert process.wait() == 143
    assert episodes_in(out) == (False, [["0"]])


def test_an_exit_in_a_users_code_is_never_a_success(refusal, tmp_path):
    (tmp_path / "leaving.py").write_text("import sys\nsys.exit(0)\n")
    assert "line 2, has called exit(0)" in refusal("evaluate", f"{tmp_path}/leaving.py:Policy", *EPISODES)


def test_a_finished_evaluation_leaves_nothing_to_go_on_from(capsys):
    for _ in range(2):
        evaluate("random", suite="quick", tests="0", levels=1, seed=77, processes=1)
    assert "Going on" not in capsys.readouterr().err
