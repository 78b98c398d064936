"""Joining the other learners, when started by `torchrun`."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist

from reinforcement_learning.learners import distributed
from reinforcement_learning.training.schedules import Totals


@contextmanager
def joined() -> Iterator[None]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield
        return
    # Optimisers import this, and it keeps the group that exists then. Its threads can then abort the exit.
    importlib.import_module("torch.distributed.nn")
    dist.init_process_group("gloo")  # The networks are small enough to be summed on the CPU.
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
    try:
        yield
        dist.barrier()  # No rank hangs up on another.
    finally:
        dist.destroy_process_group()


def agree(gained: Totals, interrupted: bool) -> tuple[Totals, bool]:
    """What all ranks gained together, in their mean time, and whether any was told to stop."""
    if distributed.world_size() == 1:
        return gained, interrupted
    numbers = [gained.seconds, gained.train_steps, gained.decisions, gained.episodes, interrupted]
    seconds, *counts, stops = distributed.all_reduce_sum(torch.tensor(numbers, dtype=torch.float64)).tolist()
    return Totals(seconds / distributed.world_size(), *map(int, counts)), stops > 0
