import importlib
import sys

import numpy as np
import pytest

from reinforcement_learning import KitError, RouteObservation, VectorEnv, evaluate, kernel, load_policy, train
from reinforcement_learning.kernels import progress
from reinforcement_learning.kernels.compiler import jit
from tests.helpers import SMALL_FLAGS

SMALL = {"suite": "quick", "episodes": 4, "maps": 2}


@kernel
def cells_to_go(view, handle):
    train = view.trains[handle]
    return view.distances[train.goal, train.node] / 100


@kernel
def is_in_its_cell(view, handle):
    return view.occupants[view.cells[view.trains[handle].node]] == handle


@kernel
def one(view, handle):
    return 1


@kernel
def writes(view, handle):
    view.occupants[0] = 5
    return 0.0


@kernel
def peeks(view, handle):
    return view.random


@kernel
def overruns(view, handle):
    return view.trains[handle + 1000].row


@kernel
def undefined(view, handle):
    return np.nan


class Wider(RouteObservation):
    version = 2
    features = (cells_to_go, is_in_its_cell)


class FillsByHand(RouteObservation):
    size = 80

    def get_many(self, handles=None):
        return super().get_many(handles)


@pytest.mark.parametrize(
    "options",
    [
        {"features": [cells_to_go, is_in_its_cell]},
        {"observation": Wider},
        {"observation": "neighbours", "features": [cells_to_go, is_in_its_cell]},
    ],
    ids=["flag", "subclass", "neighbours"],
)
def test_features_follow_the_trains_own_values_and_change_no_other(options):
    env = VectorEnv(**SMALL, **options)
    plain = VectorEnv(**SMALL, observation="neighbours" if len(env.parts) > 1 else "route")
    assert env.parts["own"].features[96:] == ("cells_to_go", "is_in_its_cell")
    decisions, expected = env.reset(), plain.reset()
    for _ in range(80):
        trains = env.trains[decisions.episode, decisions.handle]
        np.testing.assert_array_equal(
            np.delete(decisions.observation, [96, 97], axis=1), expected.observation
        )
        np.testing.assert_allclose(
            decisions.observation[:, 96:98], np.c_[trains.distance / 100, trains.on_map], 1e-6
        )
        actions = decisions.mask.argmax(axis=1)
        decisions, expected = env.step(actions).decisions, plain.step(actions).decisions


@pytest.mark.parametrize("rewards", ["default", "tests.training.user_classes:Doubled"], ids=["twin", "stock"])
def test_a_reward_term_is_paid_at_every_step(rewards):
    unshaped = {
        "penalty_weight": 0,
        "arrival_bonus": 0,
        "deadlock_penalty": 0,
        "track_toll": 0,
        "standing_cost": 0,
        "blame": 0,
    }
    env = VectorEnv(**SMALL, **unshaped, reward_terms=[one, one], rewards=rewards)
    decisions, asked_at, checked = env.reset(), {}, 0
    for step in range(60):
        asked_at |= dict.fromkeys(decisions.slot.tolist(), step)
        decisions, transitions, _ = env.step(decisions.mask.argmax(axis=1))
        assert transitions.reward.tolist() == [2 * (step + 1 - asked_at[slot]) for slot in transitions.slot]
        checked += len(transitions.slot)
    assert checked > 10


@pytest.mark.parametrize(
    ("function", "cause"),
    [(writes, "only read"), (peeks, "random"), (overruns, "out of bounds"), (undefined, "NaN")],
)
def test_a_faulty_kernel_is_named(function, cause):
    with pytest.raises(KitError, match=f"{function.__name__}.*{cause}"):
        VectorEnv(**SMALL, features=function).reset()


def test_an_edit_takes_effect(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for value in (0.25, 0.125):
        (tmp_path / "edited.py").write_text(
            f"from reinforcement_learning import kernel\nVALUE = {value}\n"
            "@kernel\ndef feature(view, handle):\n    return VALUE\n"
        )
        importlib.invalidate_caches()
        assert VectorEnv(**SMALL, features="edited:feature").reset().observation[0, -1] == value
        del sys.modules["edited"]


def test_a_subclass_that_fills_values_by_hand_is_refused_with_the_hooks_name(tmp_path):
    with pytest.raises(KitError, match=r"get_many.*`features`"):
        train(**SMALL_FLAGS, observation=FillsByHand, out=tmp_path)


@pytest.mark.parametrize("start", ["ppo", "dddqn", "ppg", "dmc"])
def test_a_widened_checkpoint_plays_as_before_on_both_engines_until_it_learns(tmp_path, start):
    wider = {
        "load_policy": start,
        "features": [cells_to_go],
        "observation": "neighbours",
        "network": "attention",
    }
    folder = train(**SMALL_FLAGS, **wider, decisions=5, evaluations=0, out=tmp_path)
    assert load_policy(folder).state_size > 200
    few = {"suite": "quick", "tests": "2", "levels": 2, "processes": 1}
    scores = [row["score"] for row in evaluate([start, folder / "last.pt"], **few)]
    assert (
        scores[:2]
        == scores[2:]
        == [row["score"] for row in evaluate(folder / "last.pt", **few, engine="stock")]
    )


def test_a_checkpoint_cannot_be_narrowed_or_given_another_observation(tmp_path):
    with pytest.raises(KitError, match="cannot be widened"):
        train(**SMALL_FLAGS, load_policy="ppo", observation="tree", out=tmp_path)
    with pytest.raises(KitError, match="was trained on route"):
        load_policy("ppo", features=cells_to_go)


WEIGHT = 1.0


@kernel
def weight():
    return WEIGHT


@kernel
def weighted(view, handle):
    return weight()


def test_kernels_of_one_name_stay_apart_and_a_changed_variable_takes_effect(monkeypatch):
    def constant(value):
        return kernel(lambda view, handle: value)

    features, envs = [constant(2.0), constant(3.0), weighted], []
    for value in (1.0, 5.0):
        monkeypatch.setitem(globals(), "WEIGHT", value)
        envs.append(VectorEnv(**SMALL, features=features))
        assert envs[-1].reset().observation[0, 96:].tolist() == [2, 3, value]
    assert envs[0].reset().observation[0, -1] == 1


def test_only_the_kits_own_kernels_announce_a_long_wait(monkeypatch, caplog):
    def first_step_with_a_new_kernel():
        VectorEnv(**SMALL, observation=kernel(lambda view, handle: view.step)).reset()

    first_step_with_a_new_kernel()  # Compiles the kit's own.
    caplog.clear()
    monkeypatch.setattr(progress.listener, "_has_told", False)
    first_step_with_a_new_kernel()
    assert "Compiling" not in caplog.text
    uncompiled = jit(lambda: 1)
    monkeypatch.setattr(uncompiled._cache, "_enabled", False)
    uncompiled.py_func.__module__ = "reinforcement_learning.new"
    uncompiled()
    assert "Compiling kernels" in caplog.text
