"""QR-DQN (Dabney et al. 2018, arXiv 1710.10044): DDDQN with another head and another loss."""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from reinforcement_learning import DDDQNPolicy


class QuantileNetwork(nn.Module):
    def __init__(self, encoder: Any, width: int, actions: int, quantiles: int) -> None:
        super().__init__()
        hidden = nn.Linear(encoder.size, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        head = nn.Linear(width, actions * quantiles), nn.Unflatten(1, (actions, quantiles))
        self.quantiles = nn.Sequential(encoder, *hidden, *head)  # Gives [row, action, quantile].

    def forward(self, observation: Tensor) -> Tensor:
        return self.quantiles(observation).mean(dim=2)  # The learner acts on these values.


class QRDQN(DDDQNPolicy):
    """quantiles: Of each action's return."""

    def __init__(self, quantiles: Annotated[int, Field(ge=1)] = 16, **others: Any) -> None:
        self.quantiles = quantiles
        super().__init__(**others)

    def make_network(self, inputs: Any) -> nn.Module:
        return QuantileNetwork(inputs.encoder(), self.config.hidden_size, self.action_size, self.quantiles)

    def loss_of(self, batch: dict[str, Tensor]) -> Tensor:
        rows, following = torch.arange(len(batch["action"])), batch["next_observation"]
        with torch.no_grad():
            best = self.network(following).masked_fill(~batch["next_mask"], -1e9).argmax(dim=1)
            next_quantiles = self.target_network.quantiles(following)[rows, best]
            target = batch["reward"][:, None] + batch["discount"][:, None] * next_quantiles
        predicted = self.network.quantiles(batch["observation"])[rows, batch["action"]]
        error = target[:, None, :] - predicted[:, :, None]  # [row, predicted quantile, target quantile]
        huber = nn.functional.huber_loss(error, torch.zeros_like(error), reduction="none")
        levels = (torch.arange(self.quantiles, device=error.device)[:, None] + 0.5) / self.quantiles
        return ((levels - (error < 0).float()).abs() * huber).mean(dim=2).sum(dim=1)
