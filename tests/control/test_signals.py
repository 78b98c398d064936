from functools import partial

import numpy as np
import pytest

from reinforcement_learning import KitError, RouteObservation, TreeObservation
from reinforcement_learning.control.signals.memory import BEST, BUCKETS, HOLD, OTHER
from reinforcement_learning.kernels.references import CompiledList
from reinforcement_learning.learners.sampling import sample
from reinforcement_learning.observations import route as features
from reinforcement_learning.observations.registry import BuilderSettings, make_builder
from reinforcement_learning.railway.deadlocks import mark_deadlocks
from reinforcement_learning.railway.episode import COLLISION, DONE, NOWHERE, UNREACHABLE, copy_episode
from reinforcement_learning.railway.simulator import apply_actions
from reinforcement_learning.stock.mirror import Mirror
from tests.helpers import (
    EAST,
    LINE,
    LOOP,
    WEST,
    crowded_loop,
    drawn_env,
    generate_env,
    grid_of,
    train,
    varied_env,
)

SIDING = grid_of([(0, 0), (0, 15)], [(0, 3), (0, 4), (1, 4), (1, 8), (0, 8), (0, 9)], shape=(2, 16))


def drive(env, choose, **options):
    """Yields each decision as (handle, cell, observation, mask), through flatland-rl's own interface."""
    builder = env.obs_builder = make_builder(BuilderSettings(**options))
    builder.reset(env)
    observations = builder.get_many(env.get_agent_handles())
    while not env.dones["__all__"]:
        choices = {}
        for handle in builder.deciding:
            place = env.agents[handle].current_configuration
            yield handle, place and place[0], observations[handle], builder.masks[handle]
            choices[handle] = choose(observations[handle], builder.masks[handle])
        observations = env.step(builder.env_actions(choices))[0]


def first_legal(_, mask):
    return int(mask.argmax())


def first_legal_actions(builder):
    return builder.env_actions({handle: builder.masks[handle].argmax() for handle in builder.deciding})


@pytest.mark.parametrize("builder_class", [RouteObservation, partial(RouteObservation, 2), TreeObservation])
@pytest.mark.parametrize("seed", range(8))
def test_both_engines_give_the_same_values(builder_class, seed):
    env, random = varied_env(seed), np.random.default_rng(seed)
    on_stock, on_twin, episodes = builder_class(), builder_class(), CompiledList()
    twin = copy_episode(Mirror(env).episode)
    episodes.put(0, twin)
    on_twin.open(episodes, [range(1)], len(env.agents))
    on_twin.start(0, seed=0)
    on_stock.reset(env)
    asked = 0
    while not env.dones["__all__"]:
        values, found = on_stock.get_many(env.get_agent_handles()), on_twin.observe(range(1))
        deciding = on_stock.deciding
        expected = deciding, np.array(list(values.values()))[deciding], on_stock.masks[deciding]
        for ours, theirs in zip(found[:3], expected, strict=True):
            np.testing.assert_array_equal(ours, theirs)
        assert (np.abs(found.observation) <= 1).all()
        choices = sample(found.mask * [4, *[1] * (on_twin.action_count - 1)], random)
        asked += len(choices)
        on_twin.choose(found.slot, choices, found.mask)
        on_twin.command(range(1))
        env.step(on_stock.env_actions(dict(zip(deciding, choices, strict=True))))
        for record, agent in zip(twin.trains, env.agents, strict=True):
            if agent.state_machine.st_signals.in_malfunction:
                record.malfunction = agent.malfunction_handler.malfunction_down_counter + 1
        apply_actions(twin)
        mark_deadlocks(twin)
    assert asked > 0


@pytest.mark.parametrize("builder_class", [RouteObservation, partial(RouteObservation, 2), TreeObservation])
def test_values_are_finite_and_of_one_shape_off_the_map_and_after_arrival(builder_class):
    builder = builder_class()
    env = drawn_env(
        LINE,
        [train((0, 1), EAST, (0, 3)), train((0, 5), EAST, (0, 9), departs=9)],
        obs_builder_object=builder,
    )
    while not env.dones["__all__"]:
        for vector in env.step({0: 2, 1: 2})[0].values():
            assert vector.shape == (builder.size,)
            assert np.isfinite(vector).all()


def parked(cell):
    """A train ahead that takes longer over one cell than these episodes last."""
    return train(cell, EAST, (0, 14), speed=0.01)


def test_a_train_with_a_clear_way_is_asked_only_at_departure():
    env = drawn_env(SIDING, [train((0, 1), EAST, (0, 14), speed=0.5)])
    assert [cell for _, cell, _, _ in drive(env, first_legal)] == [None]
    assert env.agents[0].arrival_time == 2 + 2 * 13


def test_a_train_that_meets_another_is_asked_only_around_switches():
    env = drawn_env(SIDING, [train((0, 1), EAST, (0, 14)), train((0, 14), WEST, (0, 1), speed=0.1)])
    decisions = [
        (cell, bool(mask[OTHER]))
        for handle, cell, _, mask in drive(env, first_legal, order_mask=False)
        if handle == 0
    ]
    assert decisions[:3] == [(None, False), ((0, 3), False), ((0, 4), True)]
    assert {cell for cell, _ in decisions[3:]} <= {(0, 7), (1, 8)}
    assert env.agents[0].state == DONE


def test_a_hold_lasts_eight_steps_off_the_map_and_three_on_it():
    env = drawn_env(SIDING, [train((0, 4), EAST, (0, 14)), parked((0, 10))], step_limit=20)
    answers = iter([HOLD, BEST, BEST, HOLD, HOLD, HOLD, HOLD])
    asked = [env._elapsed_steps for handle, *_ in drive(env, lambda *_: next(answers)) if handle == 0]
    assert asked == [1, 9, 10, 13, 16, 19]


@pytest.mark.parametrize("seed", range(4))
def test_costs_to_go_equal_those_of_a_plain_search(seed):
    env, builder, checked = generate_env(seed=seed), RouteObservation(), 0
    builder.reset(env)
    for _ in range(120):
        builder.get_many()
        episode, memory = builder.control.episodes.items[0], builder.control.memories.items[0]
        for goal in np.flatnonzero(memory.routed == episode.clock[0].step):
            found, costs = memory.costs_to_go[goal], np.minimum(memory.section_costs, BUCKETS - 1)
            at_goal = episode.distances[goal, episode.sections["first"]] < episode.sections["length"]
            expected = np.append(np.where(at_goal, found, np.inf), np.inf)  # The last stands for NOWHERE.
            for _ in episode.sections:
                onward = costs + expected[episode.sections["exits"]].min(axis=1)
                expected[:-1] = np.where(at_goal, found, onward)
            np.testing.assert_array_equal(found, np.minimum(expected[:-1], UNREACHABLE))
            checked += 1
        assert (memory.buckets == NOWHERE).all()
        if env.step(first_legal_actions(builder))[2]["__all__"]:
            break
    assert checked > 3


def test_the_length_of_a_hold_is_an_option():
    env = drawn_env(SIDING, [train((0, 4), EAST, (0, 14)), parked((0, 10))], step_limit=11)
    answers = iter([HOLD, BEST, BEST, HOLD, HOLD, HOLD])
    decisions = drive(env, lambda *_: next(answers), hold_steps=3, hold_steps_off_map=2)
    assert [env._elapsed_steps for handle, *_ in decisions if handle == 0] == [1, 3, 4, 7, 10]


def test_a_train_with_a_clear_way_can_be_asked_at_every_signal():
    env = drawn_env(SIDING, [train((0, 1), EAST, (0, 14))])
    cells = [cell for _, cell, _, _ in drive(env, first_legal, ask_when_clear=True)]
    assert cells == [None, (0, 3), (0, 4), (0, 7)]


@pytest.mark.parametrize(
    ("masks", "arrived"),
    [({}, 2), ({"trap_mask": False}, 2), ({"trap_mask": False, "standoff_mask": False}, 0)],
)
def test_without_both_masks_a_train_departs_into_a_head_on(masks, arrived):
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 9)), train((0, 10), WEST, (0, 2), departs=3)])
    list(drive(env, first_legal, **masks))
    assert sum(agent.state == DONE for agent in env.agents) == arrived


def test_without_congestion_costs_no_branch_is_congested():
    def most_congestion(**options):
        env = generate_env(n_agents=15, seed=1)
        rows = np.array([seen for _, _, seen, _ in drive(env, first_legal, **options)])
        return rows[:, features.TRAIN_SIZE + features.BRANCH.congestion].max()

    assert most_congestion(congestion_costs=False) < 0.1 < 0.5 < most_congestion()


def test_a_certain_head_on_is_masked_and_the_siding_taken():
    env = drawn_env(SIDING, [train((0, 3), EAST, (0, 14)), train((0, 7), WEST, (0, 1), speed=0.25)])
    at_switch = next(
        mask for handle, cell, _, mask in drive(env, first_legal) if (handle, cell) == (0, (0, 4))
    )
    assert at_switch[:HOLD].sum() == 1
    list(drive(env, first_legal))
    assert [agent.state for agent in env.agents] == [DONE, DONE]


def test_two_trains_do_not_enter_one_track_from_both_ends_in_the_same_step():
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 9)), train((0, 10), WEST, (0, 2))])
    list(drive(env, first_legal))
    assert [agent.state for agent in env.agents] == [DONE, DONE]


def test_trains_that_share_a_start_cell_depart_exactly_when_they_are_asked():
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 9), speed=0.25), train((0, 1), EAST, (0, 9))])
    env.agents[0].malfunction_handler.malfunction_down_counter = 3
    asked = [(env._elapsed_steps, handle) for handle, *_ in drive(env, first_legal)]
    assert asked == [(1, 1), (3, 0)]
    assert [agent.arrival_time for agent in env.agents] == [4 + 8 * 4, 2 + 8]


def test_it_routes_by_way_of_a_stop_and_lets_the_policy_decide_there():
    def halt_while_due(observation, mask):
        return (
            HOLD
            if observation[features.TRAIN.stop_unserved] or observation[features.TRAIN.stop_wait]
            else first_legal(0, mask)
        )

    env = drawn_env(
        SIDING, [train((0, 1), EAST, (0, 14), stops=[([((1, 6), EAST)], 10, 17)])], rewards="ecml2026"
    )
    assert (1, 6) in [cell for _, cell, _, _ in drive(env, halt_while_due)]
    assert env.rewards.departures[0][(1, 6), EAST] == [17]
    assert not any(env.rewards_dict[0].values())


def test_it_brakes_by_itself_where_a_collision_is_charged():
    forced = []
    for seed in range(30):
        env = crowded_loop(seed, rewards="ecml2026", breakdowns=(0.03, 1, 9))
        mirror, builder = Mirror(env), RouteObservation()
        builder.reset(env)
        while not env.dones["__all__"]:
            builder.get_many()
            paid = mirror.episode.penalties[:, COLLISION].copy()
            mirror.step(first_legal_actions(builder))
            forced += [
                env.agents[h].current_configuration
                for h in np.flatnonzero(mirror.episode.penalties[:, COLLISION] - paid)
            ]
    # Only on a symmetric switch, where it cannot brake, may another train take its exit first.
    assert set(forced) <= {((1, 4), EAST), ((1, 9), WEST)}
    assert len(forced) <= 3


def test_it_sees_that_taking_the_last_free_track_shuts_the_oncoming_train_in():
    trains = [
        train((1, 3), EAST, (1, 12)),
        train((0, 6), EAST, (1, 12), 0.1),
        train((1, 12), WEST, (1, 1), 0.1),
    ]
    env = drawn_env(LOOP, trains)
    at_switch = next(
        seen
        for handle, cell, seen, _ in drive(env, first_legal, order_mask=False)
        if (handle, cell) == (0, (1, 4))
    )
    assert sorted(
        at_switch[features.TRAIN_SIZE + features.BRANCH.they_are_shut_in :: features.BRANCH_SIZE]
    ) == [
        0,
        pytest.approx(0.8, abs=0.2),
    ]


def test_one_builder_gives_a_second_map_what_a_fresh_one_would():
    used = RouteObservation()
    first = generate_env(seed=1, obs_builder_object=used)
    for _ in range(60):
        first.step(used.env_actions(dict.fromkeys(used.deciding, BEST)))
    histories = []
    for builder in (used, RouteObservation()):
        env = generate_env(seed=2, obs_builder_object=builder)
        steps = [env.step(builder.env_actions(dict.fromkeys(builder.deciding, BEST)))[0] for _ in range(60)]
        histories.append([list(observations.values()) for observations in steps])
    np.testing.assert_array_equal(*histories)


def test_an_action_outside_the_layout_is_an_error():
    builder = RouteObservation()
    drawn_env(LINE, [train((0, 1), EAST, (0, 9))], obs_builder_object=builder)
    with pytest.raises(KitError, match="action 7"):
        builder.env_actions({0: 7})
