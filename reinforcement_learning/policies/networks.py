"""Networks. They know nothing of Flatland."""

from itertools import pairwise

import torch
from torch import Tensor, nn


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

    def __init__(self, state_size: int, action_size: int, hidsize1: int = 128, hidsize2: int = 128) -> None:
        super().__init__()
        self.value = perceptron(state_size, hidsize1, hidsize2, 1, output_gain=0.1)
        self.advantage = perceptron(state_size, hidsize1, hidsize2, action_size, output_gain=0.1)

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
        mean = rows.mean(dim=0)
        variance = (rows - mean).square_().mean(dim=0)
        self.count += len(rows)
        share, shift = len(rows) / self.count, mean - self.mean
        self.variance += share * (variance - self.variance) + share * (1 - share) * shift**2
        self.mean += share * shift

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean) / self._spread()

    def invert(self, rows: Tensor) -> Tensor:
        return rows * self._spread() + self.mean

    def _spread(self) -> Tensor:
        return self.variance.clamp(min=self.LEAST_VARIANCE).sqrt()


class ActorCritic(nn.Module):
    """Both towers take normalised observations, and the critic predicts normalised returns."""

    def __init__(self, state_size: int, action_size: int, width: int) -> None:
        super().__init__()
        self.observations = RunningNormaliser(state_size)
        self.returns = RunningNormaliser(1)
        self.actor = perceptron(state_size, width, width, action_size, output_gain=0.01)
        self.critic = perceptron(state_size, width, width, 1)

    def forward(self, state: Tensor) -> Tensor:
        return self.actor(self.observations(state))
