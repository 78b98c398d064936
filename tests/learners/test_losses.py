import math

import numpy as np
import pytest
import torch
from torch import nn, tensor

from reinforcement_learning import DDDQNPolicy, DuelingQNetwork
from reinforcement_learning.learners import losses
from reinforcement_learning.learners.buffers.replay_buffer import Priorities
from reinforcement_learning.learners.dmc import DMCPolicy
from reinforcement_learning.learners.networks.actor_critic import MovingAverage, PhasicActorCritic
from reinforcement_learning.learners.networks.encoders import Inputs
from reinforcement_learning.learners.networks.layers import RunningNormaliser
from reinforcement_learning.learners.ppg import PPGAgent, PPGConfig


def logs(*probabilities):
    return tensor(probabilities).log()


def test_clipped_policy_loss():
    old = logs(0.4, 0.4, 0.4, 0.4)
    loss = losses.clipped_policy_loss(logs(0.6, 0.6, 0.2, 0.2), old, old, tensor([1.0, -1, 2, -2]), clip=0.2)
    assert loss.item() == pytest.approx(-(1.2 - 1.5 + 0.5 * 2 - 0.8 * 2) / 4)


def test_policy_loss_clips_against_the_proximal_policy_and_weights_by_the_behaviour_policy():
    loss = losses.clipped_policy_loss(logs(0.6, 0.44), logs(0.4, 0.4), logs(0.2, 0.8), tensor([1.0, 1]), 0.2)
    assert loss.item() == pytest.approx(-(2 * 1.2 + 0.5 * 1.1) / 2)


def test_clipped_value_loss():
    loss = losses.clipped_value_loss(tensor([2.0, -1]), tensor([0.0, 0]), tensor([3.0, 1]), clip=0.5)
    assert loss.item() == pytest.approx(0.5 * (2.5**2 + 2**2) / 2)


def test_entropy_and_kl_ignore_illegal_actions():
    mask = tensor([[True, False, True]])
    even = losses.masked_log_softmax(tensor([[0.0, 9, 0]]), mask)
    skewed = losses.masked_log_softmax(tensor([[math.log(3), -4, 0]]), mask)
    assert losses.entropy(even).item() == pytest.approx(math.log(2))
    expected = 0.5 * math.log(0.5 / 0.75) + 0.5 * math.log(0.5 / 0.25)
    assert losses.kl_divergence(even, skewed).item() == pytest.approx(expected)


def test_diagnostics():
    assert losses.approximate_kl(logs(2.0)).item() == pytest.approx(1 - math.log(2))
    assert losses.explained_variance(tensor([0.0, 1]), tensor([0.0, 2])).item() == pytest.approx(0.75)


def test_q_target_bootstraps_at_a_cut_but_not_at_an_end():
    values, mask = tensor([[10.0, 3], [10, 3]]), torch.ones(2, 2, dtype=torch.bool)
    assert losses.q_target(tensor([1.0, 1]), tensor([0.9, 0]), values, values, mask).tolist() == [10, 1]


def test_double_q_target_values_the_online_networks_legal_choice():
    target = losses.q_target(
        tensor([1.0]),
        tensor([0.5]),
        tensor([[8.0, 2, 6]]),
        tensor([[1.0, 5, 9]]),
        tensor([[True, True, False]]),
    )
    assert target.tolist() == [2]


@pytest.mark.parametrize(("double", "expected"), [(True, 1 + 0.5 * -1), (False, 1 + 0.5 * 1)])
def test_double_q_is_switchable_and_no_gradient_reaches_the_target_network(double, expected):
    policy = DDDQNPolicy(2, 2, type("Flags", (), {"double": double}))
    policy.target_network.requires_grad_(True)
    for network, bias in ((policy.network, [0.0, 4]), (policy.target_network, [2.0, 0])):
        network.advantage[-1].bias.data = tensor(bias)  # With a state of zeros, only the biases count.
    state = torch.zeros(1, 2)
    batch = {"observation": state, "next_observation": state, "action": tensor([1]), "reward": tensor([1.0]),
             "discount": tensor([0.5]), "next_mask": tensor([[True, True]])}  # fmt: skip
    loss = policy.loss_of(batch)
    assert loss.item() == pytest.approx((2 - expected) ** 2)
    loss.sum().backward()
    assert all(parameter.grad is None for parameter in policy.target_network.parameters())


def test_the_dueling_mean_is_per_row():
    network, states = DuelingQNetwork(4, 3, 8, 8), torch.randn(5, 4)
    torch.testing.assert_close(network(states)[2], network(states[2:3])[0])


def test_ppg_auxiliary_loss():
    coefficients = {"true_value_coefficient": 2, "auxiliary_value_coefficient": 3, "clone_coefficient": 5}
    agent = PPGAgent(2, 2, in_parameters=PPGConfig(**coefficients))
    before = agent.clone().network
    agent.network.critic[-1].bias.data[:] = 1
    agent.network.auxiliary[-1].bias.data[:] = 4
    agent.network.actor[-1].bias.data = tensor([math.log(3), 0])
    batch = {"observation": torch.zeros(1, 2), "hidden": torch.zeros(1, 0), "mask": tensor([[True, True]]),
             "target": tensor([2.0])}  # fmt: skip
    kl = 0.5 * math.log(0.5 / 0.75) + 0.5 * math.log(0.5 / 0.25)
    assert agent.auxiliary_loss_of(batch, before).item() == pytest.approx(2 * 0.5 + 3 * 2 + 5 * kl)


@pytest.mark.parametrize(
    ("architecture", "trains_trunk"), [("dual", False), ("detach", False), ("shared", True)]
)
def test_which_architectures_let_the_value_head_train_the_policys_trunk(architecture, trains_trunk):
    network = PhasicActorCritic(Inputs.flat(3), 2, 8, 0, architecture)
    network.value(*torch.randn(2, 4, 3)).sum().backward()
    assert (network.actor[0].weight.grad is not None) == trains_trunk


def test_dmc_loss_and_roles():
    policy = DMCPolicy(2, 2, departure_feature=0)
    for role, score in (("departure", 5), ("routing", 1)):
        head = policy.network.scorers[role].joint_layers[-1]
        head.weight.data[:], head.bias.data[:] = 0, score
    states = tensor([[1.0, 0], [0, 1]])
    assert policy.network(states).tolist() == [[5, 5], [1, 1]]
    batch = {"observation": states, "action": tensor([0, 1]), "returns": tensor([2.0, 4])}
    assert policy.loss_of(batch, "routing").item() == pytest.approx((1 + 9) / 2)


def test_moving_average_is_bias_corrected_and_resets():
    network = nn.Linear(1, 1, bias=False)
    network.weight.data[:] = 1
    average = MovingAverage(network, decay=0.5)
    for weight in (2, 4):
        network.weight.data[:] = weight
        average.update(network)
    assert average.network.weight.item() == pytest.approx((0.25 * 1 + 0.5 * 2 + 4) / 1.75)
    average.reset(network)
    assert (average.network.weight.item(), average.total_weight) == (4, 1)


def test_normaliser_equals_the_statistics_of_all_that_it_saw():
    rows, normaliser = torch.randn(50, 3) * 4 + 2, RunningNormaliser(3)
    for part in rows.split([1, 0, 19, 30]):
        normaliser.update(part)
    torch.testing.assert_close(normaliser(rows), (rows - rows.mean(0)) / rows.std(0, correction=0))
    torch.testing.assert_close(normaliser.invert(normaliser(rows)), rows)


def test_prioritised_draws_follow_the_errors_and_their_weights_undo_that():
    priorities = Priorities(capacity=5, exponent=1)
    priorities.update(np.array([0, 1, 4]), np.array([1, -3, 4]))
    places, weights = priorities.draw(8000, correction=1, random=np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(places) / 8000, [1 / 8, 3 / 8, 0, 0, 4 / 8], atol=1e-3)
    assert weights[places == 4][0] == pytest.approx(1 / 4, abs=1e-3)
