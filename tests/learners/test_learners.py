from argparse import Namespace

import numpy as np
import pytest
import torch

from reinforcement_learning import DDDQNPolicy, Decisions, KitError, PPOAgent, Transitions
from reinforcement_learning.learners.registry import learner_class
from reinforcement_learning.policies.abilities import works_in_batches
from tests.learners.variants import VARIANTS

STATE_SIZE, ACTIONS = 4, 3


def new_learner(variant, settings=(), **options):
    algorithm, settings = VARIANTS[variant][0], VARIANTS[variant][1] | dict(settings)
    torch.manual_seed(0)
    kind = learner_class(algorithm)
    return kind(STATE_SIZE, ACTIONS, in_parameters=kind.config_type(**settings), **options)


def signal_task(random, trains, from_memory):
    """Two signals, each left or right. Only obeying both pays, and only at the end.

    `from_memory` hides the second signal, which then repeats the first.
    """
    signals = random.integers(2, size=(2, trains))
    if from_memory:
        signals[1] = signals[0]
    states = np.zeros((2, trains, STATE_SIZE), np.float32)
    states[0, :, 0], states[1, :, 1] = 1, 1
    states[0, :, 2], states[1, :, 2] = 2 * signals[0] - 1, (2 * signals[1] - 1) * (not from_memory)
    return signals, states


def play_batch(policy, random, learn, from_memory=False, trains=128):
    signals, states = signal_task(random, trains, from_memory)
    slots, mask = np.arange(trains), np.tile([True, True, False], (trains, 1))
    obeyed = np.ones(trains, bool)
    policy.release_slots(slice(0, trains))
    for stage in range(2):
        states[stage, :, 3] = obeyed * (not from_memory)
        decisions = Decisions(
            slots, states[stage].copy(), mask, np.zeros((trains, policy.note_size), np.float32)
        )
        actions = policy.act_batch(decisions, 0.2 * (learn and not policy.samples_actions))
        assert (actions < 2).all(), "an illegal action"
        obeyed &= actions == signals[stage]
        states[1, :, 3] = obeyed * (not from_memory)
        reward, discount = np.float32(obeyed * stage), np.full(trains, 1 - stage, np.float32)
        if learn:
            policy.step_batch(
                Transitions(
                    slots,
                    decisions.observation,
                    mask,
                    actions,
                    reward,
                    discount,
                    states[1].copy(),
                    mask,
                    discount == 0,
                    decisions.note,
                )
            )
    return obeyed.mean()


def success_before_and_after(policy, batches, **task):
    random = np.random.default_rng(0)
    before = play_batch(policy, random, False, trains=1000, **task)
    for _ in range(batches):
        play_batch(policy, random, True, **task)
    return before, play_batch(policy, random, False, trains=1000, **task)


@pytest.mark.parametrize("variant", VARIANTS)
def test_solves_a_task_that_it_fails_untrained(variant):
    before, after = success_before_and_after(new_learner(variant), 50)
    assert before < 0.6
    assert after > 0.9


@pytest.mark.parametrize(("plain", "with_memory"), [("ppo", "ppo-recurrent"), ("dmc", "dmc-history")])
def test_only_a_policy_with_memory_solves_the_memory_task(plain, with_memory):
    assert success_before_and_after(new_learner(with_memory), 100, from_memory=True)[1] > 0.9
    assert success_before_and_after(new_learner(plain), 100, from_memory=True)[1] < 0.6


@pytest.mark.parametrize("variant", ["ppo", "ppo-recurrent", "dddqn"])
def test_learns_through_the_per_train_methods(variant):
    policy, random, results = new_learner(variant), np.random.default_rng(0), []
    for episode in range(3000):
        signals, states = signal_task(random, 1, from_memory=False)
        eps = 0.2 * (episode < 2800 and not policy.samples_actions)
        policy.reset()
        first = policy.act(0, states[0, 0], eps)
        states[1, 0, 3] = first == signals[0, 0]
        second = policy.act(0, states[1, 0], eps)
        results.append(bool(first == signals[0, 0] and second == signals[1, 0]))
        policy.step(0, states[0, 0], first, 0.0, states[1, 0], False)
        policy.step(0, states[1, 0], second, float(results[-1]), None, True)
    assert np.mean(results[:50]) < 0.6
    assert np.mean(results[-200:]) > 0.8


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("count", [1, 2, 129])
def test_an_update_with_few_transitions_leaves_finite_weights(variant, count):
    algorithm = VARIANTS[variant][0]
    if algorithm == "dddqn":
        small = {"buffer_min_size": 0, "batch_size": count, "update_every": count}
    else:
        small = {"rollout_size": count} | ({"policy_iterations": 1} if algorithm == "ppg" else {})
    policy, state = new_learner(variant, small), np.ones(STATE_SIZE)
    for number in range(count):
        policy.step(number, state, policy.act(number, state), 1.0, state, True)
    assert not policy.awaits_first_update
    assert all(tensor.isfinite().all() for tensor in policy.weights().values())


@pytest.mark.parametrize("variant", ["ppo", "ppg-dual", "dddqn", "dmc"])
def test_clones_and_files_give_equal_and_independent_policies(variant, tmp_path):
    def outputs(policy):
        return policy.outputs(np.eye(STATE_SIZE, dtype=np.float32))[0]

    policy = new_learner(variant)
    success_before_and_after(policy, 6)
    clone, expected = policy.clone(), outputs(policy)
    policy.save(tmp_path / "saved.pth")
    success_before_and_after(policy, 6)
    assert not np.array_equal(outputs(policy), expected)
    np.testing.assert_array_equal(outputs(clone), expected)
    policy.load(tmp_path / "saved.pth")
    np.testing.assert_array_equal(outputs(policy), expected)


@pytest.mark.parametrize("variant", ["ppo", "dddqn"])
def test_evaluation_mode_changes_neither_weights_nor_normalisers(variant):
    policy = new_learner(variant, evaluation_mode=True)
    before = {name: tensor.clone() for name, tensor in policy.weights().items()}
    success_before_and_after(policy, 6)
    torch.testing.assert_close(policy.weights(), before, rtol=0, atol=0)


def test_the_starter_kits_constructors_and_replay_buffer_files(tmp_path):
    flags = Namespace(
        hidden_size=16,
        buffer_size=50,
        batch_size=8,
        buffer_min_size=20,
        update_every=1,
        tau=0.5,
        gamma=0.9,
        learning_rate=0.01,
        use_gpu=False,
        n_episodes=3,
    )
    policy, state = DDDQNPolicy(STATE_SIZE, ACTIONS, flags), np.ones(STATE_SIZE)
    policy.test()
    for _ in range(19):
        policy.step(0, state, 1, 5.0, state, True)
    assert policy.loss == 0, "it waits for the minimum fill"
    target_before = policy.target_network.value[-1].bias.item()
    policy.step(0, state, 1, 5.0, state, True)
    assert policy.loss > 0
    halfway = (target_before + policy.network.value[-1].bias.item()) / 2
    assert policy.target_network.value[-1].bias.item() == pytest.approx(halfway)

    policy.save_replay_buffer(tmp_path / "buffer")
    other = DDDQNPolicy(STATE_SIZE, ACTIONS, flags)
    other.load_replay_buffer(tmp_path / "buffer")
    assert len(other.memory) == 20
    assert PPOAgent(STATE_SIZE, ACTIONS, 5).act(4, state) in range(ACTIONS)


def test_a_subclass_that_overrides_act_is_asked_through_it():
    class Timid(DDDQNPolicy):
        def act(self, handle, state, eps=0.0):
            return 2 + 0 * super().act(handle, state, eps)

    policy = Timid(STATE_SIZE, ACTIONS)
    decisions = Decisions(
        np.arange(9), np.random.default_rng(0).random((9, STATE_SIZE)), np.ones((9, 3), bool)
    )
    assert policy.act_batch(decisions, 1.0).tolist() == [2] * 9
    assert not works_in_batches(type(policy))


def test_a_nan_loss_is_refused_before_it_reaches_the_weights():
    policy, state = new_learner("ppo"), np.ones(STATE_SIZE)
    policy.step(0, state, 0, float("nan"), state, True)
    with pytest.raises(KitError, match="NaN"):
        policy._update()
    assert all(parameter.isfinite().all() for parameter in policy.network.parameters())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("variant", VARIANTS)
def test_learns_on_cuda(variant, monkeypatch):
    monkeypatch.setitem(VARIANTS[variant][1], "device", "cuda")
    assert success_before_and_after(new_learner(variant), 50)[1] > 0.9


def test_a_greedy_policy_samples_only_while_it_learns():
    learner = new_learner("ppo", {"greedy": True})
    decisions = Decisions(np.arange(50), np.ones((50, STATE_SIZE), np.float32), np.ones((50, ACTIONS), bool))
    assert len(set(learner.act_batch(decisions))) > 1
    player = learner.for_evaluation()
    assert set(player.act_batch(decisions)) == {player.preferences.values[0].argmax()}
