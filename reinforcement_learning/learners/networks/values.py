"""Networks that give each action a value: those of DDDQN and DMC."""

from typing import Any

import torch
from torch import Tensor, nn

from reinforcement_learning.learners.networks.encoders import Encoder, Inputs
from reinforcement_learning.learners.networks.layers import RunningNormaliser, perceptron

ROLES = ("departure", "routing")


class DuelingQNetwork(nn.Module):
    """Q = V + A - mean(A), with a tower for each (Wang et al. 2016, arXiv 1511.06581)."""

    def __init__(
        self, state_size: int, action_size: int, hidsize1: int = 128, hidsize2: int = 128, *more: int
    ) -> None:
        super().__init__()
        self.value = perceptron(state_size, hidsize1, hidsize2, *more, 1, output_gain=0.1)
        self.advantage = perceptron(state_size, hidsize1, hidsize2, *more, action_size, output_gain=0.1)

    def forward(self, state: Tensor) -> Tensor:
        advantage = self.advantage(state)
        return self.value(state) + advantage - advantage.mean(dim=-1, keepdim=True)


class EncodedQNetwork(DuelingQNetwork):
    def __init__(self, inputs: Inputs, action_size: int, widths: list[int]) -> None:
        encoder = Encoder(inputs)
        super().__init__(encoder.size, action_size, *widths)
        self.encoder = encoder

    def forward(self, state: Tensor) -> Tensor:
        return super().forward(self.encoder(state))


class ActionScorer(nn.Module):
    """Scores a state together with one action. Adding the action's embedding is feeding it in one-hot.

    With a `history`, an LSTM also reads that many of the train's last decisions, oldest first. Each is the
    train's own values and then its action, one-hot. Those before its first are zeros.
    """

    def __init__(self, inputs: Inputs, action_size: int, width: int, history: int = 0) -> None:
        super().__init__()
        self.observations, self.encoder = RunningNormaliser.of(inputs), Encoder(inputs)
        self.state_layers = perceptron(self.encoder.size + width * bool(history), width, width)
        self.actions = nn.Embedding(action_size, width)
        self.joint_layers = perceptron(width, width, 1, output_gain=0.1)
        nn.init.normal_(self.actions.weight, std=0.1)
        decision_size = len(inputs.parts["own"].features) + action_size
        self.history = nn.LSTMCell(decision_size, width) if history else None

    def _embed(self, state: Tensor, history: Tensor | None) -> Tensor:
        features = self.encoder(self.observations(state))
        if self.history is not None and history is not None:
            memory: Any = None
            for decision in history.split(self.history.input_size, dim=1):
                memory = self.history(decision, memory)
            features = torch.cat([features, memory[0]], dim=1)
        return self.state_layers(features)

    def score(self, state: Tensor, action: Tensor, history: Tensor | None = None) -> Tensor:
        return self.joint_layers((self._embed(state, history) + self.actions(action)).relu())[:, 0]

    def forward(self, state: Tensor, history: Tensor | None = None) -> Tensor:
        """Every action's score."""
        return self.joint_layers((self._embed(state, history)[:, None] + self.actions.weight).relu())[..., 0]


class RoleScorers(nn.Module):
    """An `ActionScorer` for each role. One value of the state tells which role it belongs to."""

    departure_flag: Tensor

    def __init__(
        self, inputs: Inputs, action_size: int, width: int, departure_feature: int | None, history: int = 0
    ) -> None:
        super().__init__()
        scorers = {role: ActionScorer(inputs, action_size, width, history) for role in ROLES}
        self.scorers: Any = nn.ModuleDict(scorers)
        self.own_size = len(inputs.parts["own"].features)
        flag = [float(feature == departure_feature) for feature in range(inputs.size)]
        self.register_buffer("departure_flag", torch.tensor(flag))

    def is_departure(self, state: Tensor) -> Tensor:
        return (state * self.departure_flag).sum(dim=1) > 0

    def forward(self, state: Tensor, history: Tensor | None = None) -> Any:
        """Scores, and with a history also the next one, in which the caller has yet to mark the action."""
        departure, routing = (self.scorers[role](state, history) for role in ROLES)
        scores = torch.where(self.is_departure(state)[:, None], departure, routing)
        if history is None:
            return scores
        latest = torch.cat([state[:, : self.own_size], torch.zeros_like(scores)], dim=1)
        return scores, torch.cat([history[:, latest.shape[1] :], latest], dim=1)
