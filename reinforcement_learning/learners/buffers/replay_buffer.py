"""A ring of transitions in arrays."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reinforcement_learning.errors import KitError
from reinforcement_learning.formats.archive import read_archive, write_archive

_FORMAT, _VERSION = "flatland-kit replay buffer", 1


class ReplayBuffer:
    """`add` and `sample` are the starter kit's. The kit's learners use `extend` and `rows`."""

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
        names = ("observation", "action", "reward", "next_observation", "ended")
        return tuple(batch[name].reshape(self.batch_size, -1) for name in names)

    def extend(self, **columns: np.ndarray) -> np.ndarray:
        """Overwrites the oldest rows when full. Returns where the new ones went."""
        count = min(len(columns["action"]), self.capacity)
        places = (self._next + np.arange(count)) % self.capacity
        for name, values in columns.items():
            if name not in self.columns:
                self.columns[name] = np.zeros((self.capacity, *values.shape[1:]), values.dtype)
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
        write_archive(Path(filename), _FORMAT, _VERSION, self.state())

    def load(self, filename: str | Path, state_size: int | None = None) -> None:
        state = read_archive(Path(filename), _FORMAT, _VERSION)
        found = state["columns"]["observation"].shape[1] if state["columns"] else state_size
        if state_size not in (None, found):
            raise KitError(f"{filename} holds observations of {found} values, not {state_size}. Use another.")
        self.restore(state)
