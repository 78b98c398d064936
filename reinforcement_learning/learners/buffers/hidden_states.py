"""A recurrent policy's memory: one row for each slot, zero at the start of a trajectory."""

import numpy as np


class HiddenStates:
    def __init__(self, size: int) -> None:
        self.rows = np.zeros((0, size), np.float32)

    def read(self, slots: np.ndarray) -> np.ndarray:
        if not self.rows.shape[1]:
            return np.empty((len(slots), 0), np.float32)
        missing = slots.max(initial=-1) + 1 - len(self.rows)
        if missing > 0:
            self.rows = np.pad(self.rows, ((0, missing), (0, 0)))
        return self.rows[slots]

    def write(self, slots: np.ndarray, rows: np.ndarray, ending: np.ndarray | None = None) -> None:
        """`ending` replaces the last columns."""
        self.rows[slots] = rows
        if ending is not None:
            self.rows[slots, -ending.shape[1] :] = ending

    def state(self, slots: slice) -> dict[str, np.ndarray]:
        return {"hidden": self.read(np.arange(slots.start, slots.stop))}

    def restore(self, slots: slice, state: dict[str, np.ndarray]) -> None:
        if self.rows.shape[1]:
            self.read(np.array([slots.stop - 1]))  # Makes room.
            self.rows[slots] = state["hidden"]

    def clear(self, slots: slice = slice(None)) -> None:
        self.rows[slots] = 0
