"""Prioritised replay (Schaul et al. 2016, arXiv 1511.05952), on a sum tree."""

import numpy as np

from reinforcement_learning.kernels.compiler import kernel


class Priorities:
    """Node i of the tree holds the sum of nodes 2i and 2i + 1. Its second half are the rows' priorities."""

    def __init__(self, capacity: int, exponent: float) -> None:
        self.exponent = exponent
        self.tree = np.zeros(2 << max(capacity - 1, 1).bit_length())
        self.highest = 1.0

    def add(self, places: np.ndarray) -> None:
        """New rows are likely to be drawn once."""
        _assign(self.tree, places, np.full(len(places), self.highest))

    def update(self, places: np.ndarray, errors: np.ndarray) -> None:
        priorities = (np.abs(errors, dtype=np.float64) + 1e-3) ** self.exponent
        self.highest = max(self.highest, float(priorities.max()))
        _assign(self.tree, places, priorities)

    def draw(
        self, count: int, correction: float, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Places, and the importance weights that undo their bias fully at a `correction` of 1."""
        places = np.zeros(count, np.int64)
        _find(self.tree, (np.arange(count) + random.random(count)) / count * self.tree[1], places)
        weights = self.tree[len(self.tree) // 2 + places] ** -correction
        return places, (weights / weights.max()).astype(np.float32)


@kernel
def _assign(tree: np.ndarray, places: np.ndarray, priorities: np.ndarray) -> None:
    for row in range(len(places)):
        node = len(tree) // 2 + places[row]
        tree[node] = priorities[row]
        while node > 1:
            node //= 2
            tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def _find(tree: np.ndarray, masses: np.ndarray, places: np.ndarray) -> None:
    for row in range(len(masses)):
        node, mass = 1, masses[row]
        while node < len(tree) // 2:
            node *= 2
            if mass >= tree[node] and tree[node + 1] > 0:  # Rounding must not lead to an empty row.
                mass -= tree[node]
                node += 1
        places[row] = node - len(tree) // 2
