"""Calling a user's kernel with the view, for many trains at once."""

import math
import random
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import literal_unroll, types
from numba.extending import overload, register_jitable

from reinforcement_learning.common.code_copies import KERNEL
from reinforcement_learning.common.interrupts import running_kernel
from reinforcement_learning.common.kept_code import SOURCES, import_code, names_kernel, pinned
from reinforcement_learning.common.user_code import names_code, short_name, unpinned
from reinforcement_learning.errors import KitError, suggestion
from reinforcement_learning.formats.layout import Leaves
from reinforcement_learning.kernels.compiler import jit
from reinforcement_learning.kernels.index_checks import BadIndex
from reinforcement_learning.railway.signs import blank_signs
from reinforcement_learning.railway.view import TRAIN_VIEW, View, copy_trains, kernels_view

MOST_VALUES = 50_000
_PRIME = 4_294_967_291  # A seed has 32 bits.


def leaves_of(result: Any, name: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The name and shape of each number and array in what a kernel has returned."""
    if isinstance(result, tuple):
        for index, item in enumerate(result):
            yield from leaves_of(
                item, result._fields[index] if hasattr(result, "_fields") else f"{name}_{index}"
            )
    elif np.asarray(result).dtype.kind in "biuf":
        yield name, np.shape(result)
    else:
        raise TypeError(f"it has returned {result!r:.40}, which is no number")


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


def _write_leaves(result: Any, row: np.ndarray, at: int, ends: np.ndarray) -> int:
    """As `_write`. A number or an array that begins in a column must end in that column's `ends`."""
    if not isinstance(result, tuple):
        return _checked_end(at, _write(result, row, at), ends)
    for item in result:
        at = _write_leaves(item, row, at, ends)
    return at


@overload(_write_leaves, strict=False)
def _compiled_write_leaves(result: Any, row: Any, at: Any, ends: Any) -> Any:
    def write_numbers(result: Any, row: Any, at: Any, ends: Any) -> Any:
        for index in range(len(result)):  # A call for each would take longer than most kernels.
            if at + index >= len(ends) or ends[at + index] != at + index + 1:
                raise ValueError("its result has another size than before")
            row[at + index] = result[index]
        return at + len(result)

    def write_each(result: Any, row: Any, at: Any, ends: Any) -> Any:
        for item in literal_unroll(result):
            at = _write_leaves(item, row, at, ends)
        return at

    if isinstance(result, types.BaseTuple):
        return write_numbers if isinstance(getattr(result, "dtype", None), types.Number) else write_each
    return lambda result, row, at, ends: _checked_end(at, _write(result, row, at), ends)


@register_jitable
def _checked_end(start: int, end: int, ends: np.ndarray) -> int:
    if start >= len(ends) or end != ends[start]:
        raise ValueError("its result has another size than before")
    return end


def _is_allowed(answer: Any) -> bool:
    if not isinstance(answer, bool | int | float | np.bool_ | np.number) or answer != answer:
        raise ValueError("it has returned no truth value")
    return bool(answer)


@overload(_is_allowed, strict=False, jit_options={"forceinline": True})
def _compiled_is_allowed(answer: Any) -> Any:
    is_number = isinstance(answer, types.Boolean | types.Integer | types.Float)

    def is_allowed(answer: Any) -> bool:
        if not is_number or answer != answer:
            raise ValueError("it has returned no truth value")
        return bool(answer)

    return is_allowed


@register_jitable
def _seed_for(view: View, handle: int, salt: int) -> None:
    """By what the train sees, so that noise is the same on any thread and engine, and after a resume."""
    train, seed = view.trains[handle], (salt + handle) % _PRIME
    for number in (int(view.step), int(view.step_limit)):
        seed = (seed * 1_000_003 + number) % _PRIME
    for own in (train.node, train.goal, train.earliest_departure):
        seed = (seed * 1_000_003 + int(own)) % _PRIME
    np.random.seed(seed)
    random.seed(seed)


@jit
def _checksum(words: np.ndarray) -> int:
    """In 32 bits, so that the processor adds many at once."""
    total: Any = np.uint32(0)
    for index in range(len(words)):
        total = np.uint32(np.uint64(total) + (words[index] ^ np.uint32(index)))
    return total


@cache
def _loop_over_slots(function: Any, salt: int | None, sizes: tuple[int, ...], places: tuple[int, ...]) -> Any:
    """With a `salt`, the function draws random numbers. Without `sizes`, it is a mask."""
    columns, ends, bounds = (
        np.array(places, np.uintp),
        np.zeros(len(places), np.int64),
        np.cumsum([0, *sizes]),
    )
    ends[bounds[:-1]] = bounds[1:]

    def fill(view: View, handle: int, row: np.ndarray, own: np.ndarray) -> None:
        if _write_leaves(function(view, handle), own, 0, ends) != len(own):
            raise ValueError("its result has another size than before")
        for index in range(len(own)):
            if not math.isfinite(own[index]):
                raise ValueError("it has returned NaN or infinity")
            row[columns[index]] = own[index]

    def narrow(view: View, handle: int, row: np.ndarray, _: np.ndarray) -> None:
        for action in range(len(row)):
            row[action] = row[action] and _is_allowed(function(view, handle, action))

    inline: Any = numba.njit(forceinline=True)  # Passing a view costs more than most kernels.
    call = inline(fill if sizes else narrow)
    seed = inline(
        (lambda view, handle: None) if salt is None else lambda view, handle: _seed_for(view, handle, salt)
    )

    @numba.njit(nogil=True)
    def loop(episodes: Any, slots: Any, signs: Any, rows: Any) -> None:
        index, max_trains, own = 0, signs.shape[1], np.empty(len(columns), np.float32)
        trains = np.empty((1, max_trains), TRAIN_VIEW)
        words = trains.view(np.uint32)[0]  # numba lets a kernel write to read-only records, so compare.
        while index < len(slots):
            env_index = slots[index] // max_trains
            copy_trains(episodes, env_index, signs[env_index:], trains)
            view = kernels_view(episodes[env_index], trains[0], signs[env_index])
            used = words[: len(view.trains) * len(words) // max_trains]
            before = _checksum(used)
            while index < len(slots) and slots[index] < (env_index + 1) * max_trains:
                seed(view, slots[index] % max_trains)
                call(view, slots[index] % max_trains, rows[index], own)
                index += 1
            if _checksum(used) != before:
                raise ValueError("it has written to the view")

    return loop


class UserKernel:
    """An observation, a feature or a reward term, of a view and a handle. Or a mask, of an action too."""

    def __init__(self, name: str, is_mask: bool = False) -> None:
        """It is frozen now, unless its name is pinned already."""
        if not names_code(name):
            raise KitError(f"{name!r} names no function. Write module:function, with commas between several.")
        import_code(name, "function")
        self.name = pinned(name, classes=False)
        if not names_kernel(self.name):
            raise KitError(f"{name} is not compiled. Put @kernel, from reinforcement_learning, above it.")
        self._function, self._is_mask = import_code(self.name), is_mask
        is_random = re.search(r"imported\('[\w.]*random|\.random\.", SOURCES[self.name][KERNEL])
        self._salt = int(self.name[-8:], 16) if is_random else None
        self.loop = _loop_over_slots(self._function, self._salt, *([(), ()] if is_mask else [(1,), (0,)]))
        self._way_out = (
            "take a view, a handle and an action, only read, and return True or False"
            if is_mask
            else "take a view and a handle, only read, and always return as many numbers, padded with 0"
        )

    def leaves(self, view: View) -> Leaves:
        with running_kernel(unpinned(self.name)), self.failure_explained():
            leaves = list(leaves_of(self._function(view, 0), short_name(self.name)))
        if not 0 < (size := sum(math.prod(shape) for _, shape in leaves)) <= MOST_VALUES:
            raise KitError(
                f"{unpinned(self.name)} has returned {size:,} numbers. Return 1 to {MOST_VALUES:,}."
            )
        return leaves

    def expect(self, leaves: Leaves, columns: np.ndarray) -> None:
        """In place of one number, in the first column."""
        sizes = tuple(math.prod(shape) for _, shape in leaves)
        self.loop = _loop_over_slots(self._function, self._salt, sizes, tuple(columns.tolist()))

    def __call__(self, episodes: Any, slots: np.ndarray, signs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Fills in, or narrows, a row for each slot. The slots rise, and `signs` is [env, handle]."""
        with running_kernel(unpinned(self.name)), self.failure_explained():
            self.loop(episodes, slots, signs, rows)
        return rows

    def compile(self, episodes: Any) -> None:
        """Without running it."""
        rows = np.zeros((0, 1), bool if self._is_mask else np.float32)
        self(episodes, np.zeros(0, np.int64), blank_signs(1, 1), rows)

    @contextmanager
    def failure_explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise KitError(
                f"{unpinned(self.name)} failed{_place_of(error)}: {_cause_of(error)} It must "
                f"{self._way_out}. NUMBA_DISABLE_JIT=1 runs it as plain Python."
            ) from error


def _place_of(error: Exception) -> str:
    """The innermost line of the user's that it knows."""
    if isinstance(error, BadIndex):
        return f" in {error.args[1]}"
    frames = [(own.filename, own.lineno) for own in traceback.extract_tb(error.__traceback__)][::-1]
    places = [*re.findall(r'File "(.+)", line (\d+)', str(error)), *frames]
    users = (f" in {file}, line {line}" for file, line in places if not _is_librarys(file))
    return next(users, "")


def _is_librarys(file: str) -> bool:
    """A frozen kernel names its file by a relative path, and so may numba name the kit's."""
    return (
        Path(file).is_absolute()
        or file[0] == "<"
        or bool({"numba", "reinforcement_learning"} & {*Path(file).parts})
    )


def _cause_of(error: Exception) -> str:
    """numba begins with lines about its pipeline."""
    if isinstance(error, KeyError):
        return f"a train has no field {error}.{suggestion(str(error.args[0]), TRAIN_VIEW.names or ())}"
    text = error.args[0] if isinstance(error, BadIndex) else str(error)
    lines = [line.strip() for line in text.splitlines() if line.strip() and "pipeline" not in line]
    lines = list(takewhile(lambda line: not line.startswith(("File ", "During:")), lines))
    cause = " ".join(lines[:2])[:200].rstrip(".:")
    return (
        f"an assertion does not hold{': ' * bool(cause)}{cause}."
        if isinstance(error, AssertionError)
        else f"{cause}."
    )
