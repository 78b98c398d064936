"""Without its terms for risk, a plan costs exactly what the stock environment charges for it."""

import numpy as np
import pytest

from reinforcement_learning.envs.engines import StockEngine
from reinforcement_learning.planning.effort import Budget
from reinforcement_learning.planning.planner import EpisodePlanner
from reinforcement_learning.planning.prioritised_planning import appraise
from reinforcement_learning.railway.episode import copy_episode
from reinforcement_learning.railway.simulator import step
from reinforcement_learning.scenarios.sources import OpenEnv
from reinforcement_learning.stock.mirror import Mirror
from tests.helpers import EAST, LINE, LOOP, WEST, drawn_env, player_of, train

# Stations with one platform or several. Trains turn round at the dead ends, so they can call again.
STATIONS = [
    [((0, 5), EAST), ((2, 5), EAST)],
    [((0, 5), EAST)],
    [((0, 8), WEST), ((2, 8), WEST)],
    [((1, 11), EAST), ((1, 11), WEST)],
]


def planned_and_paid(env):
    mirror = Mirror(env)
    planner = EpisodePlanner(mirror.episode, Budget(plan_rounds=40))
    planner.actions()
    for term in ("non_arrival_cost", "haste", "margin_cost"):
        planner.plan.objective[term] = 0
    appraise(mirror.episode, planner.plan)
    planned = planner.plan.journeys["cost"].copy()
    while not env.dones["__all__"]:
        mirror.step(dict(enumerate(planner.actions().tolist())))
    return planned, -mirror.episode.penalties.sum(axis=1)


def random_train(random, most_stops=5):
    departs = time = int(random.integers(1, 20))
    stops = []
    for station in random.integers(len(STATIONS), size=random.integers(most_stops)):
        time += int(random.integers(3, 40))
        stops.append((STATIONS[station], time, time + int(random.integers(6))))
    start, target = [((1, 1), (2, 7)), ((1, 2), (1, 12)), ((1, 12), (1, 1))][random.integers(3)]
    speed = float(random.choice([1, 0.8, 0.5]))
    return train(start, int(random.choice([EAST, WEST])), target, speed, departs, time + 20, stops)


@pytest.mark.parametrize("rewards", ["default", "ecml2026"])
def test_on_timetables_with_repeated_stops_alternative_platforms_and_loops(rewards):
    total = 0
    for seed in range(60):
        random = np.random.default_rng(seed)
        trains = [random_train(random) for _ in range(1 + seed % 4)]
        planned, paid = planned_and_paid(drawn_env(LOOP, trains, int(random.integers(30, 200)), rewards))
        assert planned == pytest.approx(paid), seed
        total += paid.sum()
    assert total > 0


def test_it_returns_to_a_platform_for_a_later_call():
    # Leaving the first call at step 10 would count as leaving the last one 50 steps early.
    first, other = [((0, 5), EAST)], [((0, 8), WEST)]
    stops = [(first, 10, 10), (other, 30, 0), (first, 60, 60)]
    env = drawn_env(LOOP, [train((1, 1), EAST, (2, 7), due=200, stops=stops)], 300, "ecml2026")
    assert planned_and_paid(env)[1] == [0]


@pytest.mark.slow
@pytest.mark.parametrize("rewards", ["default", "ecml2026"])
@pytest.mark.parametrize("policy", ["planner", "first-come"])
def test_a_train_alone_never_does_worse_than_by_driving_through(policy, rewards):
    player, gained = player_of(policy), 0
    for seed in range(60):
        envs = [
            drawn_env(LOOP, [random_train(np.random.default_rng(seed), most_stops=25)], 700, rewards)
            for _ in range(2)
        ]
        (outcome,) = player.play([OpenEnv(envs[0]).case()], rewards, StockEngine)
        gain = cost_of_driving_through(envs[1]) - outcome.penalties.sum() * 700
        assert gain > -1e-6, seed
        gained += gain > 1e-6
    assert gained > 0, "serving stops pays sometimes"


def cost_of_driving_through(env):
    """Planned without its stops, and charged with them."""
    mirror = Mirror(env)
    blind = copy_episode(mirror.episode)
    blind.trains["end_stop"] = blind.trains["first_stop"]
    planner = EpisodePlanner(blind, Budget(plan_rounds=0))
    while not env.dones["__all__"]:
        blind.trains["action"] = planner.actions()
        mirror.step(dict(enumerate(blind.trains["action"].tolist())))
        step(blind)
    return -mirror.episode.penalties.sum()


def test_a_shuttle_that_cannot_turn_round_drives_through():
    ends = [((0, 4), EAST)], [((0, 9), WEST)]
    stops = [(ends[call % 2], 20 + 15 * call, 10 + 12 * call) for call in range(21)]
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 6), due=400, stops=stops)], 500)
    assert planned_and_paid(env)[1] == [21]
