"""The planner, and every control, follow the environment when its track or its timetables change."""

import pytest
from flatland.core.effects_generator import EffectsGenerator

from reinforcement_learning import Planner, RouteObservation
from tests.helpers import EAST, LINE, LOOP, WEST, drawn_env, play, player_of, train

ACROSS = train((1, 1), EAST, (1, 12), due=30)


def arrivals(env, changes):
    """`changes` gives, by step, a cell and its new transitions."""
    planner = Planner()
    while not env.dones["__all__"]:
        if change := changes.get(env._elapsed_steps):
            env.rail.set_transitions(*change)
        env.step(planner.actions(env))
    return [agent.arrival_time for agent in env.agents]


@pytest.mark.parametrize("cell", [(0, 7), (2, 7)])
def test_it_takes_the_other_track_when_one_closes(cell):
    assert arrivals(drawn_env(LOOP.copy(), [ACROSS]), {3: (cell, 0)}) == arrivals(
        drawn_env(LOOP, [ACROSS]), {}
    )


@pytest.mark.parametrize(("closes", "cell"), [(0, (0, 6)), (3, (0, 6)), (4, (0, 3)), (3, (0, 9))])
def test_it_goes_on_when_the_only_track_reopens(closes, cell):
    """It may close before the first plan, ahead of the train, under it, or at its target."""
    env = drawn_env(LINE.copy(), [train((0, 1), EAST, (0, 9), due=60)])
    (arrival,) = arrivals(env, {closes: (cell, 0), 20: (cell, LINE[cell])})
    assert 20 < arrival <= 30


def test_two_trains_take_turns_when_their_passing_loop_closes():
    env = drawn_env(LOOP.copy(), [ACROSS | {"departs": 5}, train((1, 12), WEST, (1, 1), departs=5)])
    assert None not in arrivals(env, {2: ((0, 7), 0)})


def later_departure(agent):
    agent.earliest_departure = 20


def longer_halt(agent):
    agent.waypoints_earliest_departure[1] = 25


def breakdown(agent):
    agent.malfunction_handler.malfunction_down_counter = 20


@pytest.mark.parametrize("edit", [later_departure, longer_halt, breakdown])
def test_a_timetable_is_planned_anew_after_an_edit(edit):
    spec = train((0, 1), EAST, (0, 9), due=60, stops=[([((0, 5), EAST)], 50, 0)])
    env, planner = drawn_env(LINE, [spec], rewards="ecml2026"), Planner()
    before = planner.timetable(env)[-1]["planned_arrival"]
    edit(env.agents[0])
    after = planner.timetable(env)[-1]["planned_arrival"]
    while not env.dones["__all__"]:
        env.step(planner.actions(env))
    assert before + 10 < after == env.agents[0].arrival_time


@pytest.mark.parametrize("policy", ["planner", "first-come", "shortest-path"])
@pytest.mark.parametrize("cell", [(0, 7), (2, 7)])
def test_a_policy_sees_a_closure_by_an_effects_generator(policy, cell):
    class Closure(EffectsGenerator):
        def on_episode_step_end(self, env, *_, **__):
            if env._elapsed_steps == 3:
                env.rail.set_transitions(cell, 0)
            return env

    assert play(player_of(policy), drawn_env(LOOP.copy(), [ACROSS], effects_generator=Closure())).score == 1


@pytest.mark.parametrize("cell", [(0, 7), (2, 7)])
def test_a_builder_in_a_loop_of_ones_own_sees_a_closure(cell):
    builder = RouteObservation(version=2)
    env = drawn_env(LOOP.copy(), [ACROSS], obs_builder_object=builder)
    while not env.dones["__all__"]:
        if env._elapsed_steps == 3:
            env.rail.set_transitions(cell, 0)
        env.step(builder.env_actions({handle: builder.masks[handle].argmax() for handle in builder.deciding}))
    assert env.agents[0].arrival_time is not None
