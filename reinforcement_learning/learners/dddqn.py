"""Dueling double deep Q-learning. Its settings are `DDDQNConfig`, in hyperparameters.py."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from reinforcement_learning.common.batches import Decisions, Transitions
from reinforcement_learning.errors import KitError
from reinforcement_learning.learners import distributed
from reinforcement_learning.learners.buffers.replay_buffer import Priorities, ReplayBuffer
from reinforcement_learning.learners.hyperparameters import DDDQNConfig
from reinforcement_learning.learners.learner import Arrays, Learner
from reinforcement_learning.learners.losses import chosen, q_target
from reinforcement_learning.learners.networks.encoders import Inputs
from reinforcement_learning.learners.networks.values import EncodedQNetwork
from reinforcement_learning.learners.sampling import Preferences, epsilon_greedy


class DDDQNPolicy(Learner):
    """Dueling double deep Q-learning. `in_parameters` has its flags, as a dict or as an object's attributes.

    Attributes:
        loss: Of the latest gradient step.
        memory: Its `ReplayBuffer`.
        config: Its flags, as attributes.
        network: What `make_network` has made.
        target_network: A copy that follows it slowly.
    """

    algorithm = "dddqn"
    config_type = DDDQNConfig
    config: DDDQNConfig

    def make_network(self, inputs: Inputs) -> nn.Module:
        """A module from [row, value] to each action's value, as [row, action].

        `inputs.encoder()` makes the layers of `--network`. They give [row, encoder.size].
        """
        return EncodedQNetwork(inputs, self.action_size, self.config.widths())

    def _prepare_optimisers(self) -> None:
        self.optimiser = self._adam(self.network, self.config.learning_rate)
        self.target_network = copy.deepcopy(self.network).requires_grad_(False).eval()

    def _prepare_buffers(self) -> None:
        config = self.config
        seed = int(self.random.integers(2**62))
        self.memory = ReplayBuffer(self.action_size, config.buffer_size, config.batch_size, self.device, seed)
        self.priorities = (
            Priorities(config.buffer_size, config.priority_exponent) if config.prioritised else None
        )
        self._since_update = 0

    def _act(self, decisions: Decisions, eps: float) -> tuple[np.ndarray, Arrays]:
        (values,) = self.outputs(decisions.observation)  # [row, action]
        self.preferences = Preferences("value", values)
        return epsilon_greedy(values, decisions.mask, eps, self.random), {}

    def take_in(self, transitions: Transitions) -> None:
        config = self.config
        self._since_update += len(transitions.slot)
        if config.n_step == 1:
            self._remember(transitions)
        else:
            self.rollout.add(transitions)
            if self.rollout.fresh >= self.rollout.kept:  # Each drain goes over the kept rows again.
                self._remember(self.rollout.drain_n_step(config.n_step))
        updates = distributed.all_reduce_min(self._since_update // config.update_every)
        self._since_update -= updates * config.update_every
        least_fill = min(max(config.buffer_min_size, config.batch_size), config.buffer_size)
        if updates and distributed.all_reduce_min(len(self.memory)) >= least_fill:
            with self._updating():
                self.optimiser.param_groups[0]["lr"] = self._decayed(config.learning_rate)
                for _ in range(updates):
                    self._update()

    def _remember(self, transitions: Transitions) -> None:
        places = self.memory.add_batch(transitions)
        if self.priorities:
            self.priorities.add(places)

    def _update(self) -> None:
        config = self.config
        if self.priorities:
            correction = config.priority_correction + (1 - config.priority_correction) * self.progress
            places, weights = self.priorities.draw(config.batch_size, correction, self.memory.random)
        else:
            places, weights = self.memory.draw(), np.ones(config.batch_size, np.float32)
        losses = self.loss_of(self.memory.rows(places))
        if losses.shape != (len(places),):
            raise KitError(
                f"{type(self).__name__}.loss_of must give a loss for each row. Do not take their mean."
            )
        self._gradient_step((self._tensor(weights) * losses).mean(), self.optimiser, config.max_grad_norm)
        if self.priorities:
            self.priorities.update(places, losses.detach().abs().sqrt().cpu().numpy())
        with torch.no_grad():  # The target network follows slowly.
            for target, online in zip(
                self.target_network.parameters(), self.network.parameters(), strict=True
            ):
                target.lerp_(online, config.tau)
            for copied, buffer in zip(self.target_network.buffers(), self.network.buffers(), strict=True):
                copied.copy_(buffer)

    def loss_of(self, batch: dict[str, Tensor]) -> Tensor:
        """A loss for each row of a batch like `ReplayBuffer.sample_batch`'s. A row spans `n_step`."""
        with torch.no_grad():
            next_values = self.target_network(batch["next_observation"])  # [row, action]
            choosing_values = self.network(batch["next_observation"]) if self.config.double else next_values
            target = q_target(
                batch["reward"], batch["discount"], next_values, choosing_values, batch["next_mask"]
            )
        return (chosen(self.network(batch["observation"]), batch["action"]) - target) ** 2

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
            "priorities": self.priorities and (self.priorities.tree, self.priorities.highest),
        }

    def load_training_state(self, state: dict[str, Any]) -> None:
        super().load_training_state(state)
        self.target_network.load_state_dict(state["target_network"])
        self.memory.restore(state["memory"])
        self._since_update = state["since_update"]
        if self.priorities:
            self.priorities.tree, self.priorities.highest = state["priorities"]

    def save_replay_buffer(self, filename: str | Path) -> None:
        """Write its memory to a file."""
        self.memory.save(filename)

    def load_replay_buffer(self, filename: str | Path) -> None:
        """Replace its memory by that of a file."""
        self.memory.load(filename, self.state_size)
        if self.priorities:
            self.priorities.tree[:] = 0
            self.priorities.add(np.arange(len(self.memory)))

    def test(self) -> None:
        """A self-check that acts and learns once, on a copy."""
        trial, state = self.clone(), np.zeros(self.state_size, np.float32)
        trial.step(0, state, trial.act(0, state), 0.0, state, True)
        if not trial.evaluation_mode and len(trial.memory):
            with trial._updating():
                trial._update()
