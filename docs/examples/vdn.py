"""VDN (Sunehag et al. 2018, arXiv 1706.05296), for trains that decide at different times.

The team's value is the sum of the values of each train's latest decision. Over a window of steps, a train
that is not asked has the same term before and after. So the team's TD error is the sum over the transitions
that close in the window, and only the sum of their rewards is learned from.

flatland-kit train --policy vdn:VDN --out runs/vdn
"""

import copy
import random
from collections import deque
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from reinforcement_learning import Decisions, DuelingQNetwork, Policy, Transitions

WINDOW = 4  # Steps.
MEMORY, UPDATES = 2000, 2  # Windows that are kept, and that are replayed after each new one.
LEARNING_RATE, TAU = 1e-3, 0.02


def best_actions(values: Tensor, mask: Tensor) -> Tensor:
    return values.masked_fill(~mask, -torch.inf).argmax(dim=1)


class VDN(Policy):
    observation = "tree"
    train_defaults: ClassVar = {"tests": "0-2", "concurrent_trains": 2048, "eps_start": 0.3}
    works_on_workers = False  # Its windows count steps.
    note_size = 1  # The episode, which tells the teams apart.

    def __init__(self, state_size: int, action_size: int) -> None:
        self.network = DuelingQNetwork(state_size, action_size, 64, 64)
        self.target_network = copy.deepcopy(self.network)
        self.optimiser = torch.optim.Adam(self.network.parameters(), LEARNING_RATE)
        self.window: list[Transitions] = []
        self.memory: deque[Transitions] = deque(maxlen=MEMORY)

    @torch.no_grad()
    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        if decisions.note is not None:  # In training.
            decisions.note[:, 0] = decisions.episode
        values = self.network(torch.tensor(decisions.observation))
        explores = torch.rand(len(values), 1) < eps
        values = torch.where(explores, torch.rand_like(values), values)
        return best_actions(values, torch.tensor(decisions.mask)).numpy()

    def step_batch(self, transitions: Transitions) -> None:
        """Called once for each step, with the transitions of all episodes."""
        self.window.append(transitions)
        if len(self.window) == WINDOW:
            joined = Transitions(
                *(torch.tensor(np.concatenate(own)) for own in zip(*self.window, strict=True))
            )
            self.window = []
            if len(joined.slot):
                self.memory.append(joined)
                for window in random.choices(self.memory, k=UPDATES):
                    self.update(window)

    def update(self, window: Transitions) -> None:
        _, observation, _, action, reward, discount, next_observation, next_mask, _, note = window
        rows = torch.arange(len(action))
        with torch.no_grad():  # Double Q-learning. Each train's best action is also the best for the sum.
            next_action = best_actions(self.network(next_observation), next_mask)
            target = reward + discount * self.target_network(next_observation)[rows, next_action]
        episodes, team = note[:, 0].unique(return_inverse=True)  # `team` is [row].
        errors = self.network(observation)[rows, action] - target
        team_errors = torch.zeros(len(episodes)).index_add(0, team, errors)

        self.optimiser.zero_grad()
        team_errors.square().mean().backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 10)
        self.optimiser.step()
        with torch.no_grad():
            for slow, fast in zip(self.target_network.parameters(), self.network.parameters(), strict=True):
                slow.lerp_(fast, TAU)

    def set_progress(self, fraction: float) -> None:
        self.optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - 0.95 * fraction)

    def save(self, filename: str) -> None:
        torch.save(self.network.state_dict(), filename)

    def load(self, filename: str) -> None:
        for network in (self.network, self.target_network):
            network.load_state_dict(torch.load(filename))
