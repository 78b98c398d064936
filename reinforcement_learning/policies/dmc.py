"""Deep Monte-Carlo, as in DouZero (Zha et al. 2021, arXiv 2106.06135): regress on whole journeys' returns."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, nn

from reinforcement_learning.policies import ranks
from reinforcement_learning.policies.hyperparameters import Hyperparameters
from reinforcement_learning.policies.learner import Learner, mean_of_reports
from reinforcement_learning.policies.minibatches import Batch, select, shuffled_rows
from reinforcement_learning.policies.networks import ROLES, RoleScorers
from reinforcement_learning.policies.rollout import Rollout
from reinforcement_learning.policy import Transitions


@dataclass(kw_only=True)
class DMCConfig(Hyperparameters):
    positive = (*Hyperparameters.positive, "rollout_size", "epochs")

    gamma: float = 1.0
    """Discount for each environment step."""
    eps_start: float = 0.3
    eps_end: float = 0.02
    rollout_size: int = 16_384
    """Transitions between updates. An update uses the journeys that have ended since the last."""
    epochs: int = 1
    max_grad_norm: float = 10.0
    """0 switches gradient clipping off."""


class DMCPolicy(Learner):
    algorithm = "dmc"
    config_type = DMCConfig
    config: DMCConfig
    network: RoleScorers

    def __init__(
        self,
        state_size: int,
        action_size: int,
        in_parameters: Any = None,
        evaluation_mode: bool = False,
        departure_feature: int | None = None,
    ) -> None:
        """`departure_feature` is the value that is positive off the map. Without one, all is routing."""
        self._departure_feature = departure_feature
        super().__init__(state_size, action_size, in_parameters, evaluation_mode)

    def _new_network(self) -> RoleScorers:
        return RoleScorers(
            self.state_size, self.action_size, self.config.hidden_size, self._departure_feature
        )

    def _prepare_to_learn(self) -> None:
        self.optimisers = {
            role: self._adam(self.network.scorers[role], self.config.learning_rate) for role in ROLES
        }
        self.rollout = Rollout()
        self._last_update = time.perf_counter()

    def _learn(self, transitions: Transitions) -> None:
        self.rollout.add(transitions)
        if ranks.least(self.rollout.fresh) >= self.config.rollout_size:
            self.update()

    def update(self) -> None:
        if self.rollout.fresh == 0:
            return
        transitions, returns = self.rollout.drain_journeys()
        columns = {"observation": transitions.observation, "action": transitions.action, "returns": returns}
        batch = {name: self._tensor(column) for name, column in columns.items()}
        departing = self.network.is_departure(batch["observation"]).cpu().numpy()
        seconds, self._last_update = time.perf_counter() - self._last_update, time.perf_counter()
        for role, rows in zip(ROLES, (departing, ~departing), strict=True):
            self._fit(role, select(batch, np.flatnonzero(rows)))
            self._metrics[f"{role}_decisions_per_second"] = rows.sum() / seconds

    def _fit(self, role: str, batch: Batch) -> None:
        config, optimiser = self.config, self.optimisers[role]
        optimiser.param_groups[0]["lr"] = self._decayed(config.learning_rate)
        self.network.scorers[role].observations.update(batch["observation"])
        reports = []
        for _ in range(config.epochs):
            for minibatch in shuffled_rows(batch, config.batch_size, self.random):
                loss = self.loss_of(role, minibatch)
                self._descend(loss, optimiser, config.max_grad_norm)
                reports.append({f"{role}_loss": loss.detach(), f"{role}_return": minibatch["returns"].mean()})
        self._metrics |= mean_of_reports(reports)

    def loss_of(self, role: str, batch: Batch) -> Tensor:
        scores = self.network.scorers[role].score(batch["observation"], batch["action"])
        return nn.functional.mse_loss(scores, batch["returns"])

    def training_state(self) -> dict[str, Any]:
        return {**super().training_state(), "rollout": self.rollout.state()}

    def load_training_state(self, state: dict[str, Any]) -> None:
        super().load_training_state(state)
        self.rollout.restore(state["rollout"])
