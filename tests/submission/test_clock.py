"""A platform's time, on a clock that the tests move by hand."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest

from reinforcement_learning.envs.engines import StockEngine
from reinforcement_learning.planning.effort import EFFORTS, Budget, TimeLimits
from reinforcement_learning.planning.lns import work_done
from reinforcement_learning.planning.planner import EpisodePlanner
from reinforcement_learning.policies.lookahead import Lookahead
from reinforcement_learning.scenarios.sources import EpisodeKey, OpenEnv, Purpose
from reinforcement_learning.scenarios.suites import generated_suite, trial_env
from reinforcement_learning.submission import SubmissionPolicy, clock
from reinforcement_learning.submission.clock import PlatformClock, Runner
from reinforcement_learning.submission.platforms import PLATFORM_VARIABLE, Platform
from tests.helpers import player_of

TRAINS = (5, 5, 10, 20, 60, 100)
PLATFORM = Platform("any", "Any", "4.3.0", "default", len(TRAINS), 100 * sum(TRAINS), 1000 / 3600)
PLAIN = Runner(step_cost=1, log_cost=0, restarts=False)


@pytest.fixture
def now(monkeypatch):
    moment = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(clock, "time", SimpleNamespace(perf_counter=lambda: moment.seconds))
    return moment


def stub_env(trains):
    return SimpleNamespace(agents=range(trains), _elapsed_steps=0, _max_episode_steps=100)


@pytest.mark.parametrize(
    ("platform", "runner", "start", "expected"),
    [
        (PLATFORM, PLAIN, 0, (900 - 300) * (0.5 / 6 + 0.5 / 2)),
        (PLATFORM, PLAIN, 10, (900 - 10 - 300) / 3),
        (PLATFORM, Runner(1, 0.5, restarts=True), 10, (1000 - 450 / 4 - 6 * 10 - 450) / 3),
        (PLATFORM._replace(scenario_minutes=3.5), PLAIN, 10, 0.9 * (210 - 10) - 150),
    ],
)
def test_a_share_by_hand(now, platform, runner, start, expected):
    own = PlatformClock(platform, runner, stock_pace=0.015, start_seconds=start)
    with own.thinking(stub_env(100)):
        assert own.seconds_left() == pytest.approx(expected)
        now.seconds += 20
        assert own.seconds_left() == pytest.approx(expected - 20)


@pytest.mark.parametrize("runner", [PLAIN, Runner(step_cost=0.8, log_cost=0.2, restarts=True)])
@pytest.mark.parametrize("runner_seconds", [100, 500, 800, 930])
@pytest.mark.parametrize("guess", [0.8, 1, 1.5])
def test_a_policy_that_takes_all_it_may_finishes_in_time(now, runner, runner_seconds, guess):
    pace, own = runner_seconds / PLATFORM.train_steps, None
    for env in map(stub_env, TRAINS):
        if runner.restarts or not own:
            now.seconds += 10
            own = PlatformClock(PLATFORM, runner, guess * pace, start_seconds=10)
        for env._elapsed_steps in range(100):
            with own.thinking(env):
                now.seconds += own.seconds_left() * (0.7 if env._elapsed_steps == 0 else 0.1)
            now.seconds += runner.step_cost * pace * len(env.agents)
        now.seconds += runner.log_cost * pace * len(env.agents) * 100
    assert 850 < now.seconds < 1000


def test_the_planner_works_less_with_less_time_and_never_less_than_quick():
    def first_plan(effort, seconds):
        episode = generated_suite("flatland3")[4].draw_episode(EpisodeKey(Purpose.SELECTION, 0), "default")
        planner = EpisodePlanner(episode, Budget(effort=effort), TimeLimits(lambda: seconds))
        planner.actions()
        return work_done(planner.plan)

    assert first_plan("quick", np.inf) <= first_plan("contest", 0) < 2 * 100 * EFFORTS["quick"].work_per_train
    assert first_plan("normal", 1e6) == first_plan("normal", np.inf) > 5 * first_plan("normal", 0)


def test_look_ahead_searches_only_while_there_is_time(monkeypatch):
    searches, player = [], player_of("ppo", lookahead=2)
    monkeypatch.setattr(Lookahead, "_search", lambda *_: searches.append(1))
    for seconds in (0, 1e6):
        player.limits = TimeLimits(lambda seconds=seconds: seconds)
        player.play([OpenEnv(trial_env()).case()], "default", StockEngine)
        assert bool(searches) == bool(seconds)


@pytest.mark.parametrize(("under_redis", "for_steps"), [(False, (np.inf, np.inf)), (True, (540, 8))])
def test_the_planner_gets_the_users_total_and_limits_for_a_step_only_under_redis(
    monkeypatch, under_redis, for_steps
):
    monkeypatch.setenv(PLATFORM_VARIABLE, "flatland3")
    monkeypatch.setenv("FLATLAND_KIT_TOTAL_HOURS", "0.001")
    monkeypatch.setattr(gc, "set_threshold", lambda _: None)  # It would last for the other tests.
    policy, env = SubmissionPolicy(under_redis), trial_env()
    policy.act_many(env.get_agent_handles(), [env])
    seconds_left, *limits = policy._player.policy.limits
    assert (seconds_left(), *limits) == (0, *for_steps)
