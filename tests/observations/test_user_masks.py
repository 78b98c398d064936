"""A user's mask holds for every move, and the kit says when it did nothing."""

import pytest

from reinforcement_learning import KitError, VectorEnv, evaluate, kernel, train
from reinforcement_learning.common.user_code import name_of
from tests.helpers import SMALL_FLAGS

SMALL = {"suite": "quick", "maps": 2, "episodes": 4}
ONE = {"suite": "quick", "tests": "2", "levels": 2, "processes": 1}


@kernel
def speed(view, handle):
    return view.trains[handle].max_speed


@kernel
def no_turns(view, handle, action):
    return action != 1 and action != 3


@kernel
def not_forward_after_step_30(view, handle, action):
    return view.step < 30 or action == 4


@kernel
def hold_after_step_30(view, handle, action):
    return view.step < 30 or action == 2


@kernel
def not_four(view, handle, action):
    return action != 4


@kernel
def only_four(view, handle, action):
    return action == 4


def moves(env, steps=200):
    """The view before each move of a train from cell to cell, the train, and where it went."""
    decisions = env.reset()
    for _ in range(steps):
        before = [env.view(episode) for episode in range(env.episodes)]
        decisions = env.step(decisions.mask.argmax(axis=1)).decisions
        for episode, view in enumerate(before):
            after = env.view(episode)
            for old, new in (
                zip(view.trains, after.trains, strict=True) if after.step == view.step + 1 else ()
            ):
                if old.on_map and old.node != new.node:
                    yield view, old, new.node


def test_a_train_with_a_clear_way_makes_no_forbidden_turn():
    def turns(**mask):
        env = VectorEnv(**SMALL, observation=speed, **mask)
        return sum(node != view.after(old.node, 2) for view, old, node in moves(env))

    assert turns(mask=no_turns) == 0 < turns()


@pytest.mark.parametrize(
    "flags",
    [
        {"mask": hold_after_step_30},
        {"mask": not_forward_after_step_30, "observation": speed},
        {"mask": hold_after_step_30, "threads": 2},
    ],
)
def test_a_train_on_plain_track_makes_no_forbidden_move(flags):
    steps = [view.step for view, _, _ in moves(VectorEnv(**SMALL, **flags), 80)]
    assert 25 < max(steps) < 30


@pytest.mark.parametrize("policy", ["ppo", "shortest-path"])
@pytest.mark.parametrize(
    ("mask", "notice"), [(not_four, "has forbidden no action"), (only_four, "was ignored")]
)
def test_a_mask_for_another_control_changes_nothing_and_is_reported(capsys, policy, mask, notice):
    plain, masked = evaluate(policy, **ONE), evaluate(policy, **ONE, mask=mask)
    assert [row["score"] for row in masked] == [row["score"] for row in plain]
    assert notice in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_training_reports_a_mask_that_never_acted(capsys, tmp_path, workers):
    train(**SMALL_FLAGS, mask=not_four, decisions=500, evaluations=0, workers=workers, out=tmp_path)
    assert (
        "has forbidden no action that was legal. Under signals, the actions are 0 best"
        in capsys.readouterr().err
    )


def test_a_loop_of_ones_own_is_told_once(capsys):
    env = VectorEnv(**SMALL | {"episodes": 32}, mask=not_four)
    decisions = env.reset()
    for _ in range(600):
        decisions = env.step(decisions.mask.argmax(axis=1)).decisions
    assert capsys.readouterr().err.count("has forbidden no action") == 1


@pytest.mark.parametrize("policy", ["shortest-path", "fixed-rule"])
def test_a_mask_acts_on_a_rule(capsys, policy):
    (masked, _), (plain, _) = evaluate(policy, **ONE, mask=hold_after_step_30), evaluate(policy, **ONE)
    assert masked["arrived"] < plain["arrived"] / 2
    assert masked["mask_acted"] > 0
    assert "The mask" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("policies", "flags"),
    [
        (["planner"], {"mask": name_of(not_four)}),
        (["flatland.envs.rail_env_policies:ShortestPathPolicy"], {"mask": name_of(not_four)}),
        (["shortest-path"], {"lookahead": 2}),
        (["dddqn", "planner"], {"lookahead": 2}),
        (["shortest-path", "planner"], {"observation": "tree"}),
    ],
)
def test_a_flag_that_no_policy_can_use_is_refused(policies, flags):
    with pytest.raises(KitError, match=f"use {next(iter(flags))}"):
        evaluate(policies, **ONE, **flags)


def test_a_flag_that_one_policy_can_use_is_named_for_the_others(capsys):
    rows = evaluate(["shortest-path", "planner"], **ONE, mask=hold_after_step_30, effort="quick")
    assert [row["mask_acted"] is None for row in rows] == [False, False, True, True]
    assert "--mask is for the other policies, and not for planner" in capsys.readouterr().err
