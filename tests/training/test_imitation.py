import math

import numpy as np
import pytest
import torch

from reinforcement_learning import KitError, VectorEnv, load_policy, train
from reinforcement_learning.learners import losses
from reinforcement_learning.learners.bc import BCConfig, BCPolicy
from reinforcement_learning.learners.sampling import sample
from tests.helpers import ROOT, SMALL_FLAGS, metrics_of


def first_outcomes(env, choose):
    """Of each place's first episode, so that all drivers get the same ones."""
    decisions, outcomes = env.reset(), {}
    while len(outcomes) < env.episodes:
        decisions, _, ended = env.step(choose(decisions))
        outcomes = {outcome.episode: outcome for outcome in ended} | outcomes
    return np.mean([[outcome.score, outcome.arrived] for outcome in outcomes.values()], axis=0)


def as_labelled(decisions):
    return np.where(decisions.label < 0, decisions.mask.argmax(axis=1), decisions.label)


@pytest.mark.parametrize("observation", ["route", "tree"])
def test_following_the_labels_beats_shortest_path_under_either_control(observation):
    episodes = {"tests": "3", "episodes": 16, "maps": 2}
    taught = first_outcomes(VectorEnv(**episodes, observation=observation, teacher="planner"), as_labelled)
    assert taught[0] > first_outcomes(VectorEnv(**episodes), load_policy("shortest-path").act_batch)[0] + 0.02


def test_the_planner_takes_over_from_wherever_the_learner_has_driven():
    def random_until(step):
        random = np.random.default_rng(0)
        env = VectorEnv(tests="2", episodes=16, maps=2, teacher="planner")
        return first_outcomes(env, lambda d: np.where(d.step < step, sample(d.mask, random), as_labelled(d)))

    assert random_until(80)[1] > random_until(math.inf)[1] + 0.2


def test_every_label_is_legal_or_counted_as_missing():
    env, random = VectorEnv(tests="3", episodes=3, maps=2, teacher="planner"), np.random.default_rng(0)
    decisions, labels = env.reset(), []
    for _ in range(500):
        given = decisions.label >= 0
        assert decisions.mask[given, decisions.label[given]].all()
        labels += decisions.label.tolist()
        decisions = env.step(sample(decisions.mask, random)).decisions
    labels, counts = np.append(labels, decisions.label), env.label_counts
    assert set(labels) == {-1, 0, 1, 2}
    assert (counts["labelled"], counts["masked"] + counts["no_plan"]) == (sum(labels >= 0), sum(labels < 0))
    assert counts["unasked"] > 0


def test_the_imitation_loss_leaves_out_rows_without_a_label():
    log_probabilities, labels = (
        torch.tensor([[0.5, 0.5], [0.1, 0.9], [0.2, 0.8]]).log(),
        torch.tensor([0, -1, 1]),
    )
    loss = losses.cross_entropy(log_probabilities, labels, labels >= 0)
    assert loss.item() == pytest.approx(-(math.log(0.5) + math.log(0.8)) / 2)


def test_the_teacher_drives_a_falling_share():
    policy, shares = BCPolicy(96, 3, BCConfig()), []
    decisions = VectorEnv(tests="4", episodes=60, maps=1, note_size=1).reset()
    decisions.label = np.ones(len(decisions.slot), np.int64)
    with torch.no_grad():
        policy.network.actor[-1].bias[0] = 30
    for progress in (0, 0.125, 0.5):
        policy.set_progress(progress)
        shares.append(np.mean([policy.act_batch(decisions) for _ in range(300)]))
    assert shares == pytest.approx([1, 0.75, 0], abs=0.04)


def test_a_clone_comes_to_agree_with_its_teacher_and_ppo_starts_from_it(tmp_path):
    options = {**SMALL_FLAGS, "evaluations": 0}
    clone = train(**options, policy="bc", teacher="shortest-path", decisions=20_000, out=tmp_path / "clone")
    assert metrics_of(clone)[-1]["training/agreement"] > 0.97
    assert metrics_of(clone)[-1]["teacher/labelled"] > 0
    tuned = train(**options, policy="ppo", load_policy=clone, decisions=5, out=tmp_path / "tuned")
    torch.testing.assert_close(load_policy(tuned).weights(), load_policy(clone).weights())


def test_a_recurrent_teachers_memory_goes_with_a_copied_episode():
    teacher = str(ROOT / "tests/release/f5ce22d/ppo-recurrent/best.pt")
    env = VectorEnv(tests="4", episodes=1, maps=1, teacher=teacher)

    def play(decisions):
        labels = []
        for _ in range(150):
            decisions = env.step(decisions.mask.argmax(axis=1)).decisions
            labels += decisions.label.tolist()
        return labels, decisions

    _, decisions = play(env.reset())
    copy = env.copy_episode(0)
    assert play(decisions)[0] == play(env.restore_episode(0, copy))[0]


def test_a_teacher_of_another_control_is_refused():
    with pytest.raises(KitError, match="same control"):
        VectorEnv(suite="quick", observation="tree", teacher="ppo")
