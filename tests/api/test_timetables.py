import csv

import pytest

from docs.examples import own_railway
from reinforcement_learning import Planner, replay
from tests.helpers import EAST, LINE, crowded_loop, drawn_env, save_env, train

TIMES = ("arrival", "departure", "halt")


def test_the_times_of_one_train_by_hand(tmp_path):
    # It appears in step 4, takes two steps a cell, may leave its stop in step 15, and cannot reach the next.
    stops = [([((0, 4), EAST)], 12, 15), ([((0, 11), EAST)], 90, 90)]
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 6), 0.5, departs=3, due=30, stops=stops)])
    replay("planner", envs=save_env(env, tmp_path / "line.pkl"), out=tmp_path / "times.csv")
    with (tmp_path / "times.csv").open() as file:
        rows = [",".join(row) for row in csv.reader(file)]
    assert rows[1:] == [
        "0,0,origin,0,1,,3,,4,,,4,",
        "0,1,stop,0,4,12,15,10,15,True,10,15,True",
        "0,2,stop,0,11,90,90,,,,,,",
        "0,3,target,0,6,30,,17,,,17,,",
    ]


@pytest.mark.parametrize("seed", range(6))
def test_without_breakdowns_the_trains_keep_the_plan_and_flatland_agrees(tmp_path, seed):
    env, planner = crowded_loop(seed), Planner(effort="quick")
    calls = replay("planner", effort="quick", envs=save_env(env, tmp_path / "loop.pkl")).calls
    for call in calls:
        assert [call[f"planned_{time}"] for time in TIMES] == [call[f"actual_{time}"] for time in TIMES]
    timetable = planner.timetable(env)
    while not env.dones["__all__"]:
        env.step(planner.actions(env))
    arrivals = [call["planned_arrival"] for call in timetable if call["kind"] == "target"]
    assert arrivals == [agent.arrival_time for agent in env.agents]
    assert len(calls) == len(timetable) == sum(len(agent.waypoints) for agent in env.agents)


def test_breakdowns_show_as_delays_and_other_policies_have_no_plan(tmp_path):
    file = save_env(crowded_loop(1, breakdowns=(0.03, 4, 8)), tmp_path / "loop.pkl")
    calls = replay("planner", effort="quick", envs=file).calls
    assert any((call["actual_arrival"] or 0) > (call["planned_arrival"] or 999) for call in calls)
    calls = replay("shortest-path", envs=file).calls
    assert {call["planned_departure"] for call in calls} == {None}
    assert any(call["actual_departure"] for call in calls)


def test_the_example_learns_its_own_railway(tmp_path):
    trained, planner, random = own_railway.main(tmp_path / "out", decisions=20_000).values()
    assert planner >= trained > random
    assert len((tmp_path / "out/times.csv").read_text().splitlines()) == 1 + 4 * 3


def test_under_way_a_timetable_has_only_what_is_still_to_come():
    stops = [([((0, 4), EAST)], 12, 15)]
    env, planner = (
        drawn_env(LINE, [train((0, 1), EAST, (0, 6), 0.5, departs=3, due=30, stops=stops)]),
        Planner(),
    )
    for _ in range(12):
        env.step(planner.actions(env))
    times = [(call["planned_arrival"], call["planned_departure"]) for call in planner.timetable(env)]
    assert times == [(None, None), (None, 15), (17, None)]
