"""What `--network` chooses: the layers between a flat observation and a learner's heads."""

from typing import Annotated, Any, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from reinforcement_learning.common.settings import PositiveCount
from reinforcement_learning.errors import KitError, first_line
from reinforcement_learning.observations.parts import Parts, unnamed


class Inputs(NamedTuple):
    """What a learner's network is given, and how it is to read that."""

    size: int
    parts: Parts
    network: type | None = None
    options: dict[str, Any] | None = None

    @classmethod
    def flat(cls, size: int) -> "Inputs":
        return cls(size, unnamed(size))

    def encoder(self) -> "Encoder":
        return Encoder(self)


class Encoder(nn.Module):
    """Only a critic's encoder passes on the parts that are for critics. No user's network sees them."""

    def __init__(self, inputs: Inputs, for_critic: bool = False) -> None:
        super().__init__()
        self.parts = {name: part for name, part in inputs.parts.items() if not part.critic_only}
        critics_starts = [part.start for part in inputs.parts.values() if part.critic_only]
        self.seen = min(critics_starts, default=inputs.size)
        self.end = inputs.size if for_critic else self.seen
        shapes = {name: part.shape for name, part in self.parts.items()}
        try:
            self.body = inputs.network and inputs.network(shapes, **(inputs.options or {}))
        except (AssertionError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise KitError(
                f"The network cannot be built for the shapes {shapes} ({first_line(error)}). "
                "Check --observation and the network's own flags."
            ) from error
        self.size = self._body_size(inputs.size) + self.end - self.seen

    def forward(self, state: Tensor) -> Tensor:
        if self.body is None:
            return state if self.end == state.shape[-1] else state[:, : self.end]
        encoded = self._through_body(state)
        return encoded if self.end == self.seen else torch.cat([encoded, state[:, self.seen :]], dim=1)

    def _through_body(self, state: Tensor) -> Tensor:
        assert self.body is not None
        # Copies, because a user's network may work in place.
        return self.body({name: part.of(state).clone() for name, part in self.parts.items()})

    def _body_size(self, state_size: int) -> int:
        """Found by trying it, which also gives lazy layers their sizes."""
        if self.body is None:
            return self.seen
        name = type(self.body).__name__
        shapes = ", ".join(f"{n} {list(p.shape)}" for n, p in self.parts.items())
        try:
            with torch.no_grad():
                output = self._through_body(torch.zeros(2, state_size))
        except (AttributeError, LookupError, RuntimeError, TypeError) as error:
            raise KitError(f"{name} fails on a dict of the parts {shapes} ({first_line(error)}).") from error
        if not isinstance(output, Tensor) or output.dim() != 2 or len(output) != 2:
            raise KitError(f"{name}.forward must return one tensor of [row, feature].")
        if not output.isfinite().all():
            raise KitError(
                f"{name} gives NaN where all is padding. Let a train without neighbours have an answer."
            )
        return output.shape[1]


class Attention(nn.Module):
    """Attention over a train's neighbours (Vaswani et al. 2017, arXiv 1706.03762).

    The train asks, and its neighbours answer. Their order and the padding make no difference.

    attention_size: Width of what is read from the neighbours.
    attention_heads: How many different questions a train asks of them.
    """

    def __init__(
        self,
        shapes: dict[str, tuple[int, ...]],
        attention_size: Annotated[PositiveCount, Field(le=1024)] = 32,
        attention_heads: PositiveCount = 4,
    ) -> None:
        super().__init__()
        sets = [name for name, shape in shapes.items() if len(shape) == 2]
        if len(sets) != 1:
            raise KitError(
                f"--network attention reads one set, and this observation has {len(sets)}. "
                "Use --observation neighbours, or a kernel that returns one."
            )
        self.heads = attention_heads
        self.embed = nn.Linear(shapes[sets[0]][1], attention_size)
        # Each head's query is as wide as an embedding, which spares a key for every neighbour.
        self.query = nn.Linear(shapes["own"][0], attention_heads * attention_size)
        self.value = nn.Linear(attention_heads * attention_size, attention_size)

    def forward(self, parts: dict[str, Tensor]) -> Tensor:
        own, neighbours = parts["own"], next(part for part in parts.values() if part.dim() == 3)
        embedded = self.embed(neighbours).relu()  # [row, neighbour, size]
        queries = self.query(own).unflatten(1, (self.heads, -1))  # [row, head, size]
        scores = queries @ embedded.transpose(1, 2) / embedded.shape[2] ** 0.5
        present = neighbours[:, None, :, 0]
        # A softmax with one more score of 0, so that a head can attend to nobody.
        weights = scores.clamp(max=30).exp() * present
        weights = weights / (1 + weights.sum(dim=2, keepdim=True))
        return torch.cat([own, self.value((weights @ embedded).flatten(1))], dim=1)
