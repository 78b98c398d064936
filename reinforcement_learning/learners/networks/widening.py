"""Starting a learner that sees more from one that saw less."""

from typing import Any

import torch
from torch import Tensor

from reinforcement_learning.learners.networks.layers import RunningNormaliser
from reinforcement_learning.observations.parts import Parts


def extends(new: Parts, old: Parts) -> bool:
    """Whether `new` only adds features after the train's own, or adds all of its other parts."""
    own = old["own"].features
    old_rest, new_rest = ([(name, part.shape) for name, part in parts.items()][1:] for parts in (old, new))
    return new["own"].features[: len(own)] == own and old_rest in ([], new_rest)


def start_from(narrow: Any, wide: Any) -> bool:
    """Give the learner `wide` the weights of `narrow`, and zeros for all that is new to its layers.

    False if it would then act differently: a network of the user's may order its inputs in any way.
    """
    at, old, weights = len(narrow.parts["own"].features), narrow.weights(), wide.weights()
    for name, tensor in old.items():
        if name not in weights or (tensor.dim() > 1 and len(tensor) != len(weights[name])):
            return False
        if tensor.dim() > 0 and not name.endswith(".count"):
            added = weights[name].shape[-1] - tensor.shape[-1]
            if added < 0:
                return False
            weights[name] = _with_columns(tensor, at, added, float(name.endswith(".variance")))
    for prefix, module in narrow.network.named_modules():
        if isinstance(module, RunningNormaliser):  # New columns have seen nothing yet, and so adapt at once.
            added = len(weights[f"{prefix}.mean"]) - len(module.mean)
            weights[f"{prefix}.count"] = _with_columns(module.count.expand(len(module.mean)), at, added, 0)
    wide.load_weights(weights)
    return _act_alike(narrow, wide, at)


def _with_columns(tensor: Tensor, at: int, count: int, value: float) -> Tensor:
    columns = tensor.new_full((*tensor.shape[:-1], count), value)
    return torch.cat([tensor[..., :at], columns, tensor[..., at:]], -1)


@torch.no_grad()
def _act_alike(narrow: Any, wide: Any, at: int) -> bool:
    state = torch.rand(16, wide.state_size, generator=torch.Generator().manual_seed(0)).to(wide.device)
    narrowed = torch.cat([state[:, :at], state[:, at + wide.state_size - narrow.state_size :]], dim=1)
    one, other = (
        learner.outputs(rows.cpu().numpy(), torch.zeros(16, learner.hidden_width).numpy())[0]
        for learner, rows in ((narrow, narrowed), (wide, state))
    )
    return bool(abs(one - other).max() < 1e-3 * (1 + abs(one).max()))
