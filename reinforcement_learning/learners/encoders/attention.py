"""Attention over a train's neighbours (Vaswani et al. 2017, arXiv 1706.03762)."""

import torch
from torch import Tensor, nn

from reinforcement_learning.errors import KitError


class Attention(nn.Module):
    """The train asks, and its neighbours answer. Their order and the padding make no difference.

    attention_size: Width of what is read from the neighbours.
    attention_heads: How many different questions a train asks of them.
    """

    def __init__(
        self, shapes: dict[str, tuple[int, ...]], attention_size: int = 32, attention_heads: int = 4
    ) -> None:
        super().__init__()
        if "neighbours" not in shapes:
            raise KitError(
                "--network attention has no other trains to look at. Add --observation neighbours."
            )
        if min(attention_heads, attention_size) < 1:
            raise KitError("--attention-size and --attention-heads must be above 0.")
        self.heads = attention_heads
        self.embed = nn.Linear(shapes["neighbours"][1], attention_size)
        # Each head's query is as wide as an embedding, which spares a key for every neighbour.
        self.query = nn.Linear(shapes["own"][0], attention_heads * attention_size)
        self.value = nn.Linear(attention_heads * attention_size, attention_size)

    def forward(self, parts: dict[str, Tensor]) -> Tensor:
        own, neighbours = parts["own"], parts["neighbours"]
        embedded = self.embed(neighbours).relu()  # [row, neighbour, size]
        queries = self.query(own).unflatten(1, (self.heads, -1))  # [row, head, size]
        scores = queries @ embedded.transpose(1, 2) / embedded.shape[2] ** 0.5
        present = neighbours[:, None, :, 0]
        # A softmax with one more score of 0, so that a head can attend to nobody.
        weights = scores.clamp(max=30).exp() * present
        weights = weights / (1 + weights.sum(dim=2, keepdim=True))
        return torch.cat([own, self.value((weights @ embedded).flatten(1))], dim=1)
