from types import SimpleNamespace

import numpy as np
import pytest

from reinforcement_learning.planning import anytime_lns
from reinforcement_learning.planning import planner as dispatching
from reinforcement_learning.planning.effort import EFFORTS, Allowance, Budget, Effort, TimeLimits
from reinforcement_learning.planning.lns import work_done
from reinforcement_learning.planning.plan import empty_plan, plan_state
from reinforcement_learning.planning.planner import EpisodePlanner
from reinforcement_learning.planning.reservations import release_journey, reserve_journey
from reinforcement_learning.railway.episode import COLLISION
from reinforcement_learning.railway.simulator import step
from reinforcement_learning.scenarios.sources import EpisodeKey, Purpose
from reinforcement_learning.scenarios.suites import generated_suite
from tests.helpers import varied_env
from tests.planning.test_planner import drive_and_check


@pytest.fixture
def small_contest(monkeypatch):
    monkeypatch.setitem(EFFORTS, "contest", EFFORTS["contest"]._replace(most_work=1.5e6))
    return Budget(effort="contest")


def played(budget, test=3):
    source = generated_suite("flatland3-disrupted")[test]
    episode = source.draw_episode(EpisodeKey(Purpose.SELECTION, 0), "default")
    planner = EpisodePlanner(episode, budget)
    while not episode.clock[0].over:
        episode.trains["action"] = planner.actions()
        step(episode)
    return -episode.penalties.sum(), work_done(planner.plan)


def test_shares_by_hand():
    allowance = Allowance(Effort(8e6, 100, 1e9, 1, 1), trains=80, step_limit=1000, breakdown_rate=0.001)
    assert allowance.for_first_plan(50) == pytest.approx(100 * 50 * 0.7 / 5)
    assert allowance.for_first_plan(np.inf) == pytest.approx(100 * 100 * 0.7 / 5)
    assert allowance.for_repair(10, used=0, step=99, last_arrival=99) == 100 * 10
    # 40 is lost in 100 steps, so 60 more is expected in 300, and this delay gets a third of what is left.
    assert allowance.for_repair(30, used=7000, step=99, last_arrival=399) == pytest.approx(1000)


def test_results_do_not_depend_on_the_cores_and_work_pays(small_contest, monkeypatch):
    results = []
    for cores in (1, 3):
        monkeypatch.setattr(anytime_lns, "core_count", lambda cores=cores: cores)
        results.append(played(small_contest))
    assert results[0] == results[1]
    assert results[0][0] < 0.8 * played(Budget(plan_rounds=0, repair_rounds=0))[0]
    assert results[0][1] < 2 * 1.5e6


def test_an_easy_episode_gets_little_of_the_budget():
    assert played(Budget(), test=0)[1] < 0.05 * EFFORTS["normal"].most_work


@pytest.mark.parametrize("seed", range(4))
def test_merged_copies_hold_no_conflict(small_contest, seed):
    env = varied_env(seed, gradual_speeds=False, malfunction_interval=150)
    assert not drive_and_check(env, small_contest, check_every=10).penalties[:, COLLISION].any()


def test_a_cut_by_the_clock_is_reported_once(monkeypatch, capsys):
    played(Budget(effort="quick"), test=2)
    assert "time limit" not in capsys.readouterr().err
    monkeypatch.setattr(dispatching, "TimeLimits", lambda: TimeLimits(step=0))
    played(Budget(effort="quick"), test=2)
    assert capsys.readouterr().err.count("time limit") == 1


def test_compiling_takes_no_time_from_the_first_repair(monkeypatch, capsys):
    calls, retime = [], dispatching.retime
    monkeypatch.setattr(dispatching, "retime", lambda *arguments: calls.append(retime(*arguments)))
    clock = SimpleNamespace(perf_counter=lambda: 60 if calls else 0)  # The first call takes a minute.
    monkeypatch.setattr(dispatching, "time", clock)
    monkeypatch.setattr(anytime_lns, "time", clock)
    played(Budget(effort="quick"), test=2)
    assert len(calls) > 1
    assert "time limit" not in capsys.readouterr().err


def test_bookings_stay_whole_when_their_array_runs_out_of_room():
    episode = generated_suite("flatland3")[4].draw_episode(EpisodeKey(Purpose.SELECTION, 0), "default")
    planner = EpisodePlanner(episode, Budget(plan_rounds=0))
    planner.actions()
    roomy, tight = planner.plan, empty_plan(episode)
    tight.journeys[:], tight.visits[:] = roomy.journeys, roomy.visits
    half = tight.booking_ends[-1]
    tight.booking_starts[-1] = half - 20
    for handle in range(80):
        reserve_journey(episode, tight, handle)
    release_journey(episode, tight, 3)
    reserve_journey(episode, tight, 3)
    assert tight.booking_ends[-1] != half, "it has moved to the other half"
    assert np.array_equal(plan_state(tight)["bookings"], plan_state(roomy)["bookings"])
