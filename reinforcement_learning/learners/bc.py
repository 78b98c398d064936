"""Behaviour cloning with DAgger (Ross et al. 2011, arXiv 1011.0686).

A teacher labels every decision. At first it drives, and then more and more the learner does, so that the
labels cover the states that the learner's own mistakes lead to. The network is PPO's, critic included, so
that PPO can go on from it.
"""

import math
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from reinforcement_learning.common.batches import NO_LABEL, Decisions, Transitions
from reinforcement_learning.common.settings import Amount, PositiveAmount, Share
from reinforcement_learning.errors import KitError
from reinforcement_learning.learners import distributed, losses
from reinforcement_learning.learners.buffers.minibatches import Batch
from reinforcement_learning.learners.buffers.replay_buffer import ReplayBuffer
from reinforcement_learning.learners.hyperparameters import BufferSize, Hyperparameters, RolloutSize
from reinforcement_learning.learners.learner import Arrays, Extras, Learner
from reinforcement_learning.learners.networks.actor_critic import ActorCritic
from reinforcement_learning.learners.networks.encoders import Inputs
from reinforcement_learning.learners.sampling import Preferences, masked_softmax, sample, uniform_over


class BCConfig(Hyperparameters):
    # A teacher is slow, and episodes should still end many times in a run.
    run_defaults: ClassVar[dict[str, Any]] = {"concurrent_trains": 1024}

    teacher: str = "planner"
    """The POLICY to imitate."""
    teacher_share: Share = 1.0
    """The share of decisions in which the teacher drives, at first."""

    teacher_fraction: Share = 0.5
    """Share of the budget over which that falls to 0."""
    gamma: Share = 1.0
    """Discount for each environment step, for the critic."""

    eps_start: Share = 0.0
    """Epsilon, the probability of a random legal action, at first."""
    eps_end: Share = 0.0
    """Epsilon in the end."""

    rollout_size: RolloutSize = 2048
    """Transitions between updates."""
    buffer_size: BufferSize = 300_000
    """Labelled decisions that are kept."""

    reuse: PositiveAmount = 8.0
    """How often a decision is learned from, on average."""
    max_grad_norm: Amount = 1.0
    """0 switches gradient clipping off."""

    def idle_flags(self) -> dict[str, str]:
        return super().idle_flags() | (
            {} if self.teacher_share else {"teacher_fraction": "with --teacher-share 0"}
        )


class BCPolicy(Learner):
    """Behaviour cloning, from the labels of a teacher."""

    algorithm = "bc"
    config_type = BCConfig
    samples_actions = True
    config: BCConfig
    network: ActorCritic

    @cached_property
    def extras(self) -> Extras:
        return Extras(label=())

    def make_network(self, inputs: Inputs) -> ActorCritic:
        return ActorCritic(inputs, self.action_size, self.config.hidden_size)

    def _prepare_optimisers(self) -> None:
        self.optimiser = self._adam(self.network, self.config.learning_rate)

    def _prepare_buffers(self) -> None:
        sizes = self.action_size, self.config.buffer_size, self.config.batch_size
        self.memory = ReplayBuffer(*sizes, self.device, int(self.random.integers(2**62)))

    def teachers_share(self) -> float:
        config = self.config
        return (
            config.teacher_share * (1 - self.progress / config.teacher_fraction)
            if self.progress < config.teacher_fraction
            else 0.0
        )

    def _act(self, decisions: Decisions, eps: float) -> tuple[np.ndarray, Arrays]:
        (logits,) = self.outputs(decisions.observation)  # [row, action]
        probabilities = masked_softmax(logits, decisions.mask)
        self.preferences = Preferences("probability", probabilities)
        actions = sample((1 - eps) * probabilities + eps * uniform_over(decisions.mask), self.random)
        if decisions.note is None:  # It only plays.
            return actions, {}
        if (label := decisions.label) is None:
            raise KitError(
                "bc learns from a teacher's labels, and these decisions have none. Train it with --policy bc."
            )
        follows = (self.random.random(len(actions)) < self.teachers_share()) & (label != NO_LABEL)
        return np.where(follows, label, actions), {"label": label}

    def take_in(self, transitions: Transitions) -> None:
        self.rollout.add(transitions)
        if distributed.all_reduce_min(self.rollout.fresh) >= self.config.rollout_size:
            with self._updating():
                self._update()

    def _update(self) -> None:
        config, network, memory = self.config, self.network, self.memory
        transitions, returns = self.rollout.drain_trajectories()
        labels = self.extras.of(transitions.note)["label"].astype(np.int64)  # [row]
        memory.extend(
            observation=transitions.observation, mask=transitions.mask, action=labels, returns=returns
        )
        network.observations.update(self._tensor(transitions.observation))
        network.update_returns(self._tensor(returns), keep_predictions=True)
        self.optimiser.param_groups[0]["lr"] = self._decayed(config.learning_rate)
        for _ in range(distributed.all_reduce_min(math.ceil(config.reuse * len(labels) / config.batch_size))):
            self._gradient_step(
                self.loss_of(memory.rows(memory.draw())), self.optimiser, config.max_grad_norm
            )
        self._metrics["teacher_share"] = self.teachers_share()

    def loss_of(self, batch: Batch) -> Tensor:
        """One number, from `observation`, `mask`, `returns`, and the teacher's `action`, or -1."""
        network, labelled = self.network, batch["action"] != NO_LABEL
        features = network.features(network.observations(batch["observation"]), hidden=torch.empty(0))
        logits, value = network.heads(*features)  # [row, action], [row]
        log_probabilities = losses.masked_log_softmax(logits, batch["mask"])
        imitation_loss = losses.cross_entropy(log_probabilities, batch["action"], labelled)
        value_loss = losses.value_loss(value, network.returns(batch["returns"]))
        agreement = (log_probabilities.argmax(dim=1) == batch["action"]).sum() / labelled.sum().clamp(min=1)
        self.log(imitation_loss=imitation_loss, value_loss=value_loss, agreement=agreement)
        return imitation_loss + 0.5 * value_loss

    def training_state(self) -> dict[str, Any]:
        return {**super().training_state(), "memory": self.memory.state()}

    def load_training_state(self, state: dict[str, Any]) -> None:
        super().load_training_state(state)
        self.memory.restore(state["memory"])
