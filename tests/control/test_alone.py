"""No control strands a train, and none takes a track that runs out for a place to give way."""

from functools import cache

import numpy as np
import pytest

from reinforcement_learning import Policy, evaluate
from reinforcement_learning.railway.episode import UNREACHABLE
from reinforcement_learning.stock.mirror import Mirror
from tests.helpers import EAST, WEST, data_path, drawn_env, grid_of, play, player_of, train


def railway(random):
    """A line with loops and sidings. Its ends are buffers or open, and a cell here and there is missing."""
    width, tracks, column = int(random.integers(20, 70)), [], 2
    while (end := column + int(random.integers(3, 22))) < width - 3:
        side = int(random.choice([0, 2]))
        corners = [(1, column - 1), (1, column), (side, column), (side, end), (1, end), (1, end + 1)]
        tracks.append([corners, corners, corners[:4], corners[2:]][random.integers(4)])
        column = end + int(random.integers(2, 16))
    grid = grid_of([(1, 0), (1, width - 1)], *tracks, shape=(3, width))
    for end in (0, -1):
        grid[1, end] *= random.random() < 0.5
    for cell in np.argwhere(grid):
        grid[tuple(cell)] *= random.random() > (0.002 if cell[0] == 1 else 0.04)
    return grid


def lone_train(seed):
    """Its stops may lie anywhere: behind it, beyond its target, or where there is no way on."""
    random = np.random.default_rng(seed)
    grid = railway(random)
    cells = [tuple(cell) for cell in np.argwhere(grid == 0b0000_0100_0000_0001).tolist()]

    def place():
        return cells[random.integers(len(cells))], int(random.choice([EAST, WEST]))

    stops = [
        ([place() for _ in range(random.integers(1, 4))], 40 * number, int(random.integers(60)))
        for number in range(random.integers(4))
    ]
    spec = train(*place(), place()[0], float(random.choice([1, 0.5])), int(random.integers(5)), 400, stops)
    return drawn_env(grid, [spec], 1500, str(random.choice(["default", "ecml2026"])))


def can_arrive(env):
    episode = Mirror(env).episode
    return 0 < episode.distances[episode.trains[0].goal, episode.trains[0].start] < UNREACHABLE


@cache
def seeds_with_a_way():
    return [seed for seed in range(200) if can_arrive(lone_train(seed))]


class FirstLegal(Policy):
    def act_batch(self, decisions, eps=0.0):
        return decisions.mask.argmax(axis=1)


class Homing(Policy):
    """The shortest path, in Flatland's five actions."""

    observation = "tree"

    def act_batch(self, decisions, eps=0.0):
        view = decisions.view(0)
        best = view.towards(view.trains[0].goal, view.trains[0].node)
        return np.array(
            [next(action for action in (2, 1, 3) if view.after(view.trains[0].node, action) == best)]
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "flags"),
    [
        ("shortest-path", {}),
        ("shortest-path", {"control": "signals-v1"}),
        ("shortest-path", {"ask_when_clear": True}),
        (FirstLegal, {}),
        (Homing, {"control": "decision-points"}),
        (Homing, {"control": "five-actions"}),
        ("first-come", {}),
        ("planner", {"effort": "quick"}),
    ],
)
def test_a_train_that_is_alone_arrives_if_it_can(policy, flags):
    player = player_of(policy, **flags)
    assert len(seeds_with_a_way()) > 90
    assert [seed for seed in seeds_with_a_way() if not play(player, lone_train(seed)).arrived] == []


@pytest.mark.parametrize("policy", ["shortest-path", "ppo"])
@pytest.mark.parametrize("stop", [3, 10, 17])
def test_a_stop_on_a_line_with_open_ends_strands_nobody(policy, stop):
    grid = grid_of([(0, 0), (0, 23)], shape=(1, 24))
    grid[0, [0, -1]] = 0
    env = drawn_env(grid, [train((0, 1), EAST, (0, 21), due=60, stops=[([((0, stop), EAST)], 30, 0)])])
    assert play(player_of(policy), env).arrived == 1


@pytest.mark.parametrize("policy", ["shortest-path", "fixed-rule"])
@pytest.mark.parametrize(("approach", "loop"), [(5, 5), (5, 20), (20, 8), (40, 30)])
@pytest.mark.parametrize("has_stops", [False, True])
@pytest.mark.parametrize("delay", [0, 3])
def test_a_loop_with_a_gap_is_no_place_to_give_way(policy, approach, loop, has_stops, delay):
    east, width = approach + loop, 2 * approach + loop + 1
    tracks = [
        [(1, 0), (1, approach), (side, approach), (side, east), (1, east), (1, width - 1)] for side in (0, 2)
    ]
    grid = grid_of(*tracks, shape=(3, width))
    grid[0, approach + 2] = 0
    trains = [
        train(
            start, heading, target, 1.0, departs, 300, [([((2, approach + 3), heading)], 300, 0)] * has_stops
        )
        for start, heading, target, departs in (
            ((1, 1), EAST, (1, width - 2), 2),
            ((1, width - 2), WEST, (1, 1), 2 + delay),
        )
    ]
    assert play(player_of(policy), drawn_env(grid, trains, 400)).arrived == 1


def test_all_trains_of_olten_arrive():
    rows = evaluate(["shortest-path", "ppo"], envs=data_path("scenarios/olten.pkl"), processes=1)
    assert [row["arrived"] for row in rows] == [1, 1]


@pytest.mark.slow
def test_the_light_traffic_of_the_dense_files_does_not_jam():
    files = [data_path(f"ecml2026-dense/level_0_scenario_{number}.pkl") for number in range(1, 6)]
    rows = [evaluate("shortest-path", envs=file, rewards="ecml2026", processes=1)[0] for file in files]
    assert np.mean([row["score"] for row in rows]) >= 0.98
