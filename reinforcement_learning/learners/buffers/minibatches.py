"""Cutting a batch, a dict of tensors with a row for each transition, into shuffled minibatches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reinforcement_learning.learners import distributed
from reinforcement_learning.learners.buffers.rollout import NO_SUCCESSOR, sum_along_trajectories

Batch = dict[str, Tensor]


def select(batch: Batch, rows: np.ndarray) -> Batch:
    indices = torch.as_tensor(rows, device=batch["observation"].device)
    return {name: column.index_select(0, indices) for name, column in batch.items()}


def joined(rollouts: list[tuple[Batch, Any]]) -> tuple[Batch, np.ndarray]:
    """Several batches, each with its rows' successors, as one."""
    batches, successors = zip(*rollouts, strict=True)
    offsets = np.cumsum([0, *map(len, successors)])
    moved = [np.where(own == NO_SUCCESSOR, own, own + offsets[index]) for index, own in enumerate(successors)]
    return {name: torch.cat([batch[name] for batch in batches]) for name in batches[0]}, np.concatenate(moved)


def shuffled_rows(batch: Batch, size: int, random: np.random.Generator) -> Iterator[Batch]:
    rows = len(batch["observation"])
    if distributed.all_reduce_min(rows) > 0:
        count = distributed.all_reduce_min(max(rows // size, 1))
        for part in np.array_split(random.permutation(rows), count):
            yield select(batch, part)


def shuffled_sequences(
    batch: Batch, successor: np.ndarray, size: int, random: np.random.Generator
) -> Iterator[Batch]:
    """Each train's run of decisions stays whole. Rows come in the order of torch's packed sequences:
    all first decisions, longest sequence first, then all second ones. `step_sizes` counts each step's rows.
    """
    ones, is_last = np.ones(len(successor), np.int64), successor == NO_SUCCESSOR
    rows_left = sum_along_trajectories(ones, ones, successor)
    sequence = sum_along_trajectories(np.where(is_last, is_last.cumsum() - 1, 0), ones, successor)
    lengths = np.bincount(sequence)
    step = lengths[sequence] - rows_left
    count = distributed.all_reduce_min(min(max(len(successor) // size, 1), len(lengths)))
    part_of = (random.permutation(len(lengths)) % count)[sequence]
    order = np.lexsort((sequence, -lengths[sequence], step))
    for part in range(count):
        rows = order[part_of[order] == part]
        yield {**select(batch, rows), "step_sizes": torch.from_numpy(np.bincount(step[rows]))}
