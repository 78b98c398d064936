"""Dueling double deep Q-learning."""

import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from reinforcement_learning.policies.hyperparameters import Hyperparameters
from reinforcement_learning.policies.learner import Learner
from reinforcement_learning.policies.losses import chosen, q_target
from reinforcement_learning.policies.networks import DuelingQNetwork
from reinforcement_learning.policies.replay_buffer import ReplayBuffer
from reinforcement_learning.policies.sampling import epsilon_greedy
from reinforcement_learning.policy import Decisions, Transitions


@dataclass(kw_only=True)
class DDDQNConfig(Hyperparameters):
    positive = (*Hyperparameters.positive, "buffer_size", "update_every")
    at_most_one = (*Hyperparameters.at_most_one, "tau")

    learning_rate: float = 5e-4
    eps_start: float = 0.5
    buffer_size: int = 200_000
    buffer_min_size: int = 5_000
    """Transitions to collect before learning begins."""
    update_every: int = 128
    """Transitions between gradient steps."""
    tau: float = 0.01
    """How far the target network moves towards the online one after each gradient step."""
    double: bool = True
    """Pick the next action with the online network, and value it with the target network."""
    max_grad_norm: float = 10.0
    """0 switches gradient clipping off."""


class DDDQNPolicy(Learner):
    algorithm = "dddqn"
    config_type = DDDQNConfig
    config: DDDQNConfig

    def _new_network(self) -> nn.Module:
        return DuelingQNetwork(
            self.state_size, self.action_size, self.config.hidden_size, self.config.hidden_size
        )

    def _prepare_to_learn(self) -> None:
        super()._prepare_to_learn()
        config = self.config
        self.target_network = copy.deepcopy(self.network).requires_grad_(False)
        seed = int(self.random.integers(2**62))
        self.memory = ReplayBuffer(self.action_size, config.buffer_size, config.batch_size, self.device, seed)
        self._since_update = 0

    def _choose(self, decisions: Decisions, eps: float) -> np.ndarray:
        return epsilon_greedy(self._outputs(decisions.observation), decisions.mask, eps, self.random)

    def _learn(self, transitions: Transitions) -> None:
        config = self.config
        kept = ("observation", "action", "reward", "discount", "next_observation", "next_mask", "ended")
        self.memory.extend(**{name: getattr(transitions, name) for name in kept})
        updates, self._since_update = divmod(self._since_update + len(transitions.slot), config.update_every)
        if len(self.memory) >= min(max(config.buffer_min_size, config.batch_size), config.buffer_size):
            for _ in range(updates):
                self._update()

    def _update(self) -> None:
        self._descend(
            self.td_loss(self.memory.rows(self.memory.draw())), self.optimiser, self.config.max_grad_norm
        )
        with torch.no_grad():
            for target, online in zip(
                self.target_network.parameters(), self.network.parameters(), strict=True
            ):
                target.lerp_(online, self.config.tau)

    def td_loss(self, batch: dict[str, Tensor]) -> Tensor:
        with torch.no_grad():
            next_values = self.target_network(batch["next_observation"])
            choosing_values = self.network(batch["next_observation"]) if self.config.double else next_values
            target = q_target(
                batch["reward"], batch["discount"], next_values, choosing_values, batch["next_mask"]
            )
        return nn.functional.mse_loss(chosen(self.network(batch["observation"]), batch["action"]), target)

    def metrics(self) -> dict[str, float]:
        return {**super().metrics(), "buffer_size": len(self.memory)}

    def load_weights(self, weights: dict[str, Any]) -> None:
        super().load_weights(weights)
        if not self.evaluation_mode:
            self.target_network.load_state_dict(weights)

    def training_state(self) -> dict[str, Any]:
        return {
            **super().training_state(),
            "target_network": dict(self.target_network.state_dict()),
            "memory": self.memory.state(),
            "since_update": self._since_update,
        }

    def load_training_state(self, state: dict[str, Any]) -> None:
        super().load_training_state(state)
        self.target_network.load_state_dict(state["target_network"])
        self.memory.restore(state["memory"])
        self._since_update = state["since_update"]

    def save_replay_buffer(self, filename: str | Path) -> None:
        self.memory.save(filename)

    def load_replay_buffer(self, filename: str | Path) -> None:
        self.memory.load(filename, self.state_size)

    def test(self) -> None:
        """A self-check that acts and learns once, on a copy."""
        trial, state = self.clone(), np.zeros(self.state_size, np.float32)
        trial.step(0, state, trial.act(0, state), 0.0, state, True)
        if not trial.evaluation_mode:
            trial._update()
