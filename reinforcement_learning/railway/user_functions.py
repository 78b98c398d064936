"""Calling a user's kernel with the view, for many trains at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import NumbaError, literal_unroll, types
from numba.extending import overload

from reinforcement_learning.errors import KitError
from reinforcement_learning.kernels import user_kernels
from reinforcement_learning.kernels.compiler import jit
from reinforcement_learning.railway.view import TRAIN_VIEW, View, copy_trains, kernels_view


def leaves_of(result: Any, name: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The name and shape of each number and array in what a kernel has returned."""
    if isinstance(result, tuple):
        for index, item in enumerate(result):
            yield from leaves_of(
                item, result._fields[index] if hasattr(result, "_fields") else f"{name}_{index}"
            )
    else:
        yield name, np.asarray(result, np.float32).shape


def _write(result: Any, row: np.ndarray, at: int) -> int:
    """Put all of its numbers into the row, as far as they fit. Returns where the next would go."""
    if isinstance(result, tuple | list | np.ndarray):
        for item in result:
            at = _write(item, row, at)
        return at
    row[at : at + 1] = float(result)
    return at + 1


@overload(_write, strict=False)
def _compiled_write(result: Any, row: Any, at: Any) -> Any:
    def write_number(result: Any, row: Any, at: Any) -> Any:
        if at < len(row):
            row[at] = result
        return at + 1

    def write_each(result: Any, row: Any, at: Any) -> Any:
        for item in result:
            at = _write(item, row, at)
        return at

    def write_mixed(result: Any, row: Any, at: Any) -> Any:
        for item in literal_unroll(result):
            at = _write(item, row, at)
        return at

    if isinstance(result, types.Tuple | types.NamedTuple):
        return write_mixed
    return write_each if isinstance(result, types.IterableType) else write_number


@jit
def _checksum(words: np.ndarray) -> int:
    """In 32 bits, so that the processor adds many at once."""
    total: Any = np.uint32(0)
    for index in range(len(words)):
        total = np.uint32(np.uint64(total) + (words[index] ^ np.uint32(index)))
    return total


@cache
def _loop_over_slots(function: Any, version: str, is_mask: bool) -> Callable[..., None]:
    def fill(view: View, handle: int, row: np.ndarray) -> None:
        if _write(function(view, handle), row, 0) != len(row):
            raise ValueError("its result has another size than before")

    def narrow(view: View, handle: int, row: np.ndarray) -> None:
        for action in range(len(row)):
            if row[action] and not function(view, handle, action):
                row[action] = False

    call: Any = numba.njit(forceinline=True)(
        narrow if is_mask else fill
    )  # Passing a view costs more than most kernels.

    @numba.njit(nogil=True)
    def loop(
        episodes: Any, slots: np.ndarray, branches: np.ndarray, trains: np.ndarray, rows: np.ndarray
    ) -> None:
        index, max_trains = 0, trains.shape[1]
        words = trains.view(np.uint32)[0]  # numba lets a kernel write to read-only records, so compare.
        while index < len(slots):
            env_index = slots[index] // max_trains
            copy_trains(episodes, env_index, branches[env_index:], trains)
            view = kernels_view(episodes[env_index], trains[0])
            used = words[: len(view.trains) * len(words) // max_trains]
            before = _checksum(used)
            while index < len(slots) and slots[index] < (env_index + 1) * max_trains:
                call(view, slots[index] - env_index * max_trains, rows[index])
                index += 1
            if _checksum(used) != before:
                raise ValueError("it has written to the view")

    return loop


class UserKernel:
    """An observation, a feature or a reward term, of a view and a handle. Or a mask, of an action too."""

    def __init__(self, name: str, is_mask: bool = False) -> None:
        self.name, self._function, self._is_mask = name, user_kernels.import_kernel(name), is_mask
        self._loop = _loop_over_slots(self._function, user_kernels.refresh(self._function), is_mask)
        self._way_out = (
            "take a view, a handle and an action, only read, and return True or False"
            if is_mask
            else "take a view and a handle, only read, and always return as many numbers, padded with 0"
        )

    def leaves(self, view: View) -> list[tuple[str, tuple[int, ...]]]:
        with self._failure_explained():
            return list(leaves_of(self._function(view, 0), self.name.rpartition(":")[2]))

    def __call__(
        self, episodes: Any, slots: np.ndarray, branches: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """Fills, or narrows, a row for each slot. The slots rise, and `branches` is [env, handle, 2]."""
        with self._failure_explained():
            self._loop(episodes, slots, branches, np.empty((1, branches.shape[1]), TRAIN_VIEW), rows)
        if not np.isfinite(rows).all():
            raise KitError(f"{self.name} returned NaN or infinity. Return finite numbers.")
        return rows

    def compile(self, episodes: Any) -> None:
        """Without running it."""
        rows = np.zeros((0, 1), bool if self._is_mask else np.float32)
        self(episodes, np.zeros(0, np.int64), np.zeros((1, 1, 2), np.int32), rows)

    @contextmanager
    def _failure_explained(self) -> Iterator[None]:
        try:
            yield
        except (NumbaError, ArithmeticError, IndexError, TypeError, ValueError) as error:
            raise KitError(
                f"{self.name} failed: {_cause_of(error)} It must {self._way_out}. "
                "NUMBA_DISABLE_JIT=1 runs it as plain Python."
            ) from error


def _cause_of(error: Exception) -> str:
    """numba begins with lines about its pipeline."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip() and "pipeline" not in line]
    return " ".join(lines[:2])[:200].rstrip(".:") + "."
