"""Without its terms for risk, a plan costs exactly what the stock environment charges for it."""

import numpy as np
import pytest

from reinforcement_learning.planning.effort import Budget
from reinforcement_learning.planning.planner import EpisodePlanner
from reinforcement_learning.planning.prioritised_planning import appraise
from reinforcement_learning.stock.mirror import Mirror
from tests.helpers import EAST, LOOP, WEST, drawn_env, train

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


def random_train(random):
    departs = time = int(random.integers(1, 20))
    stops = []
    for station in random.integers(len(STATIONS), size=random.integers(5)):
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
