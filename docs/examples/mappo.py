"""MAPPO (Yu et al. 2022, arXiv 2103.01955): an actor that sees one train, and a critic that sees them all.

flatland-kit train --policy mappo:MAPPO --out runs/mappo
"""

from collections import defaultdict
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical
from torch.nn.utils.rnn import pad_sequence

from reinforcement_learning import Decisions, Policy, Transitions

WIDTH, TEAM_FEATURES = 64, 7
ROLLOUT, MINIBATCH, EPOCHS = 4096, 512, 2
LEARNING_RATE, CLIP, GAE_LAMBDA, ENTROPY = 1e-3, 0.2, 0.95, 0.01


def team_of(view: Any) -> Tensor:
    """[train, feature]. The first feature is 1, which tells a train from padding."""
    trains = view.trains.view(np.ndarray)  # Quicker to read by field than a record array.
    to_go = trains["distance"] / trains["max_speed"] / view.step_limit
    slack = (trains["latest_arrival"] - view.step) / view.step_limit - to_go
    states = [trains[name] for name in ("exists", "on_map", "arrived", "deadlocked", "speed")]
    return torch.from_numpy(np.array([*states, to_go, slack], np.float32).T)


def perceptron(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, outputs)
    )


class Networks(nn.Module):
    def __init__(self, state_size: int, action_size: int) -> None:
        super().__init__()
        self.actor = perceptron(state_size, action_size)
        self.embed, self.critic = nn.Linear(TEAM_FEATURES, WIDTH), perceptron(state_size + WIDTH, 1)

    def policy(self, observation: Tensor, mask: Tensor) -> Categorical:
        return Categorical(logits=self.actor(observation).masked_fill(~mask, -1e9), validate_args=False)

    def value(self, observation: Tensor, team: Tensor) -> Tensor:
        """`team` is [row, train, feature]. A mean over the trains suits any number of them."""
        exists = team[:, :, :1]
        summary = (self.embed(team).relu() * exists).sum(dim=1) / exists.sum(dim=1)
        return self.critic(torch.cat([observation, summary], dim=1)).squeeze(1)


class MAPPO(Policy):
    train_defaults: ClassVar = {"tests": "0-2", "concurrent_trains": 512, "gamma": 1.0}
    works_on_workers = False  # It keeps what the critic saw.

    def __init__(self, state_size: int, action_size: int) -> None:
        self.networks = Networks(state_size, action_size)
        self.optimiser = torch.optim.Adam(self.networks.parameters(), LEARNING_RATE)
        self.decided: dict[int, list] = defaultdict(list)  # By slot, for the trajectory under way.
        self.paid: dict[int, list] = defaultdict(list)
        self.rollout: list[tuple] = []  # Whole trajectories, each from its end to its beginning.

    @torch.no_grad()
    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        policy = self.networks.policy(torch.tensor(decisions.observation), torch.tensor(decisions.mask))
        actions = policy.sample()
        if decisions.note is not None:  # In training.
            teams = {episode: team_of(decisions.view(episode)) for episode in set(decisions.episode)}
            for row, log_prob in enumerate(policy.log_prob(actions).tolist()):
                self.decided[decisions.slot[row]].append((teams[decisions.episode[row]], log_prob))
        return actions.numpy()

    def step_batch(self, transitions: Transitions) -> None:
        for slot, observation, mask, action, reward, discount, *_, ended, _ in zip(*transitions, strict=True):
            self.paid[slot].append((observation, mask, action, reward, discount))
            if ended:  # After a resume, the beginning may be missing.
                rows = zip(self.decided.pop(slot, [])[::-1], self.paid.pop(slot)[::-1], strict=False)
                self.rollout += [(*decided, *paid) for decided, paid in rows]
        if len(self.rollout) >= ROLLOUT:
            self.update()

    def update(self) -> None:
        teams, *columns = zip(*self.rollout, strict=True)
        team, self.rollout = pad_sequence(list(teams), batch_first=True), []
        old_log_prob, observation, mask, action, reward, discount = map(torch.tensor, map(np.array, columns))
        with torch.no_grad():
            value = self.networks.value(observation, team)
        # GAE. Each row follows its successor, and the discount is 0 where a trajectory ends.
        advantages, errors = [0.0], reward + discount * value.roll(1) - value
        for error, factor in zip(errors.tolist(), discount.tolist(), strict=True):
            advantages.append(error + factor * GAE_LAMBDA * advantages[-1])
        advantage = torch.tensor(advantages[1:])
        target, advantage = value + advantage, (advantage - advantage.mean()) / (advantage.std() + 1e-8)

        for _ in range(EPOCHS):
            for rows in torch.randperm(len(action)).split(MINIBATCH):
                policy = self.networks.policy(observation[rows], mask[rows])
                ratio = (policy.log_prob(action[rows]) - old_log_prob[rows]).exp()
                gain = torch.min(ratio * advantage[rows], ratio.clamp(1 - CLIP, 1 + CLIP) * advantage[rows])
                error = self.networks.value(observation[rows], team[rows]) - target[rows]
                self.optimiser.zero_grad()
                (0.5 * error.square() - gain - ENTROPY * policy.entropy()).mean().backward()
                nn.utils.clip_grad_norm_(self.networks.parameters(), 0.5)
                self.optimiser.step()

    def set_progress(self, fraction: float) -> None:
        self.optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - 0.95 * fraction)

    def save(self, filename: str) -> None:
        torch.save(self.networks.state_dict(), filename)

    def load(self, filename: str) -> None:
        self.networks.load_state_dict(torch.load(filename))
