"""A score is shown only where there is one, beside the share of stops served, and a saved policy keeps it."""

import importlib.util
import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from flatland.envs.rewards import DefaultRewards, Rewards

from reinforcement_learning import (
    DDDQNPolicy,
    KitError,
    PPOAgent,
    VectorEnv,
    evaluate,
    gym_env,
    load_policy,
    parallel_env,
    train,
)
from reinforcement_learning.formats.checkpoint import Checkpoint
from tests import helpers
from tests.helpers import EAST, LINE, SMALL_FLAGS, drawn_env, metrics_of, same_weights, save_env

ONE = {"suite": "quick", "tests": "2", "levels": 2, "processes": 1}
BRIEF = SMALL_FLAGS | {"decisions": 1500, "evaluations": 0}


def scores(policy, **episodes):
    return [row["score"] for row in evaluate(policy, **episodes or ONE)]


@pytest.mark.parametrize(
    "flags",
    [{"observation": "tree"}, {"policy": "dddqn", "max_depth": 1}, {"hold_steps": 9, "order_mask": False}],
)
def test_a_policy_that_is_loaded_and_saved_keeps_its_layout(tmp_path, flags):
    best = train(**BRIEF, **flags, out=tmp_path / "run") / "best.pt"
    loaded = load_policy(best)
    loaded.save(tmp_path / "again.pt")
    bare = DDDQNPolicy if "policy" in flags else PPOAgent
    own = bare(loaded.state_size, loaded.action_size)
    own.load(best)
    own.save(tmp_path / "own.pt")
    layouts = [
        Checkpoint.read(path).layout.stored() for path in (best, tmp_path / "again.pt", tmp_path / "own.pt")
    ]
    assert layouts[0] == layouts[1] == layouts[2]
    assert scores(best) == scores(tmp_path / "again.pt") == scores(own)


def test_a_saved_copy_of_an_ecml_checkpoint_keeps_its_masks_and_its_rewards(tmp_path):
    load_policy("ppo-ecml").save(tmp_path / "copy.pt")
    file = save_env(helpers.crowded_loop(1), tmp_path / "loop.pkl")
    original, copy = (evaluate(policy, envs=file)[0] for policy in ("ppo-ecml", tmp_path / "copy.pt"))
    assert (copy["score"], copy["rewards"]) == (original["score"], "ecml2026")


def test_a_learner_in_a_loop_on_a_vector_env_saves_that_layout(tmp_path):
    env = VectorEnv(suite="quick", maps=2, episodes=2, observation="tree")
    learner = DDDQNPolicy(env.size, env.action_count)
    learner.act_batch(env.reset())
    learner.save(tmp_path / "own.pt")
    assert Checkpoint.read(tmp_path / "own.pt").layout == env.builder.layout()


def test_calls_in_threads_give_what_each_gives_alone(tmp_path):
    def trained(seed, name):
        return train(**BRIEF, seed=seed, out=tmp_path / f"{name}-{seed}")

    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(trained, seed, "together") for seed in range(2)]
        played = [pool.submit(scores, policy) for policy in ("ppo", "ppo", "random")]
    assert all(same_weights(run.result(), trained(seed, "alone")) for seed, run in enumerate(runs))
    assert [own.result() for own in played] == [scores(policy) for policy in ("ppo", "ppo", "random")]


@pytest.fixture
def without_deadlines(tmp_path):
    env = drawn_env(LINE, [helpers.train((0, 1), EAST, (0, 9))], step_limit=40)
    env.agents[0].latest_arrival = None
    return save_env(env, tmp_path / "open.pkl")


def test_no_environment_gives_a_score_without_deadlines(without_deadlines):
    helpers.require(importlib.util.find_spec("pettingzoo"), "needs the extra: pettingzoo")
    gym, is_over = gym_env(envs=without_deadlines), False
    gym.reset()
    while not is_over:
        _, _, is_over, _, info = gym.step(2)
    assert (info["score"], info["arrived"]) == (None, 0)
    parallel = parallel_env(envs=without_deadlines)
    parallel.reset()
    while parallel.agents:
        infos = parallel.step({"train_0": 2})[-1]
    assert math.isnan(infos["train_0"]["score"])
    vector, outcomes = VectorEnv(envs=without_deadlines, episodes=1), []
    decisions = vector.reset()
    while not outcomes:
        decisions, _, outcomes = vector.step(decisions.slot * 0 + 2)
    assert outcomes[0].score is None


class Bonus(Rewards):
    """It has no normalisation."""

    def step_reward(self, agent, agent_transition_data, distance_map, elapsed_steps):
        return 0.5

    def end_of_episode_reward(self, agent, distance_map, elapsed_steps):
        return 0.0

    def cumulate(self, *rewards):
        return sum(rewards)

    def empty(self):
        return 0.0


class Halved(DefaultRewards):
    def normalize(self, *rewards, **sizes):
        return super().normalize(*rewards, **sizes) / 2


@pytest.mark.parametrize(
    "rewards",
    [
        "flatland.envs.rewards:PunctualityRewards",
        "flatland.envs.rewards.BasicMultiObjectiveRewards",
        f"{__name__}:Bonus",
    ],
)
def test_rewards_without_a_normalisation_give_arrivals_and_punctuality(kit, tmp_path, rewards):
    (usual,) = evaluate("shortest-path", **ONE | {"levels": 1})
    words = ("--suite", "quick", "--tests", 2, "--levels", 1, "--json", tmp_path / "out.json")
    printed = kit(
        "evaluate", "shortest-path", *words, "--rewards", rewards, "--report", tmp_path / "out.html"
    )
    (own,) = json.loads((tmp_path / "out.json").read_text())["policies"]
    assert (own["score"], own["arrived"], own["punctuality"]) == (
        None,
        usual["arrived"],
        usual["punctuality"],
    )
    assert "On time" in printed and "no deadlines" not in printed


def test_a_class_with_a_normalisation_of_its_own_gives_that_score():
    assert scores("shortest-path", **ONE, rewards=Halved) == pytest.approx(
        [own / 2 for own in scores("shortest-path")]
    )


def test_training_refuses_pairs_and_logs_no_score_for_a_class_without_one(tmp_path):
    flags = BRIEF | {"tests": "0", "decisions": 150, "concurrent_trains": 4, "evaluations": 1}
    with pytest.raises(KitError, match="learning needs one number"):
        train(**flags, rewards="flatland.envs.rewards:PunctualityRewards", out=tmp_path / "pairs")
    run = train(**flags, rewards=Bonus, out=tmp_path / "run")
    assert metrics_of(run, "evaluation")[0]["evaluation/scores_mean"] is None


def test_the_share_of_stops_served_is_shown_wherever_there_are_stops(kit, tmp_path):
    # The second stop faces the other way.
    stops = [([((0, 4), EAST)], 20, 0), ([((0, 11), helpers.WEST)], 30, 0)]
    env = drawn_env(LINE, [helpers.train((0, 1), EAST, (0, 9), stops=stops)])
    file, page = save_env(env, tmp_path / "stops.pkl"), tmp_path / "page.html"
    assert evaluate("shortest-path", envs=file)[0]["stops_served"] == 0.5
    assert "50.0%" in kit("evaluate", "shortest-path", "--envs", file, "--report", page)
    assert "Stops served" in page.read_text()
    assert "stops served 50%" in kit("replay", "shortest-path", "--envs", file, "--out", page)
    assert "stops served <b>50%" in page.read_text()
    run = train(
        envs=file, decisions=300, evaluations=0, final_levels=0, concurrent_trains=4, out=tmp_path / "run"
    )
    assert 0 <= metrics_of(run)[-1]["training/stops_served"] <= 0.5
    assert "served" in kit("compare", run, "shortest-path")
    assert "served" not in kit("evaluate", "shortest-path", "--suite", "quick", "--levels", 1)
