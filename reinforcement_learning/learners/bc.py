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
from reinforcement_learning.learners.learner import Arrays, Extras, Learner, mean_of_reports
from reinforcement_learning.learners.networks.actor_critic import ActorCritic
from reinforcement_learning.learners.networks.encoders import Inputs
from reinforcement_learning.learners.sampling import masked_softmax, sample, uniform_over
from reinforcement_learning.policy import Preferences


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


class BCPolicy(Learner):
    algorithm = "bc"
    config_type = BCConfig
    samples_actions = True
    config: BCConfig
    network: ActorCritic

    @property
    def teacher(self) -> str:  # type: ignore[override]
        return self.config.teacher

    @cached_property
    def extras(self) -> Extras:  # type: ignore[override]
        return Extras(label=())

    def _new_network(self, inputs: Inputs) -> ActorCritic:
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

    def _learn(self, transitions: Transitions) -> None:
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
        reports = []
        for _ in range(distributed.all_reduce_min(math.ceil(config.reuse * len(labels) / config.batch_size))):
            loss, report = self.loss_of(memory.rows(memory.draw()))
            self._gradient_step(loss, self.optimiser, config.max_grad_norm)
            reports.append(report)
        self._metrics |= mean_of_reports(reports) | {"teacher_share": self.teachers_share()}

    def loss_of(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        network, labelled = self.network, batch["action"] != NO_LABEL
        features = network.features(network.observations(batch["observation"]), hidden=torch.empty(0))
        logits, value = network.heads(*features)  # [row, action], [row]
        log_probabilities = losses.masked_log_softmax(logits, batch["mask"])
        report = {
            "imitation_loss": losses.cross_entropy(log_probabilities, batch["action"], labelled),
            "value_loss": losses.value_loss(value, network.returns(batch["returns"])),
            "agreement": (log_probabilities.argmax(dim=1) == batch["action"]).sum()
            / labelled.sum().clamp(min=1),
        }
        loss = report["imitation_loss"] + 0.5 * report["value_loss"]
        return loss, {name: number.detach() for name, number in report.items()}

    def training_state(self) -> dict[str, Any]:
        return {**super().training_state(), "memory": self.memory.state()}

    def load_training_state(self, state: dict[str, Any]) -> None:
        super().load_training_state(state)
        self.memory.restore(state["memory"])
