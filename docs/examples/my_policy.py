"""A policy of your own: Q-learning with a linear model, one train at a time."""

from typing import Any

import numpy as np

from reinforcement_learning import Policy


class LinearQ(Policy):
    def __init__(self, state_size: int, action_size: int) -> None:
        self.table = np.zeros((action_size, state_size))

    def act(self, handle: int, state: Any, eps: float = 0.0) -> int:
        if np.random.random() < eps:
            return np.random.randint(len(self.table))
        return int(np.argmax(self.table @ state))

    def step(self, handle: int, state: Any, action: int, reward: float, next_state: Any, done: bool) -> None:
        target = reward + (0 if done else 0.99 * np.max(self.table @ next_state))
        self.table[action] += 0.05 * (target - self.table[action] @ state) * state / (1 + state @ state)

    def save(self, filename: str) -> None:
        np.save(f"{filename}.npy", self.table)

    def load(self, filename: str) -> None:
        self.table = np.load(f"{filename}.npy")
