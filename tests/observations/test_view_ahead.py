"""What the view tells a kernel of the control's best branch, of stops, and of the track ahead."""

import numpy as np
import pytest

from reinforcement_learning import VectorEnv, evaluate, kernel
from tests.helpers import EAST, LINE, LOOP, WEST, drawn_env, save_env, train

LEFT, FORWARD, RIGHT, STOP = 1, 2, 3, 4


@kernel
def all_ways(view, handle):
    return view.ahead(handle, LEFT, 30), view.ahead(handle, FORWARD, 30), view.ahead(handle, RIGHT, 30)


@kernel
def stays_home(view, handle, action):
    return view.trains[handle].on_map or action == 2


def env_of(tmp_path, grid, trains, **options):
    return VectorEnv(envs=save_env(drawn_env(grid, trains), tmp_path / "env.pkl"), episodes=1, **options)


def test_the_best_action_plays_as_the_answer_best_does():
    flags = {"suite": "quick", "maps": 2, "episodes": 6, "seed": 3}
    ours, theirs = VectorEnv(**flags, observation=all_ways), VectorEnv(**flags)
    decisions, expected, turns = ours.reset(), theirs.reset(), 0
    for _ in range(150):
        assert decisions.slot.tolist() == expected.slot.tolist()
        best = ours.trains[decisions.episode, decisions.handle].best_action.astype(int)
        assert best.tolist() == theirs.trains[expected.episode, expected.handle].best_action.tolist()
        assert np.count_nonzero(ours.trains.best_action) == len(best)
        is_legal = decisions.mask[np.arange(len(best)), best]
        assert is_legal.tolist() == expected.mask[:, 0].tolist()
        turns += np.count_nonzero(best != FORWARD)
        decisions = ours.step(np.where(is_legal, best, STOP)).decisions
        expected = theirs.step(np.where(is_legal, 0, 2)).decisions
    assert turns > 10


def test_a_kernel_and_python_see_the_same_ahead_and_the_paths_that_route_sees():
    env, clashes = VectorEnv(tests="3", maps=1, episodes=2, features=all_ways), 0
    decisions, names = env.reset(), env.parts["own"].features
    for _ in range(120):
        for row, (episode, handle) in enumerate(zip(decisions.episode, decisions.handle, strict=True)):
            view, seen = decisions.view(episode), decisions.observation[row]
            ways = [view.ahead(handle, action, 30) for action in (LEFT, FORWARD, RIGHT)]
            np.testing.assert_allclose(seen[96:], np.ravel(ways), atol=1e-6)
            assert np.abs(ways).max() <= 1 and sum(way.is_best for way in ways) == 1
            best = view.ahead(handle, view.trains[handle].best_action, 70)
            for name in ("congestion", "clash_near", "clash_trains", "clash_lead", "meeting_near"):
                assert getattr(best, name) == pytest.approx(seen[names.index(f"best_{name}")], abs=1e-5)
            clashes += best.clash_near > 0
        decisions = env.step(decisions.mask.argmax(axis=1)).decisions
    assert clashes > 20


def test_ahead_counts_the_trains_within_its_cells(tmp_path):
    trains = [train((1, 1), EAST, (1, 12)), train((1, 3), EAST, (1, 12), 0.5), train((1, 11), WEST, (1, 1))]
    env = env_of(tmp_path, LOOP, trains, observation="tree", control="five-actions")
    decisions = env.reset()
    while not env.trains.on_map.all():
        decisions = env.step(np.full(len(decisions.slot), FORWARD)).decisions
    view = env.view(0)
    assert view.trains.column.tolist() == [1, 3, 11]
    # The leader is in the second cell. The way round the loop is two cells longer than a straight one.
    far, near = (view.ahead(0, FORWARD, cells) for cells in (12, 11))
    assert far[:10] == pytest.approx((1, 0, 0, 8 / 9, -0.5, 8 / 19, 1 / 3, 1 / 4, 1 / 3, 0))
    assert (near.oncoming, near.oncoming_near, near.leaders) == (0, 0, 1 / 4)
    assert not any(view.ahead(0, LEFT, 50)) and not any(view.ahead(0, STOP, 50))
    with pytest.raises(IndexError):
        view.ahead(-1, FORWARD, 5)


@pytest.mark.parametrize("control", ["decision-points", "five-actions"])
def test_a_kernel_can_serve_its_stops_by_the_view(tmp_path, control):
    stops = [([((0, 4), EAST)], 9, 12), ([((0, 7), EAST)], 20, 21)]
    env = env_of(
        tmp_path,
        LINE,
        [train((0, 1), EAST, (0, 9), due=30, stops=stops)],
        observation="tree",
        control=control,
    )
    decisions, outcomes, seen = env.reset(), [], []
    while not outcomes:
        me, view = env.trains[0, 0], env.view(0)
        goal_column = view.columns[np.argmin(view.distances[me.next_goal])]
        seen.append((goal_column, me.at_stop, me.stop_latest_arrival, me.stop_earliest_departure))
        must_stand = me.at_stop and (me.speed > 0 or view.step + 1 < me.stop_earliest_departure)
        decisions, _, outcomes = env.step(np.full(len(decisions.slot), STOP if must_stand else FORWARD))
    expected = [(4, False, 9, 12), (7, True, 9, 12), (7, False, 20, 21), (9, True, 20, 21), (9, False, 30, 0)]
    assert list(dict.fromkeys(seen)) == expected
    assert (outcomes[0].stops_served, outcomes[0].score) == (1, 1)


def test_a_train_that_a_mask_kept_at_home_is_reported_with_its_name(kit):
    (row,) = evaluate("fixed-rule", mask=stays_home, suite="quick", tests=0, levels=1)
    assert row["kept_home_by_mask"] == row["fate_stayed_by_mask"] == 1
    few = ("--tests", 4, "--levels", 2, "--processes", 1)
    printed = " ".join(kit("evaluate", "shortest-path", *few).split())
    assert "by --standoff-mask" in printed and "by --mask" not in printed
    printed = " ".join(kit("evaluate", "shortest-path", *few, "--standoff-mask", "False").split())
    assert "by --order-mask" in printed and "by --standoff-mask" not in printed
    assert "--order-mask" not in kit("evaluate", "shortest-path", *few, "--order-mask", "False")
