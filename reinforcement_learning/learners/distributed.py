"""Agreement between several learners under `torchrun`. With one process, all of it does nothing."""

from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def all_reduce_sum(tensor: Tensor) -> Tensor:
    if world_size() == 1:
        return tensor
    summed = tensor.detach().cpu().clone()
    dist.all_reduce(summed)
    return summed.to(tensor.device)


def all_reduce_min(number: int) -> int:
    """Ranks must take the same number of gradient steps, so they decide by what the poorest has."""
    if world_size() == 1:
        return number
    smallest = torch.tensor(number)
    dist.all_reduce(smallest, dist.ReduceOp.MIN)
    return int(smallest)


def average_gradients(parameters: Sequence[Tensor]) -> None:
    if world_size() == 1:
        return
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    mean = all_reduce_sum(torch.cat([gradient.ravel() for gradient in gradients])) / world_size()
    for gradient, part in zip(
        gradients, mean.split([gradient.numel() for gradient in gradients]), strict=True
    ):
        gradient.copy_(part.view_as(gradient))
