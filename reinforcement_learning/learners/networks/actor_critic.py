"""The networks of PPO and PPG."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from reinforcement_learning.learners.networks.encoders import Encoder, Inputs
from reinforcement_learning.learners.networks.layers import RunningNormaliser, perceptron

_CACHED_ROWS = 2048  # About as many as fit the processor's cache.


def _with_memory(cell: nn.Module, encoded: Tensor, hidden: Tensor, step_sizes: Tensor | None) -> Tensor:
    """Appends a GRU's states. With `step_sizes`, the rows are packed sequences, begun from `hidden`."""
    states = []
    for step in [encoded] if step_sizes is None else encoded.split(step_sizes.tolist()):
        hidden = cell(step, hidden if step_sizes is None else hidden[: len(step)])
        states.append(hidden)
    return torch.cat([encoded, torch.cat(states)], dim=1)


class ActorCritic(nn.Module):
    """Two towers, each behind an encoder of its own. The critic predicts normalised returns.

    Both also read a GRU's state, if there is one. With `separate_encoders`, each has its own GRU, and a
    hidden state is the actor's and then the critic's.
    """

    def __init__(
        self,
        inputs: Inputs,
        action_size: int,
        width: int,
        recurrent_size: int = 0,
        separate_encoders: bool = False,
    ) -> None:
        super().__init__()
        self.observations, self.returns = RunningNormaliser.of(inputs), RunningNormaliser(1)
        self.encoder, self.critic_encoder = Encoder(inputs), Encoder(inputs, for_critic=True)
        sizes = self.encoder.size, self.critic_encoder.size
        self.actor = perceptron(sizes[0] + recurrent_size, width, width, action_size, output_gain=0.01)
        self.critic = perceptron(sizes[1] + recurrent_size, width, width, 1)
        self.recurrent_size = recurrent_size
        self.recurrent = nn.GRUCell(sizes[0], recurrent_size) if recurrent_size else None
        has_own_memory = recurrent_size and separate_encoders
        self.critic_recurrent = nn.GRUCell(sizes[1], recurrent_size) if has_own_memory else None

    def forward(self, state: Tensor, hidden: Tensor | None = None) -> tuple[Tensor, ...]:
        """Logits, and with a GRU also the next hidden state."""
        normalised = self.observations(state)
        if hidden is None or self.recurrent is None:
            return (self.actor(self.encoder(normalised)),)
        features = self.features(normalised, hidden)
        return self.actor(features[0]), self._next_hidden(*features)

    def actor_features(self, normalised: Tensor, hidden: Tensor, step_sizes: Tensor | None = None) -> Tensor:
        encoded = self.encoder(normalised)
        if self.recurrent is None:
            return encoded
        return _with_memory(self.recurrent, encoded, hidden[:, : self.recurrent_size], step_sizes)

    def features(
        self, normalised: Tensor, hidden: Tensor, step_sizes: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The actor's, and the critic's."""
        actors, critics = self.actor_features(normalised, hidden, step_sizes), self.critic_encoder(normalised)
        if self.critic_recurrent is not None:
            own_hidden = hidden[:, self.recurrent_size :]
            critics = _with_memory(self.critic_recurrent, critics, own_hidden, step_sizes)
        elif self.recurrent is not None:
            critics = torch.cat([critics, actors[:, self.encoder.size :]], dim=1)
        return actors, critics

    def _next_hidden(self, actors: Tensor, critics: Tensor) -> Tensor:
        states = [actors[:, self.encoder.size :], critics[:, self.critic_encoder.size :]]
        return states[0] if self.critic_recurrent is None else torch.cat(states, dim=1)

    def heads(self, actors: Tensor, critics: Tensor) -> tuple[Tensor, Tensor]:
        return self.actor(actors), self.value(actors, critics)

    def value(self, actors: Tensor, critics: Tensor) -> Tensor:
        return self.critic(critics)[:, 0]

    def estimate(self, state: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Values on the scale of the rewards, and next hidden states."""
        values, states = [], []
        for piece, memory in zip(state.split(_CACHED_ROWS), hidden.split(_CACHED_ROWS), strict=True):
            features = self.features(self.observations(piece), memory)
            values.append(self.value(*features))
            states.append(self._next_hidden(*features))
        return self.returns.invert(torch.cat(values)), torch.cat(states)

    def value_heads(self) -> list[Any]:
        return [self.critic]

    @torch.no_grad()
    def update_returns(self, targets: Tensor, keep_predictions: bool) -> None:
        """Keeping the predictions as they were is PopArt (van Hasselt et al. 2016, arXiv 1602.07714)."""
        if not targets.isfinite().all():  # The loss will be refused, and the weights must stay sound.
            return
        returns = self.returns
        mean, spread = returns.mean.clone(), returns.spread()
        returns.update(targets[:, None])
        for head in self.value_heads() if keep_predictions else ():
            *_, last = (layer for layer in head.modules() if isinstance(layer, nn.Linear))
            last.weight *= spread / returns.spread()
            last.bias.copy_((last.bias * spread + mean - returns.mean) / returns.spread())


class PhasicActorCritic(ActorCritic):
    """Adds PPG's auxiliary value head, on the actor's last hidden layer."""

    def __init__(
        self,
        inputs: Inputs,
        action_size: int,
        width: int,
        recurrent_size: int,
        architecture: str,
        separate_encoders: bool = True,
    ) -> None:
        is_separate = separate_encoders and architecture == "dual"
        super().__init__(inputs, action_size, width, recurrent_size, is_separate)
        self.architecture = architecture
        self.auxiliary = perceptron(width, 1)
        if architecture != "dual":
            self.critic, self.critic_encoder = perceptron(width, 1), Encoder(Inputs.flat(inputs.size))

    def all_heads(self, actors: Tensor, critics: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        trunk = self.actor[:-1](actors)
        read = {"dual": critics, "shared": trunk, "detach": trunk.detach()}[self.architecture]
        return self.actor[-1](trunk), self.critic(read)[:, 0], self.auxiliary(trunk)[:, 0]

    def heads(self, actors: Tensor, critics: Tensor) -> tuple[Tensor, Tensor]:
        return self.all_heads(actors, critics)[:2]

    def value(self, actors: Tensor, critics: Tensor) -> Tensor:
        if self.architecture == "dual":
            return super().value(actors, critics)
        return self.heads(actors, critics)[1]

    def value_heads(self) -> list[Any]:
        return [self.critic, self.auxiliary]


class MovingAverage:
    """A copy of a network, with the exponentially weighted mean of its weights since the last reset.

    It is the proximal policy of PPO-EWMA (Hilton et al. 2021, arXiv 2110.00641).
    """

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
