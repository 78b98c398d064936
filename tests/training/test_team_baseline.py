from types import SimpleNamespace

import numpy as np
import pytest

from reinforcement_learning import Transitions
from reinforcement_learning.learners.hyperparameters import Exploration
from reinforcement_learning.observations.registry import make_builder
from reinforcement_learning.policies.baselines import RandomPolicy
from reinforcement_learning.railway.episode import STOPPED
from reinforcement_learning.railway.simulator import draw_malfunctions
from reinforcement_learning.scenarios.sources import EpisodeKey, Purpose
from reinforcement_learning.training.collector import Collector
from reinforcement_learning.training.schedules import Conditions, Totals
from reinforcement_learning.training.settings import RunSettings
from reinforcement_learning.training.team_baseline import TeamBaseline
from tests.control.test_dispatch import Disrupted
from tests.helpers import SMALL_RUN, crowded_loop, settings_of


def rows(slots, ended, gamma=1.0):
    unused, discount = np.zeros(len(slots)), gamma * (1.0 - np.array(ended))
    return Transitions(
        np.array(slots, int),
        *[unused] * 3,
        unused + 0.5,
        discount,
        *[unused] * 2,
        np.array(ended, bool),
        unused,
    )


def outcome(env_index, score, arrived):
    return SimpleNamespace(episode=env_index, score=score, arrived=arrived)


def test_a_trajectory_ends_with_its_plays_lead_over_the_others_once_all_have_ended():
    team = TeamBaseline(num_envs=6, max_trains=10, plays=3, weight=10, arrival_weight=0.5)
    first = team.judge(
        rows([0, 0, 11, 30], [0, 1, 1, 1]), [outcome(0, 0.9, 0), outcome(1, 0.3, 0.6), outcome(3, 1, 1)]
    )
    assert len(first.slot) == 0
    second = team.judge(rows([25], [1]), [outcome(2, 0.3, 0)])
    assert second.slot.tolist() == [0, 0, 11, 25]
    assert second.reward.tolist() == pytest.approx([0.5, 0.5 + 4.5, 0.5, 0.5 - 4.5])
    assert team.judge(rows([], []), [outcome(4, 0, 0), outcome(5, 0, 0)]).reward.tolist() == [0.5 + 15]


@pytest.mark.parametrize("gamma", [0, 0.9])
def test_the_return_of_every_decision_holds_the_lead_once(gamma):
    team = TeamBaseline(num_envs=2, max_trains=1, plays=2, weight=10, arrival_weight=0)
    first, last = (
        team.judge(rows([0, 0], [0, 1], gamma), [outcome(0, 0.9, 0), outcome(1, 0.5, 0)]).reward - 0.5
    )
    assert [first + gamma * last, last] == pytest.approx([4, 4])


@pytest.mark.parametrize("control", ["signals", "dispatch"])
def test_plays_share_their_timetable_and_breakdowns_and_differ_in_their_decisions(control):
    config = RunSettings(suite="starter", tests="2", maps=2, concurrent_trains=120, plays=3, control=control)
    collector, totals, delivered = (
        Collector(config, Exploration(gamma=1), config.sources(), RandomPolicy(), make_builder(config), 0),
        Totals(),
        [],
    )
    env = collector.env
    while totals.episodes < 18:
        collector.collect(totals, Conditions(0.0, 1), delivered.append)
        for group in (range(3), range(3, 6)):
            running = [env.episode(env_index).trains for env_index in group if env_index not in env.idle]
            assert (
                len({tuple(own[["start", "latest_arrival", "malfunction"]].tolist()) for own in running}) <= 1
            )
    assert (
        env.episode(0).trains["latest_arrival"].tolist() != env.episode(3).trains["latest_arrival"].tolist()
    )
    assert len({outcome.score for outcome in collector.stats.outcomes}) > 8
    assert 4 <= sum(len(batch.slot) > 0 for batch in delivered) <= 6


def test_a_delay_at_a_stop_moves_no_other_trains_breakdown():
    source = Disrupted(crowded_loop(0))
    one, other = (source.draw_episode(EpisodeKey(Purpose.TRAINING, 0, 5), "default") for _ in range(2))
    other.trains[0].state, other.trains[0].node = STOPPED, other.trains[0].start
    delays = breakdowns = 0
    for _ in range(300):
        for episode in (one, other):
            episode.trains["malfunction"] = 0
            draw_malfunctions(episode)
        assert one.trains["malfunction"][1:].tolist() == other.trains["malfunction"][1:].tolist()
        delays += other.trains[0].malfunction != one.trains[0].malfunction
        breakdowns += one.trains["malfunction"].any()
    assert min(delays, breakdowns) > 10


def test_it_is_the_default_only_for_built_in_learners_under_dispatch(refusal, tmp_path):
    own = ["--policy", "tests.training.user_classes:Holds"]
    flags = (
        [],
        ["--control", "dispatch"],
        ["--control", "dispatch", "--plays", "2"],
        ["--control", "dispatch", *own],
    )
    assert [settings_of(words)[0].plays for words in flags] == [1, 8, 2, 1]
    assert "act_batch" in refusal("train", *SMALL_RUN, *own, "--plays", 2, "--out", tmp_path)
