import pickle

import numpy as np
import pytest
import torch

from reinforcement_learning import KitError, PPOAgent, ReplayBuffer, Transitions
from reinforcement_learning.common.batches import concatenate
from reinforcement_learning.learners.buffers.minibatches import shuffled_sequences
from reinforcement_learning.learners.buffers.rollout import Rollout, successors
from reinforcement_learning.learners.networks.actor_critic import ActorCritic
from reinforcement_learning.learners.networks.encoders import Inputs
from reinforcement_learning.learners.ppo import PPOConfig


def rows(*entries, after_cuts=()):
    """Each entry is (slot, state, next state, reward, discount). A discount of 0 ends the trajectory."""
    slot, state, next_state, reward, discount = np.array(entries, np.float32).T.copy()
    mask = np.ones((len(slot), 2), bool)
    return Transitions(
        slot.astype(int),
        state[:, None],
        mask,
        np.zeros(len(slot), int),
        reward,
        discount,
        next_state[:, None],
        mask,
        discount == 0,
        np.zeros((len(slot), 1), np.float32),
        continues=~np.isin(np.arange(len(slot)), after_cuts),
    )


INTERLEAVED = rows(
    (0, 1, 2, 1, 0.5), (1, 7, 8, 10, 0.9), (0, 2, 3, 2, 0.5), (0, 3, 3, 4, 0), (0, 3, 4, 8, 0.5)
)


def test_successors_stop_at_an_end_and_at_a_cut():
    assert successors(INTERLEAVED).tolist() == [2, -1, 3, -1, -1]
    standing = (0, 1, 1, 0, 1)  # The states do not show where the cut is.
    assert successors(rows(standing, standing, standing, after_cuts=[2])).tolist() == [1, -1, -1]


def test_transitions_stay_a_tuple_of_ten_and_keep_their_cuts():
    cut = rows((0, 1, 2, 0, 1), (0, 2, 3, 0, 1), after_cuts=[1])
    for same in (cut._replace(reward=cut.reward + 1), pickle.loads(pickle.dumps(cut)), concatenate([cut])):
        assert (len(same), same.continues.tolist()) == (10, [True, False])


def test_gae_runs_along_each_trains_own_decisions():
    agent = PPOAgent(1, 2, in_parameters=PPOConfig(gae_lambda=0.5, normalise_returns=False))
    agent.network.critic[-1].weight.data[:], agent.network.critic[-1].bias.data[:] = 0, 10
    errors = [1 + 5 - 10, 10 + 9 - 10, 2 + 5 - 10, 4 - 10, 8 + 5 - 10]
    third = errors[2] + 0.25 * errors[3]
    advantages = [errors[0] + 0.25 * third, errors[1], third, errors[3], errors[4]]
    batch = agent._with_advantages(INTERLEAVED, successors(INTERLEAVED))
    np.testing.assert_allclose(batch["target"], np.add(advantages, 10))


def test_whole_trajectories_are_returned_and_the_rest_wait():
    rollout = Rollout()
    rollout.add(INTERLEAVED)
    assert rollout.drain_trajectories()[1].tolist() == [1 + 0.5 * 2 + 0.25 * 4, 2 + 0.5 * 4, 4]
    rollout.add(rows((1, 8, 8, 10, 0), (0, 9, 9, 1, 0), after_cuts=[1]))
    assert rollout.drain_trajectories()[1].tolist() == pytest.approx([19, 10, 1])
    assert rollout.kept == 0


def test_n_step_transitions():
    rollout = Rollout()
    rollout.add(INTERLEAVED)
    stretched = rollout.drain_n_step(2)
    assert stretched.reward.tolist() == [2, 4, 4]
    assert stretched.discount.tolist() == [0.25, 0, 0]
    assert stretched.next_observation[0] == 3
    assert rollout.kept == 2


def test_minibatches_of_sequences_give_the_states_that_acting_gave():
    torch.manual_seed(0)
    random, network = np.random.default_rng(0), ActorCritic(Inputs.flat(2), 2, 4, recurrent_size=3)
    slots, observation = random.integers(6, size=60), torch.randn(60, 2)
    hidden, before, after, successor, latest = torch.randn(6, 3), [], [], np.full(60, -1), {}
    for row, slot in enumerate(slots):
        before.append(hidden[slot].clone())
        hidden[slot] = network(observation[row : row + 1], hidden[slot][None])[1][0].detach()
        after.append(hidden[slot].clone())
        if slot in latest:
            successor[latest[slot]] = row
        latest[slot] = row
    batch = {"observation": observation, "before": torch.stack(before), "after": torch.stack(after)}
    parts = list(shuffled_sequences(batch, successor, 20, random))
    assert len(parts) == 3
    assert sum(len(part["observation"]) for part in parts) == 60
    for part in parts:
        features = network.features(part["observation"], part["before"], part["step_sizes"])
        torch.testing.assert_close(features[0][:, 2:], part["after"])


@pytest.mark.parametrize(
    ("added", "capacity", "kept"), [(3, 4, [0, 1, 2]), (6, 4, [2, 3, 4, 5]), (6, 2, [4, 5])]
)
def test_replay_buffer_keeps_the_newest_through_a_file(tmp_path, added, capacity, kept):
    buffer = ReplayBuffer(2, buffer_size=4, batch_size=64)
    for number in range(added):
        buffer.add([number], 1, number, [number + 1], False)
    buffer.save(tmp_path / "buffer")
    loaded = ReplayBuffer(2, capacity, batch_size=64, seed=0)
    loaded.load(tmp_path / "buffer")
    states, _, rewards, next_states, _ = loaded.sample()
    assert sorted(set(rewards.ravel().tolist())) == kept
    assert (next_states == states + 1).all()
    with pytest.raises(KitError, match="1 values, not 5"):
        loaded.load(tmp_path / "buffer", state_size=5)
