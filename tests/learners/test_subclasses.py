"""Ways of adapting a learner in which it could silently learn from the wrong data, or not at all."""

import numpy as np
import pytest
import torch
from torch import nn

from reinforcement_learning import DDDQNPolicy, KitError, PPOAgent, VectorEnv, load_policy
from reinforcement_learning.errors import warn_once
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.learners.hyperparameters import DDDQNConfig
from reinforcement_learning.learners.ppo import PPOConfig
from tests.helpers import settings_of
from tests.learners.test_learners import (
    ACTIONS,
    STATE_SIZE,
    new_learner,
    play_batch,
    success_before_and_after,
)

STATE = np.ones(STATE_SIZE)


class PassesStepsOn(DDDQNPolicy):
    def step(self, handle, state, action, reward, next_state, done):
        super().step(handle, state, action, reward, next_state, done)


class AlwaysHolds(DDDQNPolicy):
    def act(self, handle, state, eps=0.0):
        return 2


@pytest.mark.parametrize("n_step", [1, 3])
def test_overriding_only_step_stores_the_same_transitions(n_step):
    policies = [kind(96, 3, DDDQNConfig(n_step=n_step)) for kind in (DDDQNPolicy, PassesStepsOn)]
    env = VectorEnv(suite="quick", episodes=8, maps=2, gamma=0.5)
    decisions = env.reset()
    for _ in range(200):
        decisions, transitions, _ = env.step(policies[0].act_batch(decisions, 0.5))
        for policy in policies:
            policy.step_batch(transitions)
    plain, overridden = (policy.memory.state()["columns"] for policy in policies)
    np.testing.assert_equal(overridden, plain)
    assert not plain["next_mask"].all()
    assert len(set(plain["discount"])) > 3


def test_ppo_stores_the_probability_with_which_it_acted_exploration_included():
    policy = PPOAgent(STATE_SIZE, ACTIONS)
    with torch.no_grad():
        policy.network.actor[-1].bias[0] = 30
    actions = [policy.act(handle, STATE, eps=0.6) for handle in range(40)]
    for handle, action in enumerate(actions):
        policy.step(handle, STATE, action, 0.0, STATE, True)
    assert set(actions) == {0, 1, 2}
    np.testing.assert_allclose(np.exp(policy.rollout.drain().note[:, 0]), np.where(actions, 0.2, 0.6), 1e-5)


def test_a_ppo_subclass_that_overrides_only_act_keeps_its_masks():
    class Own(PPOAgent):
        def act(self, handle, state, eps=0.0):
            return super().act(handle, state, eps)

    policy = Own(STATE_SIZE, ACTIONS)
    play_batch(policy, np.random.default_rng(0), learn=True, trains=4)  # Two of three actions are legal.
    np.testing.assert_allclose(np.exp(policy.rollout.drain().note), 1 / 2, atol=0.02)


def test_an_action_that_ppo_did_not_choose_is_warned_of(capsys):
    warn_once.cache_clear()
    PPOAgent(STATE_SIZE, ACTIONS).step(0, STATE, 1, 0.0, STATE, True)
    assert "did not choose" in capsys.readouterr().err


def test_settings_are_used_however_they_are_passed(capsys):
    for policy in (
        PPOAgent(STATE_SIZE, ACTIONS, in_parameters=PPOConfig(hidden_size=9)),
        PPOAgent(STATE_SIZE, ACTIONS, 5, in_parameters={"hidden_size": 9}),
        DDDQNPolicy(STATE_SIZE, ACTIONS, in_parameters={"hidden_size": 9, "hiden_size": 4}),
    ):
        assert next(policy.network.parameters()).shape == (9, STATE_SIZE)
    assert "no use for 'hiden_size'" in capsys.readouterr().err
    with pytest.raises(KitError, match="in_parameters="):
        PPOAgent(STATE_SIZE, ACTIONS, PPOConfig())


@pytest.mark.parametrize(
    ("variant", "part"), [("ppo", "actor"), ("ppo-ewma", "actor"), ("dddqn", "advantage")]
)
def test_a_part_that_is_replaced_later_learns(variant, part):
    policy = new_learner(variant)
    setattr(policy.network, part, nn.Sequential(nn.Linear(STATE_SIZE, 32), nn.ReLU(), nn.Linear(32, ACTIONS)))
    before, after = success_before_and_after(policy, 120)
    assert before < 0.6 < 0.85 < after


def test_a_subclasss_file_loads_as_that_class(tmp_path):
    AlwaysHolds(78, 3).save(tmp_path / "own.pt")
    assert type(load_policy(tmp_path / "own.pt")) is AlwaysHolds


def test_a_file_from_a_users_loop_passes_on_only_what_the_user_set(tmp_path):
    PPOAgent(78, 3, in_parameters={"epochs": 3}).save(tmp_path / "own.pt")
    config = settings_of(["--load-policy", str(tmp_path / "own.pt")])[1].plain()
    assert [config[name] for name in ("epochs", "rollout_size", "batch_size")] == [3, 32_768, 2048]


@pytest.mark.parametrize(("stale", "clipped"), [(True, 0), (False, 1)])
def test_with_stale_data_the_clip_is_centred_on_the_policy_that_the_update_starts_from(stale, clipped):
    policy = PPOAgent(STATE_SIZE, 2, in_parameters=PPOConfig(rollout_size=10**6))
    policy.data_is_stale = stale
    for handle in range(20):
        policy.step(handle, STATE, policy.act(handle, STATE), float(handle), STATE, True)
    with torch.no_grad():
        policy.network.actor[-1].bias[0] = 2  # As by the update that ran while a worker collected.
    with policy._updating():
        policy._update()
    assert policy.metrics()["clip_fraction"] == clipped


@pytest.mark.parametrize("separate", [True, False])
def test_a_dual_critic_trains_the_policys_gru_only_where_a_stored_run_says_so(separate):
    network = new_learner("ppg-dual-recurrent", settings={"separate_encoders": separate}).network
    hidden = torch.zeros(3, 8 * (1 + separate))
    network.value(*network.features(torch.ones(3, STATE_SIZE), hidden)).sum().backward()
    assert (network.recurrent.weight_ih.grad is None) == separate


def test_an_auxiliary_minibatch_mixes_all_stored_rollouts(monkeypatch):
    policy, mixes = new_learner("ppg-dual"), []
    loss_of = policy.auxiliary_loss_of
    monkeypatch.setattr(
        policy,
        "auxiliary_loss_of",
        lambda batch, before: (
            mixes.append(set(batch["observation"][:, 0].tolist())) or loss_of(batch, before)
        ),
    )
    for number in range(3 * 512):
        state = np.full(STATE_SIZE, number // 512)
        policy.step(0, state, policy.act(0, state), 0.0, state, True)
    assert mixes == [{0, 1, 2}] * 12


@pytest.mark.parametrize("variant", ["ppo", "ppg-dual", "ppg-shared"])
def test_values_stay_as_they_were_when_the_scale_of_returns_moves(variant):
    network, inputs = new_learner(variant).network, (torch.rand(5, STATE_SIZE), torch.zeros(5, 0))
    before = network.estimate(*inputs)[0]
    network.update_returns(torch.tensor([3.0, 9.0]), keep_predictions=True)
    torch.testing.assert_close(network.estimate(*inputs)[0], before, atol=1e-4, rtol=0)
    network.update_returns(torch.tensor([30.0, 90.0]), keep_predictions=False)
    assert not torch.allclose(network.estimate(*inputs)[0], before, atol=1)


class NamesItself(DDDQNPolicy):
    algorithm = "mine"


def test_a_subclass_is_never_stored_as_its_parent(tmp_path):
    class LearnsOtherwise(DDDQNPolicy):
        pass

    for kind in (NamesItself, LearnsOtherwise):
        kind(4, 3).save(tmp_path / "own.pt")
        assert f"{kind.__name__}@" in Checkpoint.read(tmp_path / "own.pt").algorithm
