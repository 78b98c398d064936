import os
from fractions import Fraction

import numpy as np
import pytest
from flatland.envs.malfunction_effects_generators import IntermediateStopMalfunctionEffectsGenerator

from reinforcement_learning import KitError
from reinforcement_learning.planning.effort import Budget
from reinforcement_learning.planning.planner import EpisodePlanner
from reinforcement_learning.railway.episode import COLLISION, DONE, MOVING, STOP_MISSED
from reinforcement_learning.railway.simulator import step
from reinforcement_learning.scenarios.selection import EpisodeSettings
from reinforcement_learning.scenarios.sources import EpisodeKey, Purpose
from reinforcement_learning.stock.mirror import Mirror
from reinforcement_learning.stock.reward_classes import new_rewards
from tests.helpers import (
    EAST,
    LINE,
    LOOP,
    WEST,
    crowded_loop,
    data_path,
    drawn_env,
    generate_env,
    grid_of,
    play,
    player_of,
    train,
    varied_env,
)
from tests.planning.checker import conflicts_in

THOROUGH = bool(os.environ.get("FLATLAND_KIT_THOROUGH"))
QUICK = Budget(plan_rounds=60, repair_rounds=8)


def drive_and_check(env, budget=QUICK, check_every=1):
    """Plays in the stock environment. Returns the mirrored episode."""
    mirror = Mirror(env)
    planner = EpisodePlanner(mirror.episode, budget)
    deadlocked = mirror.episode.trains["deadlocked"].sum()
    planner.actions()
    first_plan = planner.plan
    while not env.dones["__all__"]:
        actions = planner.actions()
        assert planner.plan is first_plan, "a train left its plan"
        if env._elapsed_steps % check_every == 0:
            assert conflicts_in(planner.plan, env, mirror.network.places) == []
        mirror.step(dict(enumerate(actions.tolist())))
    assert mirror.episode.trains["deadlocked"].sum() == deadlocked
    return mirror.episode


@pytest.mark.parametrize("block", range(100 if THOROUGH else 4))
def test_no_deadlock_or_forced_stop_at_dead_ends_and_symmetric_switches(block):
    for seed in range(10 * block, 10 * block + 10):
        delays = (
            {"effects_generator": IntermediateStopMalfunctionEffectsGenerator(0.2, 1, 4)} if seed % 3 else {}
        )
        rewards = "ecml2026" if seed % 2 else "default"
        env = crowded_loop(seed, trains=4 + seed % 5, rewards=rewards, breakdowns=(0.04, 1, 12), **delays)
        episode = drive_and_check(env, check_every=5)
        assert not episode.penalties[:, COLLISION].any()
        assert (episode.trains["state"] == DONE).any()


@pytest.mark.parametrize("seed", range(120 if THOROUGH else 8))
def test_no_deadlock_or_forced_stop_on_generated_maps_with_heavy_malfunctions(seed):
    episode = drive_and_check(varied_env(seed, gradual_speeds=False, malfunction_interval=40), check_every=40)
    assert not episode.penalties[:, COLLISION].any()


def test_the_checker_finds_a_shared_cell_and_a_swap():
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 9)), train((0, 8), WEST, (0, 2))])
    mirror = Mirror(env)
    planner = EpisodePlanner(mirror.episode, QUICK)
    planner.actions()
    for offset, word in ((0, "swap"), (1, "trains")):
        for handle in range(2):
            planner.plan.visits["enter"][handle] = (
                2 + offset * handle + np.arange(planner.plan.visits.shape[1])
            )
        assert any(word in found for found in conflicts_in(planner.plan, env, mirror.network.places))


@pytest.mark.parametrize("speed", [1, 0.8, 0.6, 0.5, 0.33])
def test_a_lone_train_arrives_as_early_as_by_driving_straight_on(speed):
    def new_env():
        return drawn_env(LINE, [train((0, 1), EAST, (0, 9), speed, departs=3)])

    driven = new_env()
    while not driven.dones["__all__"]:
        driven.step({0: 2})
    assert drive_and_check(new_env()).trains[0].arrival_step == driven.agents[0].arrival_time


def test_opposing_trains_pass_in_the_loop_on_time():
    trains = [train((1, 1), EAST, (1, 12), due=16), train((1, 12), WEST, (1, 1), due=16)]
    assert not drive_and_check(drawn_env(LOOP, trains, rewards="ecml2026")).penalties.any()


def test_improvement_lets_the_urgent_train_go_first():
    def new_env():
        return drawn_env(
            LINE, [train((0, 1), EAST, (0, 9), 0.25), train((0, 10), WEST, (0, 2), departs=2, due=11)]
        )

    assert drive_and_check(new_env(), Budget(plan_rounds=0)).penalties.any()
    assert not drive_and_check(new_env()).penalties.any()


def test_stops_are_served_in_their_windows_on_alternative_platforms():
    stop = ([((0, 6), EAST), ((2, 6), EAST)], 14, 25)
    trains = [train((1, 1), EAST, (1, 12), stops=[stop]), train((1, 2), EAST, (1, 12), stops=[stop])]
    assert not drive_and_check(drawn_env(LOOP, trains, rewards="ecml2026")).penalties.any()


def test_where_braking_is_charged_it_skips_the_stop_and_waits_off_the_map():
    trains = [
        train((0, 1), EAST, (0, 10), 0.25, due=60),
        train((0, 1), EAST, (0, 10), departs=2, stops=[([((0, 5), EAST)], 99, 0)]),
    ]
    episode = Mirror(drawn_env(LINE, trains, step_limit=400, rewards="ecml2026")).episode
    episode.reward_parameters["braking_charged"] = True
    planner = EpisodePlanner(episode, QUICK)
    while not episode.clock[0].over:
        episode.trains["action"] = planner.actions()
        step(episode)
    assert episode.penalties.sum() == episode.penalties[1, STOP_MISSED] == -50


def test_trains_share_a_level_free_crossing():
    def late_steps(level_free):
        grid = grid_of([(3, 0), (3, 6)], [(0, 3), (6, 3)], shape=(7, 7))
        env = drawn_env(grid, [train((3, 1), EAST, (3, 5), due=6), train((1, 3), 2, (5, 3), due=6)])
        env.resource_map.level_free_positions = level_free
        return -drive_and_check(env).penalties.sum()

    assert (late_steps(set()), late_steps({(3, 3)})) == (1, 0)


def test_it_delivers_at_equal_cost_and_cancels_when_that_is_cheaper():
    # The journey takes 9 cells, and would end at step 10.
    assert drive_and_check(drawn_env(LINE, [train((0, 1), EAST, (0, 9), due=1)])).trains[0].state == DONE
    hopeless = train((0, 1), EAST, (0, 9), departs=60, due=1)
    assert drive_and_check(drawn_env(LINE, [hopeless])).penalties.sum() == -9


def test_repair_reorders_trains_behind_one_that_broke_down_before_leaving():
    def penalty(repair_rounds):
        env = drawn_env(
            LINE, [train((0, 1), EAST, (0, 9), due=99), train((0, 1), EAST, (0, 9), departs=5, due=20)], 200
        )
        mirror = Mirror(env)
        planner = EpisodePlanner(mirror.episode, Budget(20, repair_rounds))
        while not env.dones["__all__"]:
            if env._elapsed_steps == 0:
                env.agents[0].malfunction_handler.malfunction_down_counter = 40
            mirror.step(dict(enumerate(planner.actions().tolist())))
        return mirror.episode.penalties.sum()

    assert penalty(0) < -20
    assert penalty(20) == 0


@pytest.mark.parametrize("seed", range(4))
def test_it_takes_over_an_episode_that_another_policy_began(seed):
    env = generate_env(
        n_agents=15, n_cities=3, seed=seed, rewards=new_rewards("ecml2026" if seed % 2 else "default")
    )
    other = player_of("shortest-path")
    while sum(agent.current_configuration is not None for agent in env.agents) < 4:
        env.step(other.actions(env))
    under_way = [handle for handle, agent in enumerate(env.agents) if agent.current_configuration]
    states = drive_and_check(env, Budget(500, 20), check_every=40).trains["state"][under_way]
    assert set(states) <= {DONE, MOVING}, "each has arrived, or was on its way when time was up"
    assert (states == DONE).mean() > 0.5


def test_as_a_policy_it_repeats_itself_and_beats_the_baseline():
    def result(name):
        return play(
            player_of(name, plan_rounds=300),
            generate_env(n_agents=25, n_cities=3, seed=4),
        )

    first, second = result("planner"), result("planner")
    assert (first.score, first.steps) == (second.score, second.steps)
    assert first.score > max(0.95, result("shortest-path").score)


def test_a_cap_of_no_seconds_still_gives_a_whole_plan():
    env = generate_env(n_agents=10, seed=4, rewards=new_rewards("default"))
    episode = drive_and_check(env, Budget(plan_rounds=10**12, plan_seconds=0), check_every=50)
    assert (episode.trains["state"] == DONE).mean() > 0.5


def test_gradual_braking_is_refused():
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 9))], braking_delta=Fraction(-1, 2))
    with pytest.raises(KitError, match="start and stop within one step"):
        EpisodePlanner(Mirror(env).episode, QUICK)


def test_it_serves_the_ecml_suites_smallest_scenario():
    source = EpisodeSettings(suite="ecml2026", ecml_folder=data_path("ecml2026"), tests="0").sources()[0]
    episode = drive_and_check(source.open_env(EpisodeKey(Purpose.SELECTION, 0), "ecml2026"), check_every=500)
    assert (episode.trains["state"] == DONE).all()
    assert len(episode.stops) > 0
    assert not episode.penalties[:, STOP_MISSED].any()
