"""A ring of transitions in arrays, and priorities for drawing from it."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reinforcement_learning.common.batches import Transitions
from reinforcement_learning.errors import KitError
from reinforcement_learning.formats.archive import read_archive, write_archive
from reinforcement_learning.kernels.compiler import jit

_FORMAT, _VERSION = "flatland-kit replay buffer", 1
_KEPT = ("observation", "mask", "action", "reward", "discount", "next_observation", "next_mask", "ended")


class ReplayBuffer:
    """A memory of transitions. `add` and `sample` are the starter kit's."""

    def __init__(
        self,
        action_size: int,
        buffer_size: int,
        batch_size: int,
        device: Any = "cpu",
        seed: int | None = None,
    ) -> None:
        self.action_size, self.capacity, self.batch_size, self.device = (
            action_size,
            buffer_size,
            batch_size,
            device,
        )
        self.random = np.random.default_rng(np.random.randint(2**31) if seed is None else seed)
        self.columns: dict[str, np.ndarray] = {}
        self._size = self._next = 0

    def __len__(self) -> int:
        return self._size

    def add(self, state: Any, action: int, reward: float, next_state: Any, done: bool) -> None:
        """Store one transition. A full buffer drops its oldest."""
        self.extend(
            observation=np.array(state, np.float32).reshape(1, -1),
            action=np.array([action], np.int64),
            reward=np.array([reward], np.float32),
            next_observation=np.array(next_state, np.float32).reshape(1, -1),
            ended=np.array([done], np.float32),
        )

    def sample(self) -> tuple[Tensor, ...]:
        """States, actions, rewards, next states and done flags, each with `batch_size` rows."""
        batch = self.rows(self.draw())
        names, batch["ended"] = (
            ("observation", "action", "reward", "next_observation", "ended"),
            batch["ended"].float(),
        )
        return tuple(batch[name].reshape(self.batch_size, -1) for name in names)

    def add_batch(self, transitions: Transitions) -> np.ndarray:
        """Store what `step_batch` is given, with its discounts and masks. Returns where the rows went."""
        return self.extend(**{name: getattr(transitions, name) for name in _KEPT})

    def sample_batch(self) -> dict[str, Tensor]:
        """Tensors with `batch_size` rows, named as in `Transitions`, but without `slot` and `note`."""
        if "discount" not in self.columns:
            raise KitError("This buffer has no batches to sample from. Fill it with add_batch first.")
        return self.rows(self.draw())

    def extend(self, **columns: np.ndarray) -> np.ndarray:
        """Overwrites the oldest rows when full. Returns where the new ones went."""
        count = min(len(columns["action"]), self.capacity)
        places = (self._next + np.arange(count)) % self.capacity
        for name, values in columns.items():
            if name not in self.columns:
                self.columns[name] = np.zeros((self.capacity, *values.shape[1:]), values.dtype)
                self.columns[name][: self._size] = name == "mask"  # Older files lack it.
            self.columns[name][places] = values[len(values) - count :]
        self._next = (self._next + count) % self.capacity
        self._size = min(self._size + count, self.capacity)
        return places

    def draw(self) -> np.ndarray:
        return self.random.integers(self._size, size=self.batch_size)

    def rows(self, places: np.ndarray) -> dict[str, Tensor]:
        return {
            name: torch.from_numpy(column.take(places, axis=0)).to(self.device)
            for name, column in self.columns.items()
        }

    def state(self) -> dict[str, Any]:
        columns = {name: column[: self._size] for name, column in self.columns.items()}
        return {"columns": columns, "next": self._next, "random": self.random.bit_generator.state}

    def restore(self, state: dict[str, Any]) -> None:
        self.columns, self._size, self._next = {}, 0, 0
        self.random.bit_generator.state = state["random"]
        if not state["columns"]:
            return
        stored = len(state["columns"]["action"])
        if stored == self.capacity:
            self._next = state["next"]  # Every row returns to its own place.
        self.extend(
            **{name: np.roll(column, -state["next"], axis=0) for name, column in state["columns"].items()}
        )

    def save(self, filename: str | Path) -> None:
        """Write all transitions to a file."""
        write_archive(Path(filename), _FORMAT, _VERSION, self.state())

    def load(self, filename: str | Path, state_size: int | None = None) -> None:
        """Read what `save` wrote. With `state_size`, a file of another observation is refused."""
        state = read_archive(Path(filename), _FORMAT, _VERSION)
        found = state["columns"]["observation"].shape[1] if state["columns"] else state_size
        if state_size not in (None, found):
            raise KitError(f"{filename} holds observations of {found} values, not {state_size}. Use another.")
        self.restore(state)


class Priorities:
    """Prioritised replay (Schaul et al. 2016, arXiv 1511.05952), on a sum tree.

    Node i of the tree holds the sum of nodes 2i and 2i + 1. Its second half are the rows' priorities.
    """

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


@jit
def _assign(tree: np.ndarray, places: np.ndarray, priorities: np.ndarray) -> None:
    for row in range(len(places)):
        node = len(tree) // 2 + places[row]
        tree[node] = priorities[row]
        while node > 1:
            node //= 2
            tree[node] = tree[2 * node] + tree[2 * node + 1]


@jit
def _find(tree: np.ndarray, masses: np.ndarray, places: np.ndarray) -> None:
    for row in range(len(masses)):
        node, mass = 1, masses[row]
        while node < len(tree) // 2:
            node *= 2
            if mass >= tree[node] and tree[node + 1] > 0:  # Rounding must not lead to an empty row.
                mass -= tree[node]
                node += 1
        places[row] = node - len(tree) // 2
