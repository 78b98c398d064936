"""A binary min-heap of integers in a given array, for kernels that may not allocate."""

import numpy as np

from reinforcement_learning.kernels.compiler import inline_jit


@inline_jit
def push(heap: np.ndarray, size: int, item: int) -> int:
    """Returns the new size."""
    index = size
    while index > 0 and heap[(index - 1) >> 1] > item:
        heap[index] = heap[(index - 1) >> 1]
        index = (index - 1) >> 1
    heap[index] = item
    return size + 1


@inline_jit
def pop(heap: np.ndarray, size: int) -> tuple[int, int]:
    """Returns the least item and the new size."""
    least, size = heap[0], size - 1
    last, index, child = heap[size], 0, 1
    while child < size:
        child += child + 1 < size and heap[child + 1] < heap[child]
        if last <= heap[child]:
            break
        heap[index] = heap[child]
        index, child = child, 2 * child + 1
    heap[index] = last
    return least, size
