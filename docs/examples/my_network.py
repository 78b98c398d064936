"""A network of your own: a transformer layer over a train and its neighbours.

flatland-kit train --network my_network:Transformer --observation neighbours --width 48
"""

import torch
from torch import Tensor, nn


class Transformer(nn.Module):
    """The train and each of its neighbours are a token, and all attend to each other.

    width: Of a token.
    heads: Attention heads. They must divide the width.
    """

    def __init__(self, shapes: dict[str, tuple[int, ...]], width: int = 32, heads: int = 2) -> None:
        super().__init__()
        self.own = nn.Linear(shapes["own"][0], width)
        self.neighbour = nn.Linear(shapes["neighbours"][1], width)
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)

    def forward(self, parts: dict[str, Tensor]) -> Tensor:
        own, neighbours = parts["own"], parts["neighbours"]
        tokens = torch.cat([self.own(own)[:, None], self.neighbour(neighbours)], dim=1).relu()
        # A neighbour's first feature is `present`. The train itself is never padding.
        padding = nn.functional.pad(neighbours[:, :, 0] == 0, (1, 0))
        attended, _ = self.attention(tokens, tokens, tokens, key_padding_mask=padding, need_weights=False)
        pooled = (tokens + attended).masked_fill(padding[:, :, None], -1e4).amax(dim=1)
        return torch.cat([own, pooled], dim=1)
