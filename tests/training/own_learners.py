"""Learners as users write them, with nothing for --resume."""

import random
import threading
from collections import defaultdict, deque, namedtuple

import numpy as np
import torch
from torch import nn

from reinforcement_learning import DDDQNPolicy, Policy, PPOAgent, ReplayBuffer

Row = namedtuple("Row", "state action")


class Ring:
    def __init__(self):
        self.rewards, self.place = np.zeros(50, np.float32), 0

    def __call__(self):
        return self.rewards.sum()


class Annealed(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, values):
        self.calls += 1
        return values.tanh() * (1 + 1 / self.calls)


class Batched(Policy):
    """width: Of its hidden layer."""

    def __init__(self, state_size, action_size, width=8, learning_rate=0.01, noisy=True, seed=3):
        self.width, self.seed, self.noisy = width, seed, noisy
        self.network = nn.Sequential(nn.Linear(state_size, width), Annealed(), nn.Linear(width, action_size))
        self.factors = [nn.Parameter(torch.ones(()))]
        self.optimisers = [torch.optim.Adam([*self.network.parameters(), *self.factors], learning_rate)]
        self.schedule = torch.optim.lr_scheduler.StepLR(self.optimisers[0], 7, 0.9)
        self.memory, self.ring = ReplayBuffer(action_size, 300, 16), Ring()
        self.random, self.coin = np.random.default_rng(seed), random.Random(seed)
        self.steps, self.mean = 0, np.float32(0)
        self.recent, self.visits = deque(maxlen=5), defaultdict(int)

    def act_batch(self, decisions, eps=0.0):
        values = self.network(torch.as_tensor(decisions.observation)).detach().numpy()
        noise = self.noisy * self.random.random(values.shape) * self.coin.random()
        return np.where(decisions.mask, values + noise, -np.inf).argmax(axis=1)

    def step_batch(self, transitions):
        if not len(transitions.slot):
            return
        self.memory.add_batch(transitions)
        self.steps, self.mean = self.steps + 1, np.float32(0.9) * self.mean + transitions.reward.mean()
        self.recent.append(float(self.mean))
        self.visits[int(transitions.action[0])] += 1
        self.ring.rewards[self.ring.place], self.ring.place = self.mean, (self.ring.place + 1) % 50
        offset = sum(self.recent) + self.ring() + self.visits[0] / self.steps
        batch = self.memory.sample_batch()
        following = self.network(batch["next_observation"]).masked_fill(~batch["next_mask"], -9).amax(dim=1)
        values = self.factors[0] * self.network(batch["observation"]).gather(1, batch["action"][:, None])
        self.optimisers[0].zero_grad()
        (
            values[:, 0] - batch["reward"] - batch["discount"] * following.detach() - offset
        ).square().mean().backward()
        self.optimisers[0].step()
        self.schedule.step()

    def save(self, filename):
        np.save(f"{filename}.npy", nn.utils.parameters_to_vector(self.network.parameters()).detach())

    def load(self, filename):
        nn.utils.vector_to_parameters(torch.as_tensor(np.load(f"{filename}.npy")), self.network.parameters())


class Forgetful(Batched):
    def __init__(self, **others):
        super().__init__(**others)
        self.rows, self.lock, self.slots = deque(maxlen=1000), threading.Lock(), [None] * 50_000

    def step_batch(self, transitions):
        self.rows.extend(map(Row, transitions.observation, transitions.action))
        self.slots[0] = 1


class Wrapping(Policy):
    def __init__(self, state_size, action_size):
        self.inner = DDDQNPolicy(state_size, action_size, {"hidden_size": 8, "batch_size": 16})

    def act_batch(self, decisions, eps=0.0):
        return self.inner.act_batch(decisions)

    def step_batch(self, transitions):
        self.inner.step_batch(transitions)

    def save(self, filename):
        np.save(f"{filename}.npy", nn.utils.parameters_to_vector(self.inner.network.parameters()).detach())

    def load(self, filename): ...


class Reading(Policy):
    def __init__(self, in_parameters):
        self.tau = in_parameters.tau

    def act_batch(self, decisions, eps=0.0):
        return decisions.mask.argmax(axis=1)


class Entropic(PPOAgent):
    """It learns its entropy bonus, with an optimiser of its own."""

    def __init__(self, target_entropy=0.5, **others):
        super().__init__(**others)
        self.target_entropy = target_entropy

    def make_network(self, inputs):
        self.log_bonus = torch.zeros((), requires_grad=True)
        self.bonus_optimiser = torch.optim.Adam([self.log_bonus], 0.05)
        return super().make_network(inputs)

    def loss_of(self, batch):
        log_probabilities = self.predict(batch)[0]
        entropy = -(log_probabilities.exp() * log_probabilities).sum(dim=1).mean()
        self.bonus_optimiser.zero_grad()
        (self.log_bonus * (entropy.detach() - self.target_entropy)).backward()
        self.bonus_optimiser.step()
        self.log(bonus=self.log_bonus.exp().item())
        return super().loss_of(batch) - self.log_bonus.exp().item() * entropy


class Contrary(DDDQNPolicy):
    def act_batch(self, decisions, eps=0.0):
        return decisions.mask.argmax(axis=1)
