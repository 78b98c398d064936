"""The shaped reward on a line with stops."""

import numpy as np
import pytest

from reinforcement_learning import Policy, evaluate, train
from reinforcement_learning.control.signals.memory import BEST, HOLD, OTHER
from reinforcement_learning.observations.registry import BuilderSettings, make_builder
from reinforcement_learning.observations.route import TRAIN
from reinforcement_learning.policies.baselines import RandomPolicy
from tests.helpers import EAST, drawn_env, grid_of, save_env
from tests.helpers import train as service
from tests.training.test_collector import Drawn, one_episode

LONG_LINE = grid_of([(0, 0), (0, 29)], shape=(1, 30))
SIDING = grid_of([(0, 0), (0, 29)], [(0, 4), (0, 5), (1, 5), (1, 9), (0, 9), (0, 10)], shape=(2, 30))
LIMIT, MISSED, LATE, EARLY = 200, 50, 0.5, 0.5  # ECML's penalties.


class Line(Drawn):
    def __init__(self, *trains, grid=LONG_LINE):
        super().__init__(*trains)
        self.grid = grid

    def open_env(self, key, rewards):
        return drawn_env(self.grid, self.trains, step_limit=LIMIT, rewards="ecml2026")


class Scripted(Policy):
    """It notes each decision at a platform or a fork, and what followed it."""

    def __init__(self, holds=0, turns=False):
        self.holds, self.turns, self.paid = holds, turns, []

    def act_batch(self, decisions, eps=0.0):
        own = decisions.observation[0]
        if (own[TRAIN.stop_unserved] or own[TRAIN.stop_wait]) and self.holds:
            self.holds -= 1
            return np.array([HOLD])
        return np.array([OTHER if self.turns and decisions.mask[0, OTHER] else BEST])

    def step_batch(self, transitions):
        self.paid += zip(
            transitions.action.tolist(), (LIMIT * transitions.reward).round(3).tolist(), strict=True
        )


def calling_at(*stops):
    """Each is a cell, the latest arrival and the earliest departure."""
    return service(
        (0, 1), EAST, (0, 25), due=LIMIT, stops=[([(cell, EAST)], *times) for cell, *times in stops]
    )


# It appears in step 2, and so enters column 8 in step 9. A second stop shows that nothing waits for the end.
@pytest.mark.parametrize(
    ("holds", "times", "first"),
    [
        (0, (9, 9), [(BEST, -MISSED)]),
        (1, (9, 9), [(HOLD, 0), (BEST, 0)]),
        (1, (3, 3), [(HOLD, 0), (BEST, -6 * LATE)]),
        (1, (9, 30), [(HOLD, 0), (BEST, -17 * EARLY)]),
    ],
)
def test_a_stops_penalty_follows_the_decision_at_its_platform(holds, times, first):
    policy = Scripted(holds)
    one_episode(policy, Line(calling_at(((0, 8), *times), ((0, 20), 99, 0))))
    assert policy.paid == [(BEST, 0), *first, (BEST, -MISSED)]


def test_a_turn_away_from_a_stop_is_charged_at_the_turn():
    policy = Scripted(turns=True)
    line = Line(calling_at(((1, 7), 99, 0), ((0, 20), 99, 0)), grid=SIDING)
    one_episode(policy, line, make_builder(BuilderSettings(ask_when_clear=True)))
    assert [paid for paid in policy.paid if paid[1]] == [(OTHER, -MISSED), (BEST, -MISSED)]


@pytest.mark.parametrize("departure", [0, 11, 12, 30])
def test_a_scheduled_halt_costs_nothing(departure):
    policy = Scripted(holds=99)
    collector = one_episode(policy, Line(calling_at(((0, 8), 9, departure))), standing_cost=1, track_toll=16)
    assert {paid for action, paid in policy.paid if action == HOLD} == {0}
    assert collector.stats.outcomes[0].score == 1


def test_standing_at_a_stop_beyond_its_time_costs_as_anywhere():
    class Lingers(Scripted):
        def act_batch(self, decisions, eps=0.0):
            self.holds -= 1
            return np.array([HOLD if 0 <= self.holds < 5 else BEST])

    policy = Lingers(holds=6)
    one_episode(policy, Line(calling_at(((0, 8), 9, 0))), standing_cost=1)
    assert [paid for action, paid in policy.paid if action == HOLD] == [0, -1, -1, -1, -1]


@pytest.mark.parametrize("seed", range(12))
def test_the_rewards_add_up_to_flatlands_whatever_the_trains_do(seed):
    random, policy = np.random.default_rng(seed), RandomPolicy()
    policy.reseed(seed)
    cells = [(0, 3), (1, 7), (0, 7), (0, 14), (0, 27)]
    trains = [
        calling_at(
            *((cells[index], *random.integers(60, size=2).tolist()) for index in random.permutation(5)[:3])
        )
        | {"departs": int(random.integers(LIMIT))}
        for _ in range(4)
    ]
    collector = one_episode(policy, Line(*trains, grid=SIDING))
    paid = collector.env.episode(0).penalties.sum(axis=1)
    assert LIMIT * collector.env.assembler.episode_returns(0, 4) == pytest.approx(paid)


def test_ppo_learns_to_serve_stops_where_that_pays_and_to_pass_them_where_not(tmp_path):
    """A stop costs 50 if it is missed, and 0.5 for each step late."""
    grid = grid_of(*([(row, 0), (row, 29)] for row in range(8)), shape=(8, 30))
    for name, late in (("on-time", -10), ("late", 200)):
        stops = [[([((row, cell), EAST)], 205 + cell - late, 0) for cell in (8, 14, 20)] for row in range(8)]
        trains = [service((row, 1), EAST, (row, 25), 1, 205, 235 - late, stops[row]) for row in range(8)]
        save_env(drawn_env(grid, trains, 300, "ecml2026"), tmp_path / f"{name}.pkl")
    episodes = {"envs": tmp_path, "rewards": "ecml2026"}
    run = train(
        **episodes,
        held_out=0,  # It must meet both files.
        decisions=60_000,
        concurrent_trains=256,
        rollout_size=2048,
        evaluations=0,
        final_levels=0,
        out=tmp_path / "run",
    )
    served = {row["episode"]: row["stops_served"] for row in evaluate(run, **episodes, processes=1)}
    assert served["on-time"] > 0.9 and served["late"] < 0.1
