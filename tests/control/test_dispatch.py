import os
from dataclasses import replace

import numpy as np
import pytest

from reinforcement_learning import KitError, VectorEnv, evaluate, load_policy
from reinforcement_learning import train as train_policy
from reinforcement_learning.control.dispatch.memory import ANSWER_NAMES, CLAIM
from reinforcement_learning.envs.engines import CompiledEngine
from reinforcement_learning.policies.player import Player
from reinforcement_learning.railway.episode import COLLISION, DONE, STOP_MISSED, copy_episode
from reinforcement_learning.railway.fates import DEADLOCKED, JAMMED
from reinforcement_learning.railway.timetable import disruption, disruption_array
from reinforcement_learning.scenarios.sources import EpisodeKey, Purpose, Source
from reinforcement_learning.scenarios.suites import generated_suite
from reinforcement_learning.stock.mirror import Mirror
from tests.helpers import (
    EAST,
    LINE,
    LOOP,
    WEST,
    crowded_loop,
    drawn_env,
    grid_of,
    save_env,
    train,
    twin_score,
    varied_env,
)
from tests.planning.checker import conflicts_in

THOROUGH = bool(os.environ.get("FLATLAND_KIT_THOROUGH"))
PLAYS = 50 if THOROUGH else 5


class Disrupted(Source):
    """One stock episode, with frequent breakdowns and delays at stops that follow from the key."""

    name = "disrupted"

    def __init__(self, env):
        disruptions = disruption_array([disruption(0.2, 1, 4, at_stops=True), disruption(0.02, 1, 15)])
        self.episode, self.train_count = (
            Mirror(env).episode._replace(disruptions=disruptions),
            len(env.agents),
        )

    def open_env(self, key, rewards):
        raise NotImplementedError

    def draw_episode(self, key, rewards):
        episode = copy_episode(self.episode)
        episode.clock["random"] = key.draw
        return episode


def drive(env, answer, check_every=3, claims=None):
    """In the stock environment, through the interface for loops of one's own. Returns the episode.

    `claims` is given each train whose claim was legal.
    """
    builder, mirror = load_policy("first-come").builder, Mirror(env)
    builder.reset(env)
    while not env.dones["__all__"]:
        builder.get_many()
        asked = builder.deciding
        builder.get_many()
        assert builder.deciding == asked, "observing twice changes nothing"
        answers = {handle: answer(handle) for handle in asked}
        if claims is not None:
            claims += [
                handle for handle in asked if answers[handle] == CLAIM and builder.masks[handle, CLAIM]
            ]
        actions = builder.env_actions(answers)
        if env._elapsed_steps % check_every == 0:
            assert conflicts_in(builder.control.plans.items[0], env, mirror.network.places) == []
        mirror.step(actions)
    return mirror.episode


@pytest.mark.parametrize("seed", range(200 if THOROUGH else 24))
def test_random_answers_cause_no_deadlock_jam_or_forced_stop(seed):
    if seed % 4 == 0:
        source = Disrupted(varied_env(seed, gradual_speeds=False))
    elif seed % 4 == 1:
        source = replace(generated_suite("flatland3")[3], malfunction_interval=100)
    else:
        source = Disrupted(crowded_loop(seed, trains=4 + seed % 7, rewards=("default", "ecml2026")[seed % 2]))
    policy = load_policy("random", control="dispatch")
    cases = [(source, EpisodeKey(Purpose.TRAINING, 0, 1000 * seed + play)) for play in range(PLAYS)]
    outcomes = Player(policy, policy.builder).play(
        cases, ("default", "ecml2026")[seed // 4 % 2], CompiledEngine
    )
    assert not np.isin([outcome.fates for outcome in outcomes], [JAMMED, DEADLOCKED]).any()
    assert not any(outcome.penalties[COLLISION] for outcome in outcomes)
    assert any(outcome.arrived for outcome in outcomes)


@pytest.mark.parametrize("seed", range(6))
def test_no_plan_has_a_conflict_in_the_stock_environment(seed):
    random, rewards = np.random.default_rng(seed), ("default", "ecml2026")[seed % 2]
    env = crowded_loop(seed, trains=7, rewards=rewards, breakdowns=(0.04, 1, 12))
    episode = drive(env, lambda _: random.integers(len(ANSWER_NAMES)))
    assert (episode.trains["state"] == DONE).any()
    assert not episode.penalties[:, COLLISION].any()


def test_claims_cause_no_conflict_in_the_stock_environment():
    seeds, episodes_with_claims = range(40 if THOROUGH else 6), 0
    for seed in seeds:
        env = (
            varied_env(seed, gradual_speeds=False, n_agents=25) if seed % 2 else crowded_loop(seed, trains=9)
        )
        drive(env, lambda _: CLAIM, check_every=2, claims=(claims := []))
        episodes_with_claims += bool(claims)
    assert episodes_with_claims >= len(seeds) / 2


def urgent_train_behind_a_slow_one():
    slow = train((0, 1), EAST, (0, 9), 0.25, departs=8, due=200)
    return drawn_env(LINE, [slow, train((0, 10), WEST, (0, 2), departs=9, due=20)], step_limit=300)


def test_a_claim_takes_the_track_from_a_train_that_has_not_departed():
    kept, claimed = (drive(urgent_train_behind_a_slow_one(), lambda _, own=own: own) for own in (0, CLAIM))
    assert (kept.trains["arrival_step"].argmin(), claimed.trains["arrival_step"].argmin()) == (0, 1)
    assert kept.penalties.sum() < -20
    assert not claimed.penalties.any()


def test_a_claim_is_paid_what_it_saves_less_what_the_displaced_lose(tmp_path):
    file = save_env(urgent_train_behind_a_slow_one(), tmp_path / "env.pkl")
    shaping = {"penalty_weight": 0, "arrival_bonus": 0, "track_toll": 0, "claim_weight": 0.5, "gamma": 0}
    env = VectorEnv(envs=file, episodes=1, control="dispatch", **shaping)
    costs, paid = [], []
    decisions, outcomes = env.reset(), []
    while not outcomes:
        claims = decisions.mask[:, CLAIM] & (decisions.handle == 1)
        decisions, transitions, outcomes = env.step(np.where(claims, CLAIM, decisions.mask.argmax(axis=1)))
        journeys = env.builder.control.plans.items[0].journeys
        costs.append(journeys["cost"].sum())
        paid += transitions.reward[transitions.action == CLAIM].tolist()
        assert not transitions.reward[transitions.action != CLAIM].any()
    assert paid == [pytest.approx(0.5 * (costs[0] - costs[6]))]
    assert paid[0] > 10


def test_ppo_learns_to_claim(tmp_path):
    file = save_env(urgent_train_behind_a_slow_one(), tmp_path / "env.pkl")

    def score(**budget):
        small = {"concurrent_trains": 64, "rollout_size": 256, "evaluations": 0, "final_levels": 0}
        run = train_policy(envs=file, control="dispatch", **small, **budget, out=tmp_path / str(budget))
        return twin_score(run, envs=file, count=200)

    # An untrained policy that is greedy would always claim, or never, by chance.
    assert score(decisions=1, greedy=False) < score(decisions=8000) == pytest.approx(1, abs=5e-4)


@pytest.mark.parametrize(("answer", "first"), [("in_turn", 0), ("first", 1)])
def test_the_answer_decides_who_gets_the_track_first(answer, first):
    env = drawn_env(LINE, [train((0, 1), EAST, (0, 9)), train((0, 10), WEST, (0, 2), departs=2)])
    assert (
        drive(env, lambda handle: ANSWER_NAMES.index(answer) * handle).trains["arrival_step"].argmin()
        == first
    )


def test_a_toll_sends_a_train_off_the_track_that_an_oncoming_one_wants():
    def arrivals(answer):
        grid = grid_of([(0, 0), (0, 39)], [(0, 3), (0, 4), (2, 4), (2, 35), (0, 35), (0, 36)], shape=(3, 40))
        trains = [train((0, 1), EAST, (0, 37), due=150), train((0, 38), WEST, (0, 2), departs=1, due=50)]
        env = drawn_env(grid, trains, step_limit=200)
        return drive(env, lambda handle: ANSWER_NAMES.index(answer) * (1 - handle)).trains["arrival_step"]

    assert (arrivals("in_turn_yielding") - arrivals("in_turn")).tolist() == [4, -4]


def test_it_serves_stops():
    stop = ([((0, 6), EAST), ((2, 6), EAST)], 12, 14)
    env = drawn_env(LOOP, [train((1, 1), EAST, (1, 12), stops=[stop])], rewards="ecml2026")
    episode = drive(env, lambda _: 0)
    assert episode.platforms["halted"].any()
    assert not episode.penalties[:, STOP_MISSED].any()


def test_it_takes_over_an_episode_that_somebody_else_began():
    env = drawn_env(LOOP, [train((1, 1), EAST, (1, 12)), train((1, 12), WEST, (1, 1))])
    for _ in range(3):
        env.step({0: 2, 1: 0})
    assert (drive(env, lambda _: 0).trains["state"] == DONE).all()


def test_trains_are_asked_again_after_delays_and_the_demand_is_left_empty():
    env, random = (
        VectorEnv(suite="flatland3-disrupted", tests="3", episodes=2, maps=1, control="dispatch"),
        np.random.default_rng(0),
    )
    decisions, steps = env.reset(), []
    assert len(decisions.slot) > 90
    for _ in range(200):
        assert np.abs(decisions.observation).max(initial=0) <= 1
        decisions = env.step(random.integers(env.action_count, size=len(decisions.slot))).decisions
        steps += decisions.step.tolist()
        assert not env.builder.control.plans.items[0].demand.view(np.int32).any()
    assert len(set(steps)) > 10


def test_both_engines_give_the_same():
    options = {
        "suite": "flatland3-disrupted",
        "tests": "2",
        "levels": 2,
        "control": "dispatch",
        "processes": 1,
    }
    twin, stock = (
        [row["score"] for row in evaluate(["random", "first-come"], **options, engine=engine)]
        for engine in ("compiled", "stock")
    )
    assert twin == stock


def test_the_planner_cannot_teach_it():
    with pytest.raises(KitError, match="no answers under dispatch"):
        VectorEnv(suite="quick", maps=1, control="dispatch", teacher="planner")
