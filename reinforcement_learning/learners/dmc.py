"""Deep Monte-Carlo, as in DouZero (Zha et al. 2021, arXiv 2106.06135): regress on whole returns."""

import math
import time
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import Field
from torch import Tensor, nn

from reinforcement_learning.common.batches import Decisions, Transitions
from reinforcement_learning.common.settings import Amount, Count, PositiveAmount, Share
from reinforcement_learning.learners import distributed
from reinforcement_learning.learners.buffers.minibatches import Batch
from reinforcement_learning.learners.buffers.replay_buffer import ReplayBuffer
from reinforcement_learning.learners.hyperparameters import BufferSize, Hyperparameters, RolloutSize
from reinforcement_learning.learners.learner import Arrays, Extras, Learner
from reinforcement_learning.learners.networks.encoders import Inputs
from reinforcement_learning.learners.networks.values import ROLES, RoleScorers
from reinforcement_learning.learners.sampling import Preferences, epsilon_greedy
from reinforcement_learning.observations.parts import Parts


class DMCConfig(Hyperparameters):
    gamma: Share = 1.0
    """Discount for each environment step."""
    eps_start: Share = 0.3
    """Epsilon, the probability of a random legal action, at first."""
    eps_end: Share = 0.02
    """Epsilon in the end."""
    rollout_size: RolloutSize = 16_384
    """Transitions between updates. An update uses the trajectories that have ended since the last."""
    buffer_size: BufferSize = 200_000
    """Transitions that each role keeps."""
    reuse: PositiveAmount = 2.0
    """How often a transition is learned from, on average."""
    history: Count = Field(default=0, le=1024)
    """An LSTM also reads this many of the train's last decisions. Each transition then stores them too."""
    max_grad_norm: Amount = 10.0
    """0 switches gradient clipping off."""


class DMCPolicy(Learner):
    """Deep Monte-Carlo. It is made and used as `DDDQNPolicy` is."""

    algorithm = "dmc"
    config_type = DMCConfig
    remembers_actions = True
    config: DMCConfig
    network: RoleScorers

    def __init__(
        self,
        state_size: int,
        action_size: int,
        in_parameters: Any = None,
        evaluation_mode: bool = False,
        departure_feature: int | None = None,
        parts: Parts | None = None,
    ) -> None:
        """`departure_feature` is the value that is positive off the map. Without one, all is routing."""
        self._departure_feature = departure_feature
        super().__init__(state_size, action_size, in_parameters, evaluation_mode, parts)

    @property
    def hidden_width(self) -> int:
        return self.config.history * (len(self.parts["own"].features) + self.action_size)

    @cached_property
    def extras(self) -> Extras:
        return Extras(history=(self.hidden_width,)) if self.config.history else Extras()

    def make_network(self, inputs: Inputs) -> RoleScorers:
        config = self.config
        return RoleScorers(
            inputs, self.action_size, config.hidden_size, self._departure_feature, config.history
        )

    def _prepare_optimisers(self) -> None:
        self.optimisers = {
            role: self._adam(self.network.scorers[role], self.config.learning_rate) for role in ROLES
        }

    def _prepare_buffers(self) -> None:
        sizes = self.action_size, self.config.buffer_size, self.config.batch_size
        self.memories = {
            role: ReplayBuffer(*sizes, self.device, int(self.random.integers(2**62))) for role in ROLES
        }
        self._last_update = time.perf_counter()

    def _act(self, decisions: Decisions, eps: float) -> tuple[np.ndarray, Arrays]:
        history = self.hidden.read(decisions.slot)  # [row, hidden_width]
        values, *next_history = self.outputs(decisions.observation, history)  # [row, action]
        self.preferences = Preferences("value", values)
        actions = epsilon_greedy(values, decisions.mask, eps, self.random)
        if next_history:
            self.hidden.write(decisions.slot, next_history[0], ending=np.eye(self.action_size)[actions])
        return actions, {"history": history}

    def take_in(self, transitions: Transitions) -> None:
        self.rollout.add(transitions)
        if distributed.all_reduce_min(self.rollout.fresh) >= self.config.rollout_size:
            with self._updating():
                self._update()

    def _update(self) -> None:
        transitions, returns = self.rollout.drain_trajectories()  # returns: [row]
        departing = self.network.is_departure(self._tensor(transitions.observation)).cpu().numpy()
        seconds, self._last_update = time.perf_counter() - self._last_update, time.perf_counter()
        for role, rows in zip(ROLES, (departing, ~departing), strict=True):
            observation = transitions.observation[rows]
            history = self.extras.of(transitions.note[rows])
            self.memories[role].extend(
                observation=observation, action=transitions.action[rows], returns=returns[rows], **history
            )
            self.network.scorers[role].observations.update(self._tensor(observation))
            self._fit(role, len(observation))
            self._metrics[f"{role}_decisions_per_second"] = len(observation) / seconds

    def _fit(self, role: str, fresh: int) -> None:
        """An episode's unfinished trajectories all end at once, so fresh rows are mixed with older ones."""
        config, optimiser, memory = self.config, self.optimisers[role], self.memories[role]
        optimiser.param_groups[0]["lr"] = self._decayed(config.learning_rate)
        for _ in range(distributed.all_reduce_min(math.ceil(config.reuse * fresh / config.batch_size))):
            batch = memory.rows(memory.draw())
            loss = self.loss_of(batch, role)
            self._gradient_step(loss, optimiser, config.max_grad_norm)
            self.log(**{f"{role}_loss": loss, f"{role}_return": batch["returns"].mean()})

    def loss_of(self, batch: Batch, role: str) -> Tensor:
        """One number, from `observation`, `action` and `returns`. The role is `departure` or `routing`."""
        scores = self.network.scorers[role].score(batch["observation"], batch["action"], batch.get("history"))
        return nn.functional.mse_loss(scores, batch["returns"])  # Both [row]

    def training_state(self) -> dict[str, Any]:
        memories = {role: memory.state() for role, memory in self.memories.items()}
        return {**super().training_state(), "memories": memories}

    def load_training_state(self, state: dict[str, Any]) -> None:
        super().load_training_state(state)
        for role, memory in self.memories.items():
            memory.restore(state["memories"][role])
