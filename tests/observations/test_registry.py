import json

import numpy as np
import pytest

from reinforcement_learning import KitError
from reinforcement_learning.control.signals.control import Signals
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.learners.dddqn import DDDQNPolicy
from reinforcement_learning.learners.registry import ALGORITHMS
from reinforcement_learning.observations import registry
from reinforcement_learning.observations.base import Observation
from reinforcement_learning.observations.route import Route
from tests.helpers import SMALL_RUN, metrics_of, player_of

BRIEF = (*SMALL_RUN, "--decisions", 600, "--evaluations", 1)
QUICK = ("--suite", "quick", "--levels", 1, "--processes", 1)


class LaterRoute(Route):
    version = 3


class LaterSignals(Signals):
    version = 3


class Handle(Observation):
    name, size, default_control = "handle", 1, "signals"

    def describe(self, slots, values):
        values[:, 0] = slots % self.control.max_trains


class NewLearner(DDDQNPolicy):
    algorithm = "new"


def test_a_checkpoint_gets_the_versions_that_it_was_trained_with(kit, monkeypatch, tmp_path):
    with monkeypatch.context() as later:
        later.setattr(registry, "OBSERVATIONS", [*registry.OBSERVATIONS, LaterRoute])
        later.setattr(registry, "CONTROLS", [*registry.CONTROLS, LaterSignals])
        kit("train", *BRIEF, "--out", tmp_path)
        for name, kinds in (("ppo", (Route, Signals)), (str(tmp_path), (LaterRoute, LaterSignals))):
            builder = player_of(name).builder
            assert (type(builder.observation), type(builder.control)) == kinds
    with pytest.raises(KitError, match="no version 3 of the observation route"):
        player_of(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("observation", ["tree", "tests.release.user_code:Position"])
def test_any_observation_trains_resumes_and_plays_under_signals(kit, refusal, tmp_path, observation):
    kit("train", *BRIEF, "--observation", observation, "--control", "signals", "--out", tmp_path)
    kit("train", "--resume", tmp_path, "--decisions", 1200)
    assert metrics_of(tmp_path)[-1]["actions/hold"] > 0
    assert "All" in kit("evaluate", tmp_path / "last.pt", *QUICK)
    assert "under signals" in refusal("evaluate", tmp_path / "last.pt", "--control", "five-actions")


def test_a_control_asks_and_drives_the_same_whatever_is_observed(kit, tmp_path):
    def scores(*flags):
        kit("evaluate", "random", *QUICK, *flags, "--json", tmp_path / "scores.json")
        return [
            e["score"] for e in json.loads((tmp_path / "scores.json").read_text())["policies"][0]["episodes"]
        ]

    assert (
        scores() == scores("--observation", "tree", "--control", "signals") != scores("--observation", "tree")
    )


def test_a_controls_options_are_stored_and_a_flag_overrides_them(kit, tmp_path):
    def options(**flags):
        layout = player_of(str(tmp_path), **flags).builder.layout().control_options
        return layout["hold_steps"], layout["standoff_mask"]

    kit("train", *BRIEF, "--hold-steps", 2, "--standoff-mask", False, "--out", tmp_path)
    assert (options(), options(hold_steps=5)) == ((2, False), (5, False))


def test_a_policy_with_a_builder_of_its_own_says_which_flags_it_cannot_use(kit):
    printed = kit("evaluate", "planner", "shortest-path", *QUICK, "--tests", 0, "--hold-steps", 2)
    assert "--hold-steps is for the other policies, and not for planner." in printed


def test_a_new_observation_and_a_new_algorithm_each_take_one_line(kit, refusal, monkeypatch, tmp_path):
    monkeypatch.setattr(registry, "OBSERVATIONS", [*registry.OBSERVATIONS, Handle])
    monkeypatch.setitem(ALGORITHMS, "new", f"{__name__}:NewLearner")
    kit("train", *BRIEF, "--policy", "new", "--observation", "handle", "--out", tmp_path)
    memory = Checkpoint.read(tmp_path / "last.pt").training["policy"]["memory"]["columns"]
    assert {0, 1, 2, 3} <= set(np.unique(memory["observation"])) <= set(range(14))
    assert "All" in kit("evaluate", tmp_path / "last.pt", *QUICK)
    assert "train --policy new" in refusal("evaluate", "new")
