"""Proximal policy optimisation, with one actor and one critic shared by all trains."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from reinforcement_learning.policies import losses
from reinforcement_learning.policies.hyperparameters import Hyperparameters
from reinforcement_learning.policies.learner import Learner
from reinforcement_learning.policies.networks import ActorCritic
from reinforcement_learning.policies.rollout import NO_SUCCESSOR, Rollout, successors, sum_along_journeys
from reinforcement_learning.policies.sampling import masked_softmax, sample, uniform_over
from reinforcement_learning.policy import Decisions, Transitions

Schedule = Literal["constant", "linear"]


@dataclass(kw_only=True)
class PPOConfig(Hyperparameters):
    positive = (*Hyperparameters.positive, "rollout_size", "epochs")
    at_most_one = (*Hyperparameters.at_most_one, "gae_lambda")

    gamma: float = 1.0
    batch_size: int = 2048
    eps_start: float = 0.0
    eps_end: float = 0.0
    rollout_size: int = 32_768
    """Transitions collected for each update."""
    epochs: int = 2
    """Passes over them."""
    gae_lambda: float = 0.95
    """Applied from one of a train's decisions to its next."""
    clip: float = 0.2
    value_clip: float = 0.5
    value_coefficient: float = 0.5
    entropy_coefficient: float = 0.01
    max_grad_norm: float = 0.5
    """0 switches gradient clipping off."""
    learning_rate_schedule: Schedule = "linear"
    """Linear falls to a twentieth over the budget."""
    clip_schedule: Schedule = "constant"
    normalise_observations: bool = True
    normalise_returns: bool = True


class Batch(NamedTuple):
    observation: Tensor  # normalised
    mask: Tensor
    action: Tensor
    log_probability: Tensor  # of the action, when it was taken
    advantage: Tensor
    value: Tensor  # normalised, before the update
    target: Tensor  # normalised


class PPOAgent(Learner):
    algorithm = "ppo"
    config_type = PPOConfig
    config: PPOConfig
    network: ActorCritic
    note_size = 1  # The log-probability of the action taken.

    def __init__(
        self,
        state_size: int,
        action_size: int,
        num_agents: int | None = None,
        in_parameters: Any = None,
        evaluation_mode: bool = False,
    ) -> None:
        """`num_agents` is accepted for the starter kit's sake. Any number of trains may play."""
        super().__init__(state_size, action_size, in_parameters, evaluation_mode)

    def _new_network(self) -> ActorCritic:
        return ActorCritic(self.state_size, self.action_size, self.config.hidden_size)

    def _prepare_to_learn(self) -> None:
        super()._prepare_to_learn()
        self.rollout = Rollout()

    def _choose(self, decisions: Decisions, eps: float) -> np.ndarray:
        probabilities = masked_softmax(self._outputs(decisions.observation), decisions.mask)
        if eps > 0:
            probabilities = (1 - eps) * probabilities + eps * uniform_over(decisions.mask)
        actions = sample(probabilities, self.random)
        if decisions.note is not None:
            decisions.note[:, 0] = np.log(probabilities[np.arange(len(actions)), actions])
        return actions

    def _note_for(self, decision: Decisions, action: int) -> np.ndarray:
        probability = masked_softmax(self._outputs(decision.observation), decision.mask)[:, [action]]
        return np.log(probability.clip(min=1e-8))

    def _learn(self, transitions: Transitions) -> None:
        self.rollout.add(transitions)
        if len(self.rollout) >= self.config.rollout_size:
            self.update()

    def update(self) -> None:
        """Learn from the transitions collected so far, and forget them."""
        if len(self.rollout) == 0:
            return
        config, transitions = self.config, self.rollout.drain()
        batch = self._prepare(transitions)
        clip = self._scheduled(config.clip, config.clip_schedule)
        learning_rate = self._scheduled(config.learning_rate, config.learning_rate_schedule)
        self.optimiser.param_groups[0]["lr"] = learning_rate

        reports = []
        for _ in range(config.epochs):
            order = self._tensor(self.random.permutation(len(batch.action)))
            for rows in order.tensor_split(max(len(order) // config.batch_size, 1)):
                loss, report = self.loss_of(Batch(*(column.index_select(0, rows) for column in batch)), clip)
                self._descend(loss, self.optimiser, config.max_grad_norm)
                reports.append(report)
        if config.normalise_observations:  # Afterwards, so that the update saw what the actor had seen.
            self.network.observations.update(self._tensor(transitions.observation))

        self._metrics = {name: float(np.mean([report[name] for report in reports])) for name in reports[0]}
        self._metrics["explained_variance"] = losses.explained_variance(batch.value, batch.target).item()
        self._metrics |= {"learning_rate": learning_rate, "clip": clip}

    @torch.no_grad()
    def _prepare(self, transitions: Transitions) -> Batch:
        network = self.network
        observation = network.observations(self._tensor(transitions.observation))
        value = self._values(observation)
        successor = successors(transitions)
        next_value = value[successor]
        cut = successor == NO_SUCCESSOR
        next_value[cut] = self._values(network.observations(self._tensor(transitions.next_observation[cut])))
        errors = transitions.reward + transitions.discount * next_value - value
        advantage = sum_along_journeys(errors, transitions.discount * self.config.gae_lambda, successor)

        old_value, target = self._tensor(value)[:, None], self._tensor(value + advantage)[:, None]
        if self.config.normalise_returns:
            network.returns.update(target)
        return Batch(
            observation=observation,
            mask=self._tensor(transitions.mask),
            action=self._tensor(transitions.action),
            log_probability=self._tensor(transitions.note[:, 0]),
            advantage=self._tensor((advantage - advantage.mean()) / (advantage.std() + 1e-8)),
            value=network.returns(old_value)[:, 0],
            target=network.returns(target)[:, 0],
        )

    def _values(self, observation: Tensor) -> np.ndarray:
        # In pieces that fit the processor's cache.
        values = torch.cat([self.network.critic(piece) for piece in observation.split(2048)])
        return self.network.returns.invert(values)[:, 0].cpu().numpy()

    def loss_of(self, batch: Batch, clip: float) -> tuple[Tensor, dict[str, float]]:
        config = self.config
        log_probabilities = losses.masked_log_softmax(self.network.actor(batch.observation), batch.mask)
        log_ratio = losses.chosen(log_probabilities, batch.action) - batch.log_probability
        value = self.network.critic(batch.observation)[:, 0]

        policy_loss = losses.clipped_policy_loss(log_ratio, batch.advantage, clip)
        value_loss = losses.clipped_value_loss(value, batch.value, batch.target, config.value_clip)
        entropy = losses.entropy(log_probabilities)
        loss = policy_loss + config.value_coefficient * value_loss - config.entropy_coefficient * entropy
        with torch.no_grad():
            report = {
                "policy_loss": policy_loss.item(),
                "value_loss": value_loss.item(),
                "entropy": entropy.item(),
                "kl": losses.approximate_kl(log_ratio).item(),
                "clip_fraction": ((log_ratio.exp() - 1).abs() > clip).float().mean().item(),
            }
        return loss, report

    def _scheduled(self, value: float, schedule: Schedule) -> float:
        return value * (1 - 0.95 * self.progress) if schedule == "linear" else value

    def training_state(self) -> dict[str, Any]:
        return {**super().training_state(), "rollout": self.rollout.state()}

    def load_training_state(self, state: dict[str, Any]) -> None:
        super().load_training_state(state)
        self.rollout.restore(state["rollout"])
