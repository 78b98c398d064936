"""The proximal policy of PPO-EWMA (Hilton et al. 2021, arXiv 2110.00641)."""

import copy
from typing import Any

import torch
from torch import nn


class MovingAverage:
    """A copy of a network, with the exponentially weighted mean of its weights since the last reset."""

    def __init__(self, network: nn.Module, decay: float) -> None:
        self.network: Any = copy.deepcopy(network).requires_grad_(False).eval()
        self.decay = decay
        self.total_weight = 1.0  # Dividing by it corrects the bias towards the first weights.

    @torch.no_grad()
    def update(self, network: nn.Module) -> None:
        self.total_weight = 1 + self.decay * self.total_weight
        for average, current in zip(self.network.parameters(), network.parameters(), strict=True):
            average.lerp_(current, 1 / self.total_weight)

    def reset(self, network: nn.Module) -> None:
        self.network.load_state_dict(network.state_dict())
        self.total_weight = 1.0

    def state(self) -> dict[str, Any]:
        return {"network": dict(self.network.state_dict()), "total_weight": self.total_weight}

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.total_weight = state["total_weight"]
