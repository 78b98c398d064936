import numpy as np
import pytest

from reinforcement_learning import KitError, evaluate, train
from reinforcement_learning.policies import lookahead
from reinforcement_learning.scenarios.sources import EpisodeKey, GeneratedSource, Purpose
from reinforcement_learning.scenarios.suites import generated_suite
from reinforcement_learning.submission import SubmissionPolicy
from tests.helpers import RELEASED_PPO, SMALL_FLAGS, generate_env, play, player_of

FEW = {"tests": "2", "levels": 2, "processes": 1}


@pytest.fixture(autouse=True)
def few_searches(monkeypatch):
    monkeypatch.setattr(lookahead, "MOST_SEARCHES", 12)


def scores(player, source, count):
    cases = [(source, EpisodeKey(Purpose.EVALUATION, 0, draw)) for draw in range(count)]
    return [player.play([case], "default")[0].score for case in cases]


def test_it_raises_the_score():
    source = generated_suite("flatland3")[3]
    plain, ahead = (np.mean(scores(player_of(str(RELEASED_PPO), lookahead=k), source, 5)) for k in (None, 6))
    assert ahead > plain + 0.015


@pytest.mark.parametrize(
    "options", [{"recurrent_size": 8}, {"control": "dispatch"}], ids=["recurrent", "dispatch"]
)
def test_without_breakdowns_the_episode_goes_as_its_best_future_did(tmp_path, monkeypatch, options):
    run = train(**SMALL_FLAGS, **options, decisions=4000, rollout_size=512, evaluations=0, out=tmp_path)
    prospects, prospect = [], lookahead._prospect
    monkeypatch.setattr(
        lookahead, "_prospect", lambda episode: prospects.append(prospect(episode)) or prospects[-1]
    )
    source = GeneratedSource("calm", 3, 50, generated_suite("flatland3")[3].recipe, malfunction_interval=0)
    (outcome,) = player_of(str(run), lookahead=3).play(
        [(source, EpisodeKey(Purpose.EVALUATION, 0))], "default"
    )
    searches = np.reshape(prospects, (-1, 3))
    assert searches[1:, 0].tolist() == searches[:-1].max(axis=1).tolist()
    assert searches[-1].max() == pytest.approx(50 * (0.06 * outcome.arrived - outcome.penalties.sum()))
    assert len(set(searches[0])) > 1


def test_it_repeats_on_both_engines_and_with_a_short_horizon(monkeypatch):
    monkeypatch.setattr(lookahead, "MOST_TRAIN_STEPS", 4000)
    twin, stock = (
        [row["score"] for row in evaluate("ppo", lookahead=3, engine=engine, **FEW)]
        for engine in ("compiled", "stock")
    )
    assert twin == stock


def test_a_submission_looks_ahead_as_evaluate_does(monkeypatch):
    def new_env():
        return generate_env(seed=3, n_agents=40)

    monkeypatch.setenv("FLATLAND_KIT_POLICY", "ppo")
    monkeypatch.setenv("FLATLAND_KIT_LOOKAHEAD", "3")
    policy, env, expected, plain = SubmissionPolicy(), new_env(), new_env(), new_env()
    while not env.dones["__all__"]:
        env.step(policy.act_many(env.get_agent_handles(), [env]))
    play(player_of("ppo", lookahead=3), expected)
    play(player_of("ppo"), plain)
    arrivals = [[agent.arrival_time for agent in own.agents] for own in (env, expected, plain)]
    assert arrivals[0] == arrivals[1] != arrivals[2]


def test_what_cannot_look_ahead_is_told_so():
    with pytest.raises(KitError, match="cannot use --lookahead"):
        player_of("dddqn", lookahead=4)
    with pytest.raises(KitError, match="at least 2"):
        player_of("ppo", lookahead=1)
    with pytest.raises(KitError, match="at most 256"):
        player_of("ppo", lookahead=257)
