"""Layers that all networks use."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from reinforcement_learning.learners import distributed
from reinforcement_learning.learners.networks.encoders import Inputs


def perceptron(*widths: int, output_gain: float = 1.0) -> nn.Sequential:
    layers: list[nn.Module] = []
    for index, (inputs, outputs) in enumerate(pairwise(widths), start=2):
        linear = nn.Linear(inputs, outputs)
        nn.init.orthogonal_(linear.weight, output_gain if index == len(widths) else 2**0.5)
        nn.init.zeros_(linear.bias)
        layers += [linear, nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


class RunningNormaliser(nn.Module):
    """Scales by the mean and variance of all that `update` has seen. Until then it changes nothing."""

    mean: Tensor
    variance: Tensor
    count: Tensor
    LEAST_VARIANCE = 1e-2  # Keeps a rare feature from being blown up.

    unscaled: tuple[slice, ...] = ()

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))

    @classmethod
    def of(cls, inputs: Inputs) -> "RunningNormaliser":
        """Sets stay as they are: a scale for each place would make their order and padding matter."""
        normaliser = cls(inputs.size)
        normaliser.unscaled = tuple(part.columns for part in inputs.parts.values() if part.members)
        return normaliser

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *others: Any) -> None:
        if f"{prefix}count" in state:  # Once the observation has been widened, each column has its own.
            self.count = self.count.new_zeros(state[f"{prefix}count"].shape)
        super()._load_from_state_dict(state, prefix, *others)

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
        for columns in self.unscaled:
            self.mean[columns], self.variance[columns] = 0, 1

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.mean).div_(self.spread())

    def invert(self, rows: Tensor) -> Tensor:
        return rows * self.spread() + self.mean

    def spread(self) -> Tensor:
        return self.variance.clamp(min=self.LEAST_VARIANCE).sqrt()
