import re

import numpy as np
import pytest
import torch
from flatland.envs.rail_env_action import RailEnvActions

from reinforcement_learning import KitError, Policy, RouteObservation, Transitions, TreeObservation
from reinforcement_learning.common.batches import concatenate
from reinforcement_learning.envs.training_env import map_for_env
from reinforcement_learning.learners.buffers.rollout import successors
from reinforcement_learning.learners.hyperparameters import Exploration, Hyperparameters
from reinforcement_learning.policies.baselines import RandomPolicy
from reinforcement_learning.scenarios.sources import Source
from reinforcement_learning.stock.mirror import Mirror
from reinforcement_learning.training import schedules
from reinforcement_learning.training.collector import Collector
from reinforcement_learning.training.schedules import Conditions, Totals
from reinforcement_learning.training.settings import RunSettings
from reinforcement_learning.training.workers.parallel_collector import mark_cuts
from tests.helpers import EAST, LINE, WEST, drawn_env, train
from tests.training.user_classes import Records

UNSHAPED = {"arrival_bonus": 0, "deadlock_penalty": 0, "track_toll": 0, "standing_cost": 0, "blame": 0}


class Drawn(Source):
    name = "drawn"

    def __init__(self, *trains):
        self.trains, self.train_count = trains, len(trains)

    def open_env(self, key, rewards):
        return drawn_env(LINE, self.trains, step_limit=50, rewards=rewards)

    def draw_episode(self, key, rewards):
        return Mirror(self.open_env(key, rewards)).episode


def one_episode(policy, source, builder=None, gamma=1.0, **shaping):
    settings, totals = RunSettings(**UNSHAPED | shaping), Totals()
    builder = builder or RouteObservation()
    collector = Collector(settings, Exploration(gamma=gamma), [source], policy, builder, 0, num_envs=1)
    while not totals.episodes:
        collector.collect(totals, Conditions(0.0, 1), policy.step_batch)
    return collector


def test_each_train_has_one_final_transition_and_its_rewards_add_up_to_what_it_was_paid():
    policy = Records(lambda: 2)
    source = Drawn(train((0, 6), EAST, (0, 9), due=2), train((0, 1), EAST, (0, 9), speed=0.1, due=40))
    paid = one_episode(policy, source, TreeObservation(1)).env.episode(0).penalties.sum(axis=1)
    assert (paid < 0).all()
    for handle in range(2):
        own = [transition for transition in policy.transitions if transition[0] == handle]
        assert [done for *_, done in own] == [False] * (len(own) - 1) + [True]
        assert 50 * sum(transition[3] for transition in own) == pytest.approx(paid[handle])


def test_a_reward_belongs_to_the_action_before_it_and_is_discounted_by_step():
    answers = iter([2, 0])
    policy = Records(lambda: next(answers))
    one_episode(policy, Drawn(train((0, 1), EAST, (0, 4))), gamma=0.5, arrival_bonus=8)
    # It appears in the first step after its decision, and arrives in the fourth.
    assert [(action, reward) for _, _, action, reward, _, _ in policy.transitions] == [
        (2, 0),
        (0, 8 * 0.5**3),
    ]


def test_deadlock_penalty_and_toll():
    policy = Records(lambda: 2)
    source = Drawn(train((0, 1), EAST, (0, 9)), train((0, 4), WEST, (0, 0)))
    one_episode(policy, source, TreeObservation(1), deadlock_penalty=3, track_toll=50 * 17 / 2)
    assert sum(reward for handle, _, _, reward, _, _ in policy.transitions if handle == 0) == pytest.approx(
        -3 - 49
    )


def test_hooks_come_in_the_usual_order():
    policy = Records()
    one_episode(policy, Drawn(train((0, 1), EAST, (0, 4))))
    assert re.fullmatch(
        r"reset start_episode (start_step (act )*end_step (step )*)+end_episode", " ".join(policy.calls)
    )


def test_a_masked_action_holds_the_train_and_is_counted():
    stats = one_episode(Records(lambda: 1), Drawn(train((0, 1), EAST, (0, 4)))).stats
    assert stats.outcomes[0].arrived == 0
    assert stats.masked_actions == stats.actions.sum() > 0


@pytest.mark.parametrize("action", [np.int64(2), np.array(2), torch.tensor(2), RailEnvActions.MOVE_FORWARD])
def test_any_kind_of_whole_number_moves_the_train(action):
    collector = one_episode(Records(lambda: action), Drawn(train((0, 1), EAST, (0, 4))), TreeObservation(1))
    assert collector.stats.outcomes[0].arrived == 1


@pytest.mark.parametrize("action", [7, -1, 1.5, None, "left"])
def test_anything_else_is_a_clear_error(action):
    with pytest.raises(KitError, match=re.escape(str(action))):
        one_episode(Records(lambda: action), Drawn(train((0, 1), EAST, (0, 4))), TreeObservation(1))


def test_concurrent_episodes_keep_each_slots_trajectory_whole():
    config, batches, totals = RunSettings(suite="quick", maps=3, concurrent_trains=60), [], Totals()
    collector = Collector(
        config, Exploration(gamma=0.9), config.sources(), RandomPolicy(), RouteObservation(), 0
    )
    while totals.episodes < 20:
        collector.collect(totals, Conditions(0.0, 3), batches.append)
    rows = concatenate(batches)
    latest = {slot: row for row, slot in enumerate(rows.slot)}
    loose_ends = np.flatnonzero((successors(rows) < 0) & ~rows.ended)
    assert set(loose_ends) <= set(latest.values())
    linked = np.flatnonzero(successors(rows) >= 0)
    np.testing.assert_array_equal(rows.next_observation[linked], rows.observation[successors(rows)[linked]])
    assert rows.continues.sum() == len(linked) > 0
    assert ((rows.discount == 0) == rows.ended).all()
    assert rows.mask[np.arange(len(rows.slot)), rows.action].all()


def test_the_trajectories_of_a_workers_dropped_result_are_cut():
    def rows(*slots):
        return Transitions(np.array(slots), *[None] * 9, continues=np.ones(len(slots), bool))

    cut_slots, first, second = {3, 5}, rows(4, 3, 3), rows(3, 5)
    for transitions in (first, second):
        mark_cuts(transitions, cut_slots)
    assert (first.continues.tolist(), second.continues.tolist()) == ([True, False, True], [True, False])


def test_epsilon_schedules():
    settings = {"eps_start": 1.0, "eps_end": 0.01, "eps_fraction": 0.5}
    assert schedules.epsilon(Hyperparameters(**settings), 0.25, 0) == pytest.approx(0.1)
    assert schedules.epsilon(Hyperparameters(**settings, eps_schedule="linear"), 0.25, 0) == pytest.approx(
        0.505
    )
    assert schedules.epsilon(Hyperparameters(**settings), 0.9, 0) == 0.01
    assert schedules.epsilon(Hyperparameters(**settings, eps_decay=0.5), 0.9, 3) == 0.125


def test_the_curriculum_adds_tests_one_by_one():
    assert [schedules.sources_in_play(RunSettings(curriculum=0.5), f, 3) for f in (0, 0.2, 0.3, 0.5)] == [
        1,
        1,
        2,
        3,
    ]
    config, totals = RunSettings(suite="quick", maps=3, concurrent_trains=60), Totals()
    collector = Collector(
        config, Exploration(gamma=1), config.sources(), RandomPolicy(), RouteObservation(), 0
    )
    while totals.episodes < 10:
        collector.collect(totals, Conditions(0.0, 1), lambda _: None)
    assert {outcome.trains for outcome in collector.stats.outcomes} == {4}


@pytest.mark.parametrize("lanes", [1, 4, 7, 20])
def test_every_map_of_the_pool_is_drawn_equally_often_with_any_number_of_lanes(lanes):
    drawn = [
        map_for_env(env_index, lanes, offset, maps=7) for env_index in range(lanes) for offset in range(7)
    ]
    assert np.bincount(drawn).tolist() == [lanes] * 7


def test_a_train_pays_for_each_step_at_home_while_it_could_still_arrive():
    class Stays(Policy):
        def act(self, handle, state, eps=0.0):
            return 2

    # It needs 16 steps, so after step 34 of 50 it cannot arrive.
    source = Drawn(train((0, 1), EAST, (0, 9), speed=0.5, due=30))
    collector = one_episode(Stays(), source, penalty_weight=0, home_cost=2)
    assert collector.stats.shaped_rewards == [pytest.approx(-2 * 34 / 50)]
