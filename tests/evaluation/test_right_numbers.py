"""Ways in which a score could be wrong, and look right."""

import csv
import shutil
from collections import Counter
from types import ModuleType

import flatland
import pytest

from reinforcement_learning import KitError, Policy, VectorEnv, evaluate, kernel, load_policy
from reinforcement_learning.common.processes import Helpers
from tests.helpers import EAST, LINE, drawn_env, generate_env, save_env, settings_of, train

THREE = {"suite": "quick", "tests": "0", "levels": 3, "processes": 1}
knobs = ModuleType("knobs")
knobs.SCALE = 1.0


def test_a_helper_process_scores_as_this_one_does(monkeypatch):
    few = THREE | {"tests": "2", "levels": 4}
    alone = [row["score"] for row in evaluate("ppo", **few)]
    prepare, helped = Helpers.prepare, []

    def wait_until_prepared(helpers, *job):
        """Or this process would play all episodes before the helper is ready."""
        helped.extend(future.result() for future in prepare(helpers, *job))

    monkeypatch.setattr(Helpers, "prepare", wait_until_prepared)
    assert [row["score"] for row in evaluate("ppo", **few | {"processes": 2})] == alone
    assert helped


class HoldsAtFirst(Policy):
    def __init__(self):
        self.asked = Counter()

    def act(self, handle, state, eps=0.0):
        self.asked[handle] += 1
        return 2 if self.asked[handle] <= 12 else 0


class ResetsItself(HoldsAtFirst):
    def start_episode(self, train):
        self.asked.clear()


@pytest.mark.parametrize("policy", [HoldsAtFirst, HoldsAtFirst()], ids=["class", "object"])
def test_no_episode_inherits_a_policys_state_from_another(policy):
    scores, expected = ([row["score"] for row in evaluate(own, **THREE)] for own in (policy, ResetsItself))
    assert scores == expected
    assert max(scores) < 0.9


def test_compare_leaves_out_an_unfinished_run(kit, sweep, tmp_path):
    runs = shutil.copytree(sweep, tmp_path / "runs", ignore=shutil.ignore_patterns("1-*"))
    config = runs / "0-2" / "config.toml"
    config.write_text(config.read_text().replace("decisions = 1200", "decisions = 120000"))
    printed = kit("compare", runs, "--suite", "quick", "--levels", 1, "--csv", tmp_path / "table.csv")
    assert "0-2: it stopped at 1% of its budget" in printed
    with (tmp_path / "table.csv").open() as table:
        assert [list(row.values())[1] for row in csv.DictReader(table)] == ["2"]


def test_fractional_times_are_played_in_the_stock_environment(tmp_path):
    file = save_env(
        drawn_env(LINE, [train((0, 1), EAST, (0, 9), departs=2.5, due=5.5)]), tmp_path / "env.pkl"
    )
    auto, stock = (evaluate("shortest-path", envs=file, engine=own)[0]["score"] for own in ("auto", "stock"))
    assert auto == stock < 1
    with pytest.raises(KitError, match="times that are fractions"):
        evaluate("shortest-path", envs=file, engine="compiled")


def test_on_files_a_checkpoint_is_scored_by_its_own_rewards(kit, refusal, tmp_path):
    file = save_env(generate_env(seed=1), tmp_path / "env.pkl")
    for policy in ("ppo-ecml", load_policy("ppo-ecml")):
        rows = evaluate([policy, "random"], envs=file, processes=1)
        assert {(row["rewards"], row["flatland"]) for row in rows} == {("ecml2026", flatland.__version__)}
    assert "ecml2026 rewards" in kit("replay", "ppo-ecml", "--envs", file, "--out", tmp_path / "page.html")
    assert "Choose with --rewards" in refusal("evaluate", "ppo", "ppo-ecml", "--envs", file)
    assert settings_of(["--load-policy", "ppo-ecml", "--envs", str(file)])[0].rewards == "ecml2026"


@kernel
def scale(view, handle):
    return knobs.SCALE


@kernel
def scale_by_a_helper(view, handle):
    return sum([scale(view, other) for other in range(2)])


def test_a_kernel_follows_a_value_in_another_module(monkeypatch):
    for value in (1.0, 0.25):
        monkeypatch.setattr(knobs, "SCALE", value)
        env = VectorEnv(suite="quick", maps=1, episodes=1, observation=scale_by_a_helper)
        assert env.reset().observation[0].tolist() == [2 * value]


@kernel
def writes(view, handle):
    view.trains[0].distance += 1
    return 0.0


@kernel
def asks_nobody(view, handle):
    return view.trains[view.occupants[0]].speed


@kernel
def goes_nowhere(view, handle):
    return view.distances[0, view.exits[0, 2]]


@kernel
def looks_past_the_end(view, handle):
    return view.trains[len(view.trains)].speed


@pytest.mark.parametrize("feature", [writes, asks_nobody, goes_nowhere, looks_past_the_end])
def test_a_kernel_that_writes_or_reads_outside_is_named(feature):
    with pytest.raises(
        KitError, match=f"{feature.__name__} failed.*: (it has written|it has used -1|an index is out)"
    ):
        VectorEnv(suite="quick", maps=1, episodes=1, features=[feature]).reset()


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train --control dispatch --gae-lambda 0.5", "--gae-lambda does nothing"),
        ("train --control dispatch --deadlock-penalty 2", "--deadlock-penalty does nothing"),
        ("train --tests 3 --curriculum 0.5", "--curriculum does nothing"),
        ("generate --rewards ecml2026 --out tests", "Leave out --rewards"),
    ],
)
def test_a_setting_that_would_not_act_is_refused(refusal, tmp_path, monkeypatch, command, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in refusal(*command.split())
