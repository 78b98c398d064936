"""A platform's time, on a clock that the tests move by hand."""

from types import SimpleNamespace

import numpy as np
import pytest

from reinforcement_learning.envs.engines import StockEngine
from reinforcement_learning.planning.effort import EFFORTS, Budget
from reinforcement_learning.planning.lns import work_done
from reinforcement_learning.planning.planner import EpisodePlanner
from reinforcement_learning.policies.lookahead import Lookahead
from reinforcement_learning.scenarios.sources import EpisodeKey, OpenEnv, Purpose
from reinforcement_learning.scenarios.suites import generated_suite, trial_env
from reinforcement_learning.submission import SubmissionPolicy, clock
from reinforcement_learning.submission.clock import PlatformClock
from reinforcement_learning.submission.platforms import PLATFORM_VARIABLE, PLATFORMS, Platform
from tests.helpers import player_of

TRAINS = (5, 5, 10, 20, 60, 100)
PLATFORM = Platform("any", "4.3.0", "default", len(TRAINS), 100 * sum(TRAINS), 1000, 1000, runner_cost=1)


@pytest.fixture
def now(monkeypatch):
    moment = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(clock, "time", SimpleNamespace(perf_counter=lambda: moment.seconds))
    return moment


def stub_env(trains):
    return SimpleNamespace(agents=range(trains), _elapsed_steps=0, _max_episode_steps=100)


def test_a_share_by_hand(now):
    own = PlatformClock(PLATFORM, stock_pace=0.015)
    with own.thinking(stub_env(100)):
        assert own.seconds_left() == pytest.approx((900 - 300) * (0.5 / 6 + 0.5 / 2))
        now.seconds += 150
        assert own.seconds_left() == pytest.approx(50)
    own = PlatformClock(PLATFORM._replace(episode_seconds=200), stock_pace=0.015)
    with own.thinking(stub_env(100)):
        assert own.seconds_left() == pytest.approx(180 - 150)


@pytest.mark.parametrize("in_one_process", [True, False])
@pytest.mark.parametrize("runner_seconds", [100, 500, 800, 990])
@pytest.mark.parametrize("guess", [0.8, 1, 1.5])
def test_a_policy_that_takes_all_it_may_finishes_in_time(now, in_one_process, runner_seconds, guess):
    pace = runner_seconds / PLATFORM.train_steps
    own = PlatformClock(PLATFORM, guess * pace)
    for env in map(stub_env, TRAINS):
        own = own if in_one_process else PlatformClock(PLATFORM, guess * pace)
        for env._elapsed_steps in range(100):
            with own.thinking(env):
                now.seconds += own.seconds_left() * (0.7 if env._elapsed_steps == 0 else 0.1)
            now.seconds += pace * len(env.agents)
    assert 850 < now.seconds < PLATFORM.seconds


def test_the_planner_works_less_with_less_time_and_never_less_than_quick():
    def first_plan(effort, seconds):
        episode = generated_suite("flatland3")[4].draw_episode(EpisodeKey(Purpose.SELECTION, 0), "default")
        planner = EpisodePlanner(episode, Budget(effort=effort), lambda: seconds)
        planner.actions()
        return work_done(planner.plan)

    assert first_plan("quick", np.inf) <= first_plan("contest", 0) < 2 * 100 * EFFORTS["quick"].work_per_train
    assert first_plan("normal", 1e6) == first_plan("normal", np.inf) > 5 * first_plan("normal", 0)


def test_look_ahead_searches_only_while_there_is_time(monkeypatch):
    searches, player = [], player_of("ppo", lookahead=2)
    monkeypatch.setattr(Lookahead, "_search", lambda *_: searches.append(1))
    for seconds in (0, 1e6):
        player.seconds_left = lambda seconds=seconds: seconds
        player.play([OpenEnv(trial_env()).case()], "default", StockEngine)
        assert bool(searches) == bool(seconds)


def test_a_submission_hands_its_platforms_clock_to_the_planner(monkeypatch):
    monkeypatch.setenv(PLATFORM_VARIABLE, "flatland3")
    monkeypatch.setitem(PLATFORMS, "flatland3", PLATFORM._replace(seconds=0))
    policy, env = SubmissionPolicy(), trial_env()
    policy.act_many(env.get_agent_handles(), [env])
    assert policy._player.policy.seconds_left() == policy._player.seconds_left() == 0
