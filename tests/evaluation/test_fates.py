import csv
import json

import pytest

from reinforcement_learning import Policy
from reinforcement_learning.envs.engines import StockEngine
from reinforcement_learning.observations.registry import BuilderSettings, make_builder
from reinforcement_learning.policies.baselines import ShortestPathPolicy
from reinforcement_learning.policies.player import Player
from reinforcement_learning.railway.fates import FATE_NAMES
from reinforcement_learning.scenarios.sources import OpenEnv
from tests.helpers import EAST, LINE, WEST, drawn_env, grid_of, metrics_of, train
from tests.training.user_classes import Holds

SIDING = grid_of([(0, 0), (0, 15)], [(0, 3), (0, 4), (1, 4), (1, 8), (0, 8), (0, 9)], shape=(2, 16))


UNMASKED = {"observation": "tree", "control": "five-actions"}


class Scripted(Policy):
    """Under five-actions: each train drives on until its step to stop."""

    def __init__(self, **stops):
        self.stops, self.now = {int(name[1:]): step for name, step in stops.items()}, 0

    def end_step(self, train):
        self.now += 1

    def act(self, handle, state, eps=0.0):
        return 4 if self.now >= self.stops.get(handle, 999) else 2


def outcome(env, policy=None, **flags):
    player = Player(policy or ShortestPathPolicy(), make_builder(BuilderSettings(**flags)))
    return player.play([OpenEnv(env).case()], "default", StockEngine)[0]


def fates(*arguments, **flags):
    return [FATE_NAMES[fate] for fate in outcome(*arguments, **flags).fates]


@pytest.mark.parametrize(("step_limit", "fate"), [(21, "arrived"), (20, "impossible")])
def test_a_train_could_not_have_arrived_only_if_it_would_be_too_late_even_alone(step_limit, fate):
    assert fates(drawn_env(LINE, [train((0, 1), EAST, (0, 9), 0.5, departs=4)], step_limit)) == [fate]


def test_a_train_that_is_broken_until_it_is_too_late_could_not_have_arrived():
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 9))], 30)
    env.agents[0].malfunction_handler.malfunction_down_counter = 25
    assert fates(env) == ["impossible"]


def test_a_train_stays_by_choice_by_a_mask_or_for_lack_of_room():
    lone, slow = train((0, 1), EAST, (0, 9), departs=3), {"speed": 0.01, "target": (0, 2)}
    assert fates(drawn_env(LINE, [lone], 50), Holds()) == ["stayed_by_choice"]
    assert fates(drawn_env(LINE, [lone], 50), Scripted(t0=0), **UNMASKED) == ["stayed_by_choice"]
    assert fates(drawn_env(LINE, [lone, train((0, 7), WEST, **slow)], 50))[0] == "stayed_by_mask"
    for policy, flags in ((None, {}), (Scripted(), UNMASKED)):
        env = drawn_env(LINE, [lone, train((0, 1), EAST, **slow)], 50)
        assert fates(env, policy, **flags)[0] == "stayed_for_room"


def test_what_happens_after_the_last_chance_to_depart_does_not_count():
    class WaitsTooLong(ShortestPathPolicy):
        def act_batch(self, decisions, eps=0.0):
            return 2 * (decisions.slot == 0)

    late = train((0, 7), WEST, (0, 2), speed=0.01, departs=12)
    assert (
        fates(drawn_env(LINE, [train((0, 1), EAST, (0, 9), 0.1), late], 95), WaitsTooLong())[0]
        == "stayed_by_choice"
    )
    late["departs"] = 0
    first = train((0, 1), EAST, (0, 9), 0.1, departs=2)
    assert fates(drawn_env(LINE, [first, late], 95), WaitsTooLong())[0] == "stayed_by_mask"


def test_trains_that_wait_for_each_other_and_their_queue_are_jammed():
    trains = [train((0, 2), EAST, (0, 10)), train((0, 9), WEST, (0, 1)), train((0, 1), EAST, (0, 10))]
    assert fates(drawn_env(LINE, trains, 40), Scripted(t0=3, t1=3), **UNMASKED) == ["jammed"] * 3


def test_a_queue_behind_a_train_that_waits_for_nobody_is_still_under_way():
    trains = [train((0, 2), EAST, (0, 10)), train((0, 1), EAST, (0, 10))]
    assert fates(drawn_env(LINE, trains, 40), Scripted(t0=3), **UNMASKED) == ["under_way"] * 2


def test_a_train_that_keeps_its_distance_from_a_deadlock_is_jammed():
    trains = [train((0, 5), EAST, (0, 10)), train((0, 9), WEST, (0, 1)), train((0, 1), EAST, (0, 10))]
    found = fates(drawn_env(LINE, trains, 40), Scripted(t2=3), **UNMASKED)
    assert found == ["deadlocked", "deadlocked", "jammed"]


def test_trains_that_the_masks_keep_apart_jam_at_their_signals():
    trains = [train((0, 2), EAST, (0, 14)), train((0, 6), WEST, (0, 1)), train((1, 6), WEST, (0, 1))]
    env = drawn_env(SIDING, trains, 60)
    for _ in range(2):  # The masks would not let them all depart.
        env.step(dict.fromkeys(range(3), 2))
    assert fates(env) == ["jammed"] * 3


@pytest.mark.parametrize(
    ("window", "due", "share"), [((9, 12), 30, 1), ((3, 12), 30, 0.5), ((9, 12), 10, 0.5), ((3, 4), 10, 0)]
)
def test_punctuality_counts_stops_and_targets(window, due, share):
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 9), due=due, stops=[([((0, 5), EAST)], *window)])])
    assert outcome(env).punctuality == share


def test_a_stop_that_is_run_through_is_not_met():
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 9), stops=[([((0, 5), EAST)], 9, 0)])])
    assert outcome(env, Scripted(), **UNMASKED).punctuality == 0.5


def test_fates_are_in_the_table_the_files_and_the_metrics_and_add_up(kit, tmp_path, trained_run):
    files = ("--json", tmp_path / "out.json", "--csv", tmp_path / "out.csv")
    assert "Jammed" in kit("evaluate", "random", "--suite", "quick", "--levels", 2, "--processes", 1, *files)
    (policy,) = json.loads((tmp_path / "out.json").read_text())["policies"]
    assert 0 < policy["punctuality"] <= policy["arrived"] == pytest.approx(1 - sum(policy["fates"].values()))
    with (tmp_path / "out.csv").open() as file:
        for row in csv.DictReader(file):
            assert sum(float(row[f"fate_{name}"]) for name in FATE_NAMES[1:]) == pytest.approx(
                1 - float(row["arrived"])
            )
    line = metrics_of(trained_run)[0]
    assert sum(line[f"fates/{name}"] for name in FATE_NAMES[1:]) == pytest.approx(
        1 - line["training/completion"]
    )
    assert line["training/punctuality"] > 0
