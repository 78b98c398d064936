"""Proximal policy optimisation (Schulman et al. 2017, arXiv 1707.06347). All trains share actor and critic.

`_act` samples actions, and `take_in` gathers their transitions. When a rollout is full, `_update`
estimates its advantages, and `_policy_phase` takes gradient steps on `loss_of`.
"""

import copy
import numbers
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor

from reinforcement_learning.common.batches import Decisions, Transitions
from reinforcement_learning.common.settings import Amount, Count, PositiveCount, Share
from reinforcement_learning.errors import KitError
from reinforcement_learning.learners import distributed, losses
from reinforcement_learning.learners.buffers.minibatches import Batch, shuffled_rows, shuffled_sequences
from reinforcement_learning.learners.buffers.replay_buffer import ReplayBuffer
from reinforcement_learning.learners.buffers.rollout import NO_SUCCESSOR, successors, sum_along_trajectories
from reinforcement_learning.learners.hyperparameters import (
    BatchSize,
    BufferSize,
    Hyperparameters,
    RolloutSize,
)
from reinforcement_learning.learners.learner import Arrays, Extras, Learner
from reinforcement_learning.learners.networks.actor_critic import ActorCritic, MovingAverage
from reinforcement_learning.learners.networks.encoders import Inputs
from reinforcement_learning.learners.sampling import (
    Preferences,
    epsilon_greedy,
    masked_softmax,
    sample,
    uniform_over,
)
from reinforcement_learning.observations.parts import Parts

Schedule = Literal["constant", "linear"]


class PPOConfig(Hyperparameters):
    own_loop_defaults: ClassVar[dict[str, Any]] = {
        "rollout_size": 512,
        "batch_size": 128,
        "epochs": 4,
        "learning_rate": 1e-3,
        "entropy_coefficient": 0.02,
    }

    shape_names: ClassVar[tuple[str, ...]] = (*Hyperparameters.shape_names, "recurrent_size")

    gamma: Share = 1.0
    """Discount for each environment step."""
    learning_rate: Amount = 2e-3
    """Adam's step size, at first."""
    batch_size: BatchSize = 1024
    """Transitions in one gradient step."""
    eps_start: Share = 0.0
    """Epsilon, the probability of a random legal action, at first."""
    eps_end: Share = 0.0
    """Epsilon in the end."""
    rollout_size: RolloutSize = 16_384
    """Transitions collected for each update."""
    epochs: PositiveCount = 1
    """Passes over them."""
    gae_lambda: Share = 0.95
    """Applied from one of a train's decisions to its next."""
    clip: Amount = 0.2
    """An update gains nothing from changing an action's probability by more than this share."""
    value_clip: Amount = 0.5
    """Nor from moving a normalised value further than this."""
    value_coefficient: Amount = 0.5
    """Weight of the critic's loss."""
    entropy_coefficient: Amount = 0.003
    """Weight of the bonus for an undecided policy."""
    max_grad_norm: Amount = 0.5
    """0 switches gradient clipping off."""
    learning_rate_schedule: Schedule = "linear"
    """Linear falls to a twentieth over the budget."""
    clip_schedule: Schedule = "constant"
    """Linear falls to a twentieth over the budget."""
    normalise_observations: bool = True
    """Scale each value by its running mean and variance."""
    normalise_returns: bool = True
    """Let the critic predict returns that are scaled likewise."""
    popart: bool = True
    """When that scale moves, adjust the critic so that its predictions stay as they were."""
    greedy: bool = False
    """When it plays without learning, take the likeliest action in place of a sampled one."""
    recurrent_size: Count = Field(default=0, le=2048)
    """Width of a GRU that carries each train's state from one decision to the next. 0 for none."""
    ewma_decay: Share = 0.0
    """Above 0, clip against a moving average of the weights that decays by this at each gradient step."""
    critic: bool = True
    """If False, learn from whole trajectories' returns, kept in a replay memory."""
    buffer_size: BufferSize = 50_000
    """Transitions in that memory."""

    def idle_flags(self) -> dict[str, str]:
        critics = ("gae_lambda", "value_clip", "value_coefficient", "normalise_returns", "popart")
        idle = (
            {"buffer_size": "while PPO has a critic"}
            if self.critic
            else dict.fromkeys(critics, "with --critic False")
        )
        idle |= {} if self.gamma else {"gae_lambda": "with --gamma 0, as under dispatch"}
        idle |= {} if self.normalise_returns else {"popart": "with --normalise-returns False"}
        return super().idle_flags() | idle

    @model_validator(mode="after")
    def _check_memory(self) -> Self:
        if self.recurrent_size and not self.critic:
            raise KitError(
                "--recurrent-size needs whole sequences, which --critic False does not keep. Drop one."
            )
        return self


class PPOAgent(Learner):
    """Proximal policy optimisation. `in_parameters` has its flags, as a dict or as an object's attributes.

    Attributes:
        config: Its flags, as attributes.
        network: What `make_network` has made.
        clip: The flag of that name, as its schedule has it now.
    """

    algorithm = "ppo"
    config_type = PPOConfig
    samples_actions = True
    config: PPOConfig
    network: ActorCritic

    def __init__(
        self,
        state_size: int,
        action_size: int,
        num_agents: Any = None,
        in_parameters: Any = None,
        evaluation_mode: bool = False,
        parts: Parts | None = None,
    ) -> None:
        """`num_agents` is accepted for the starter kit's sake. Any number of trains may play."""
        if not isinstance(num_agents, numbers.Real | None):
            raise KitError("The third argument of PPOAgent is num_agents. Pass settings as in_parameters=...")
        super().__init__(state_size, action_size, in_parameters, evaluation_mode, parts)
        self.on_policy_batch, self.clip = self.config.rollout_size, self.config.clip

    @property
    def hidden_width(self) -> int:
        return self.network.recurrent_size * (1 if self.network.critic_recurrent is None else 2)

    @cached_property
    def extras(self) -> Extras:
        return Extras(log_prob=(), hidden=(self.hidden_width,))

    def make_network(self, inputs: Inputs) -> ActorCritic:
        """A subclass may replace the `actor` or the `critic` of its parent's."""
        return ActorCritic(inputs, self.action_size, self.config.hidden_size, self.config.recurrent_size)

    def _prepare_optimisers(self) -> None:
        config = self.config
        self.optimiser = self._adam(self.network, config.learning_rate)
        self.proximal = MovingAverage(self.network, config.ewma_decay) if config.ewma_decay else None

    def _prepare_buffers(self) -> None:
        config = self.config
        self.memory = ReplayBuffer(
            self.action_size, config.buffer_size, config.batch_size, self.device, seed=0
        )

    def _act(self, decisions: Decisions, eps: float) -> tuple[np.ndarray, Arrays]:
        hidden = self.hidden.read(decisions.slot)  # [row, hidden_width]
        logits, *next_hidden = self.outputs(decisions.observation, hidden)  # [row, action]
        if next_hidden:
            self.hidden.write(decisions.slot, next_hidden[0])
        probabilities = masked_softmax(logits, decisions.mask)
        self.preferences = Preferences("probability", probabilities)
        if eps > 0:
            probabilities = (1 - eps) * probabilities + eps * uniform_over(decisions.mask)
        if self.config.greedy and self.evaluation_mode:
            actions = epsilon_greedy(logits, decisions.mask, eps, self.random)
        else:
            actions = sample(probabilities, self.random)
        log_prob = np.log(probabilities[np.arange(len(actions)), actions])  # [row]
        return actions, {"log_prob": log_prob, "hidden": hidden}

    def take_in(self, transitions: Transitions) -> None:
        self.rollout.add(transitions)
        if distributed.all_reduce_min(self.rollout.fresh) >= self.config.rollout_size:
            with self._updating():
                self._update()

    def _update(self) -> None:
        if self.config.critic:
            transitions = self.rollout.drain()
            successor = successors(transitions)  # [row]: the row of the same train's next decision
            self._policy_phase(self._with_advantages(transitions, successor), successor)
        else:  # Whole trajectories' returns take the advantages' place.
            transitions, returns = self.rollout.drain_trajectories()
            self.memory.extend(returns=returns, **self._as_played(transitions))
            if distributed.all_reduce_min(len(self.memory)) > 0:
                batch = self.memory.rows(self.random.permutation(len(self.memory)))
                self._policy_phase({**batch, "advantage": losses.standardised(batch["returns"])}, None)
        if self.config.normalise_observations:  # Afterwards, so that the update saw what the actor had seen.
            self.network.observations.update(self._tensor(transitions.observation))

    def _as_played(self, transitions: Transitions) -> Arrays:
        return {
            "observation": transitions.observation,  # [row, value]
            "mask": transitions.mask,  # [row, action]
            "action": transitions.action,  # [row]
            **self.extras.of(transitions.note),
        }

    @torch.no_grad()
    def _with_advantages(self, transitions: Transitions, successor: np.ndarray) -> Batch:
        """Generalised advantage estimation (GAE), along each train's own trajectory."""
        network = self.network
        batch = {name: self._tensor(array) for name, array in self._as_played(transitions).items()}
        value, next_hidden = network.estimate(batch["observation"], batch["hidden"])  # [row], [row, width]

        # Most next states are rows of this rollout too, and have their values already.
        next_value = value[self._tensor(successor)]  # [row]
        is_last = successor == NO_SUCCESSOR
        last_rows, beyond = self._tensor(is_last), self._tensor(transitions.next_observation[is_last])
        next_value[last_rows] = network.estimate(beyond, next_hidden[last_rows])[0]

        reward, discount = transitions.reward, transitions.discount  # [row]. The discount is 0 at an end.
        td_errors = reward + discount * next_value.cpu().numpy() - value.cpu().numpy()
        advantage = self._tensor(
            sum_along_trajectories(td_errors, discount * self.config.gae_lambda, successor)
        )

        target = value + advantage  # [row]
        if self.config.normalise_returns:
            network.update_returns(target, self.config.popart)
        self._metrics["explained_variance"] = losses.explained_variance(value, target).item()
        return {**batch, "advantage": losses.standardised(advantage), "value": value, "target": target}

    def _policy_phase(self, batch: Batch, successor: np.ndarray | None) -> None:
        config = self.config
        self.clip = self._scheduled(config.clip, config.clip_schedule)
        learning_rate = self._scheduled(config.learning_rate, config.learning_rate_schedule)
        self.optimiser.param_groups[0]["lr"] = learning_rate
        # On stale data, as from workers, the clip is centred on the policy that the update starts from.
        centre = self.proximal.network if self.proximal else None
        if centre is None and self.data_is_stale:
            centre = copy.deepcopy(self.network).requires_grad_(False).eval()
        for _ in range(config.epochs):
            for minibatch in self._minibatches(batch, successor, config.batch_size):
                minibatch["proximal"] = (
                    minibatch["log_prob"] if centre is None else self._under(centre, minibatch)
                )
                self._gradient_step(self.loss_of(minibatch), self.optimiser, config.max_grad_norm)
                if self.proximal:
                    self.proximal.update(self.network)
        self._metrics |= {"learning_rate": learning_rate, "clip": self.clip}

    def _under(self, centre: ActorCritic, batch: Batch) -> Tensor:
        """The actions' log-probabilities under another network."""
        inputs = self.network.observations(batch["observation"]), batch["hidden"], batch.get("step_sizes")
        logits = centre.actor(centre.actor_features(*inputs))
        return losses.chosen(losses.masked_log_softmax(logits, batch["mask"]), batch["action"])

    def _minibatches(self, batch: Batch, successor: np.ndarray | None, size: int) -> Iterator[Batch]:
        if self.config.recurrent_size and successor is not None:
            return shuffled_sequences(batch, successor, size, self.random)
        return shuffled_rows(batch, size, self.random)

    def loss_of(self, batch: Batch) -> Tensor:
        """One number for a dict of tensors with a row for each transition.

        It has `observation`, `mask`, `action` and `advantage`, the critic's `value` and `target`, and the
        action's log-probability when it was taken (`log_prob`) and where the clip is centred (`proximal`).
        """
        config, network = self.config, self.network
        log_probabilities, value = self.predict(batch)
        taken = losses.chosen(log_probabilities, batch["action"])  # [row]
        behaviour, proximal = batch["log_prob"], batch["proximal"]
        policy_loss = losses.clipped_policy_loss(taken, proximal, behaviour, batch["advantage"], self.clip)
        entropy = losses.entropy(log_probabilities)
        is_clipped = ((taken.detach() - proximal).exp() - 1).abs() > self.clip
        kl = losses.approximate_kl(taken.detach() - behaviour)
        self.log(policy_loss=policy_loss, entropy=entropy, kl=kl, clip_fraction=is_clipped.float().mean())
        loss = policy_loss - config.entropy_coefficient * entropy
        if config.critic:
            old_value, target = map(network.returns, (batch["value"], batch["target"]))  # Normalised.
            value_loss = losses.clipped_value_loss(value, old_value, target, config.value_clip)
            self.log(value_loss=value_loss)
            loss = loss + config.value_coefficient * value_loss
        return loss

    def predict(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Log-probabilities as [row, action], and values on the scale of `network.returns(target)`."""
        inputs = self.network.observations(batch["observation"]), batch["hidden"], batch.get("step_sizes")
        logits, value = self.network.heads(*self.network.features(*inputs))
        return losses.masked_log_softmax(logits, batch["mask"]), value

    def _scheduled(self, value: float, schedule: Schedule) -> float:
        return self._decayed(value) if schedule == "linear" else value

    def load_weights(self, weights: dict[str, Any]) -> None:
        super().load_weights(weights)
        if not self.evaluation_mode and self.proximal:
            self.proximal.reset(self.network)

    def training_state(self) -> dict[str, Any]:
        return {
            **super().training_state(),
            "memory": self.memory.state(),
            "proximal": self.proximal and self.proximal.state(),
        }

    def load_training_state(self, state: dict[str, Any]) -> None:
        super().load_training_state(state)
        self.memory.restore(state["memory"])
        if self.proximal:
            self.proximal.restore(state["proximal"])
