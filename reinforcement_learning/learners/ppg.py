"""Phasic policy gradient (Cobbe et al. 2020, arXiv 2009.04416): PPO, with an auxiliary phase now and then."""

import copy
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator
from torch import Tensor

from reinforcement_learning.common.settings import Amount, PositiveCount, Share
from reinforcement_learning.errors import KitError
from reinforcement_learning.learners import losses
from reinforcement_learning.learners.buffers.minibatches import Batch, joined
from reinforcement_learning.learners.hyperparameters import BatchSize
from reinforcement_learning.learners.networks.actor_critic import PhasicActorCritic
from reinforcement_learning.learners.networks.encoders import Inputs
from reinforcement_learning.learners.ppo import PPOAgent, PPOConfig


class PPGConfig(PPOConfig):
    stored_only: ClassVar[tuple[str, ...]] = ("separate_encoders",)

    architecture: Literal["dual", "shared", "detach"] = "dual"
    """The value head has a tower of its own, shares the policy's, or reads it without training it."""
    separate_encoders: bool = True
    """With dual and --recurrent-size: the critic has a GRU of its own, and does not train the policy's."""

    policy_iterations: PositiveCount = Field(default=16, le=1024)
    """PPO updates before each auxiliary phase."""
    auxiliary_epochs: PositiveCount = 2
    """Passes of an auxiliary phase over the stored rollouts."""
    auxiliary_batch_size: BatchSize = 2048
    """Transitions in one of its gradient steps."""
    auxiliary_learning_rate: Amount = 1e-3
    """The step size of its own Adam, at first."""
    auxiliary_beta1: Share = 0.9
    """That Adam's decay of the mean gradient."""
    auxiliary_beta2: Share = 0.999
    """That Adam's decay of the mean squared gradient."""
    auxiliary_max_grad_norm: Amount = 0.5
    """Its gradient clipping. 0 switches that off."""
    true_value_coefficient: Amount = 1.0
    """Weight of the value head's loss in that phase."""
    auxiliary_value_coefficient: Amount = 1.0
    """Weight of the auxiliary head's loss."""
    clone_coefficient: Amount = 4.0
    """Weight of the KL divergence from the policy as it was before the phase."""

    @model_validator(mode="after")
    def _check_phases(self) -> Self:
        if not self.critic:
            raise KitError("ppg cannot do without a critic. Leave out --critic False, or use --policy ppo.")
        if max(self.auxiliary_beta1, self.auxiliary_beta2) == 1:
            raise KitError("--auxiliary-beta1 and --auxiliary-beta2 cannot be 1. Give a number below it.")
        return self


class PPGAgent(PPOAgent):
    """Phasic policy gradient. It has the members of `PPOAgent`."""

    algorithm = "ppg"
    config_type = PPGConfig
    config: PPGConfig
    network: PhasicActorCritic

    def make_network(self, inputs: Inputs) -> PhasicActorCritic:
        config = self.config
        sizes = self.action_size, config.hidden_size, config.recurrent_size
        return PhasicActorCritic(inputs, *sizes, config.architecture, config.separate_encoders)

    def _prepare_optimisers(self) -> None:
        super()._prepare_optimisers()
        betas = (self.config.auxiliary_beta1, self.config.auxiliary_beta2)
        self.auxiliary_optimiser = self._adam(self.network, self.config.auxiliary_learning_rate, betas)

    def _prepare_buffers(self) -> None:
        super()._prepare_buffers()
        self.stored: list[tuple[Batch, np.ndarray | None]] = []

    def _policy_phase(self, batch: Batch, successor: np.ndarray | None) -> None:
        super()._policy_phase(batch, successor)
        self.stored.append(
            ({name: batch[name] for name in ("observation", "mask", "hidden", "target")}, successor)
        )
        if len(self.stored) >= self.config.policy_iterations:
            self._auxiliary_phase()

    def _auxiliary_phase(self) -> None:
        config, network = self.config, self.network
        learning_rate = self._scheduled(config.auxiliary_learning_rate, config.learning_rate_schedule)
        self.auxiliary_optimiser.param_groups[0]["lr"] = learning_rate
        before = copy.deepcopy(network).requires_grad_(False).eval()
        batch, successor = joined(self.stored)
        for _ in range(config.auxiliary_epochs):
            for minibatch in self._minibatches(batch, successor, config.auxiliary_batch_size):
                loss = self.auxiliary_loss_of(minibatch, before)
                self._gradient_step(loss, self.auxiliary_optimiser, config.auxiliary_max_grad_norm)
        self.stored = []
        if self.proximal:  # The phase has moved the weights far, and their average means nothing.
            self.proximal.reset(network)

    def auxiliary_loss_of(self, batch: Batch, before: PhasicActorCritic) -> Tensor:
        """Of the auxiliary phase. `before` is the network as that phase found it."""
        config, network = self.config, self.network
        inputs = network.observations(batch["observation"]), batch["hidden"], batch.get("step_sizes")
        logits, value, auxiliary_value = network.all_heads(*network.features(*inputs))  # The values: [row]
        old_logits = before.actor(before.actor_features(*inputs))  # [row, action]
        target = network.returns(batch["target"])
        true_loss = losses.value_loss(value, target)
        auxiliary_loss = losses.value_loss(auxiliary_value, target)
        old, new = (losses.masked_log_softmax(own, batch["mask"]) for own in (old_logits, logits))
        kl = losses.kl_divergence(old, new)
        self.log(true_value_loss=true_loss, auxiliary_value_loss=auxiliary_loss, clone_kl=kl)
        return (
            config.true_value_coefficient * true_loss
            + config.auxiliary_value_coefficient * auxiliary_loss
            + config.clone_coefficient * kl
        )

    def training_state(self) -> dict[str, Any]:
        return {**super().training_state(), "stored": self.stored}

    def load_training_state(self, state: dict[str, Any]) -> None:
        super().load_training_state(state)
        self.stored = [
            ({name: column.to(self.device) for name, column in batch.items()}, successor)
            for batch, successor in state["stored"]
        ]
