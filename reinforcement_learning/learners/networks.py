"""Networks. They know nothing of Flatland."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from reinforcement_learning.learners import distributed

ROLES = ("departure", "routing")
_CACHED_ROWS = 2048  # About as many as fit the processor's cache.


def perceptron(*widths: int, output_gain: float = 1.0) -> nn.Sequential:
    layers: list[nn.Module] = []
    for index, (inputs, outputs) in enumerate(pairwise(widths), start=2):
        linear = nn.Linear(inputs, outputs)
        nn.init.orthogonal_(linear.weight, output_gain if index == len(widths) else 2**0.5)
        nn.init.zeros_(linear.bias)
        layers += [linear, nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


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


class RunningNormaliser(nn.Module):
    """Scales by the mean and variance of all that `update` has seen. Until then it changes nothing."""

    mean: Tensor
    variance: Tensor
    count: Tensor
    LEAST_VARIANCE = 1e-2  # Keeps a rare feature from being blown up.

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))

    def update(self, rows: Tensor) -> None:
        """With the rows of all ranks."""
        count = int(distributed.all_reduce_sum(torch.tensor(len(rows))))
        if count == 0:
            return
        mean = distributed.all_reduce_sum(rows.sum(dim=0)) / count
        variance = distributed.all_reduce_sum((rows - mean).square_().sum(dim=0)) / count
        self.count += count
        share, shift = count / self.count, mean - self.mean
        self.variance += share * (variance - self.variance) + share * (1 - share) * shift**2
        self.mean += share * shift

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) / self._spread()

    def invert(self, rows: Tensor) -> Tensor:
        return rows * self._spread() + self.mean

    def _spread(self) -> Tensor:
        return self.variance.clamp(min=self.LEAST_VARIANCE).sqrt()


class ActorCritic(nn.Module):
    """Both towers read the same features: the normalised observation, and the GRU's state if there is one.

    The critic predicts normalised returns.
    """

    def __init__(self, state_size: int, action_size: int, width: int, recurrent_size: int = 0) -> None:
        super().__init__()
        self.observations = RunningNormaliser(state_size)
        self.returns = RunningNormaliser(1)
        self.actor = perceptron(state_size + recurrent_size, width, width, action_size, output_gain=0.01)
        self.critic = perceptron(state_size + recurrent_size, width, width, 1)
        self.recurrent = nn.GRUCell(state_size, recurrent_size) if recurrent_size else None

    def forward(self, state: Tensor, hidden: Tensor | None = None) -> tuple[Tensor, ...]:
        """Logits, and with a GRU also the next hidden state."""
        features = self.features(self.observations(state), hidden)
        return (
            (self.actor(features),)
            if self.recurrent is None
            else (self.actor(features), features[:, state.shape[1] :])
        )

    def features(self, normalised: Tensor, hidden: Tensor | None, step_sizes: Tensor | None = None) -> Tensor:
        """With `step_sizes`, the rows are packed sequences, and only their first hidden states are read."""
        if self.recurrent is None or hidden is None:
            return normalised
        if step_sizes is None:
            return torch.cat([normalised, self.recurrent(normalised, hidden)], dim=1)
        states = []
        for step in normalised.split(step_sizes.tolist()):
            hidden = self.recurrent(step, hidden[: len(step)])
            states.append(hidden)
        return torch.cat([normalised, torch.cat(states)], dim=1)

    def heads(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.actor(features), self.value(features)

    def value(self, features: Tensor) -> Tensor:
        return self.critic(features)[:, 0]

    def estimate(self, state: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Values on the scale of the rewards, and next hidden states."""
        values, states = [], []
        for piece, memory in zip(state.split(_CACHED_ROWS), hidden.split(_CACHED_ROWS), strict=True):
            features = self.features(self.observations(piece), memory)
            values.append(self.value(features))
            states.append(features[:, state.shape[1] :])
        return self.returns.invert(torch.cat(values)), torch.cat(states)


class PhasicActorCritic(ActorCritic):
    """Adds PPG's auxiliary value head, on the actor's last hidden layer."""

    def __init__(
        self, state_size: int, action_size: int, width: int, recurrent_size: int, architecture: str
    ) -> None:
        super().__init__(state_size, action_size, width, recurrent_size)
        self.architecture = architecture
        self.auxiliary = perceptron(width, 1)
        if architecture != "dual":
            self.critic = perceptron(width, 1)

    def all_heads(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        trunk = self.actor[:-1](features)
        read = {"dual": features, "shared": trunk, "detach": trunk.detach()}[self.architecture]
        return self.actor[-1](trunk), self.critic(read)[:, 0], self.auxiliary(trunk)[:, 0]

    def heads(self, features: Tensor) -> tuple[Tensor, Tensor]:
        return self.all_heads(features)[:2]

    def value(self, features: Tensor) -> Tensor:
        return super().value(features) if self.architecture == "dual" else self.heads(features)[1]


class ActionScorer(nn.Module):
    """Scores a state together with one action. Adding the action's embedding is feeding it in one-hot."""

    def __init__(self, state_size: int, action_size: int, width: int) -> None:
        super().__init__()
        self.observations = RunningNormaliser(state_size)
        self.state_layers = perceptron(state_size, width, width)
        self.actions = nn.Embedding(action_size, width)
        self.joint_layers = perceptron(width, width, 1, output_gain=0.1)
        nn.init.normal_(self.actions.weight, std=0.1)

    def score(self, state: Tensor, action: Tensor) -> Tensor:
        pairs = self.state_layers(self.observations(state)) + self.actions(action)
        return self.joint_layers(pairs.relu())[:, 0]

    def forward(self, state: Tensor) -> Tensor:
        """Every action's score."""
        pairs = self.state_layers(self.observations(state))[:, None] + self.actions.weight
        return self.joint_layers(pairs.relu())[..., 0]


class RoleScorers(nn.Module):
    """An `ActionScorer` for each role. One value of the state tells which role it belongs to."""

    departure_flag: Tensor

    def __init__(self, state_size: int, action_size: int, width: int, departure_feature: int | None) -> None:
        super().__init__()
        self.scorers: Any = nn.ModuleDict(
            {role: ActionScorer(state_size, action_size, width) for role in ROLES}
        )
        self.register_buffer(
            "departure_flag", torch.tensor([float(i == departure_feature) for i in range(state_size)])
        )

    def is_departure(self, state: Tensor) -> Tensor:
        return (state * self.departure_flag).sum(dim=1) > 0

    def forward(self, state: Tensor) -> Tensor:
        departure, routing = (self.scorers[role](state) for role in ROLES)
        return torch.where(self.is_departure(state)[:, None], departure, routing)
