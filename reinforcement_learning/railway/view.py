"""An episode as users' own code sees it: in plain units, and with no way to change it or foresee it."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba.core.errors import NumbaError
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic

from reinforcement_learning.errors import KitError
from reinforcement_learning.kernels import user_kernels
from reinforcement_learning.kernels.compiler import IS_COMPILING, allocating_jit, inline_jit, jit
from reinforcement_learning.railway.episode import DONE, NOWHERE, UNREACHABLE, Episode, record_type
from reinforcement_learning.railway.rewards import has_halted_at

TRAIN_VIEW = record_type(
    exists="?",
    state="i1",
    on_map="?",
    arrived="?",
    deadlocked="?",
    node="i4",
    row="i4",
    column="i4",
    heading="i4",
    goal="i4",
    distance="i4",
    speed="f4",
    max_speed="f4",
    malfunction="i4",
    earliest_departure="i4",
    latest_arrival="i4",
    stops_left="i4",
    reward="f4",
)


class View(NamedTuple):
    step: int
    step_limit: int
    trains: np.ndarray  # A copy.
    exits: np.ndarray  # [node, 3]
    distances: np.ndarray  # [goal, node]
    cells: np.ndarray  # By node.
    occupants: np.ndarray  # By cell.


@intrinsic
def _typed_read_only(_: Any, array_type: Any) -> Any:
    """Code that writes to the result does not compile."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return impl_ret_borrowed(context, builder, signature.return_type, arguments[0])

    return array_type.copy(readonly=True)(array_type), generate


_read_only: Any = _typed_read_only if IS_COMPILING else lambda array: np.broadcast_to(array, array.shape)


@inline_jit
def _copy_trains(episode: Episode, rows: np.ndarray) -> None:
    cell_length = episode.clock[0].cell_length
    for handle in range(len(episode.trains)):
        train, row = episode.trains[handle], rows[handle]
        row.exists, row.state, row.deadlocked = True, train.state, train.deadlocked
        row.on_map, row.arrived = train.node != NOWHERE, train.state == DONE
        row.node = train.node if row.on_map else train.arrival_node if row.arrived else train.start
        node, distance = episode.nodes[row.node], episode.distances[train.goal, row.node]
        row.row, row.column, row.heading = node.row, node.column, node.heading
        row.goal, row.distance = train.goal, distance if distance < UNREACHABLE else -1
        row.speed, row.max_speed = train.speed * row.on_map / cell_length, train.max_speed / cell_length
        row.earliest_departure, row.latest_arrival = train.earliest_departure, train.latest_arrival
        row.malfunction, row.reward, row.stops_left = train.malfunction, train.reward, 0
        for stop in range(train.first_stop, train.end_stop):
            row.stops_left += not has_halted_at(episode, episode.stops[stop])


@jit
def copy_all_trains(episodes: Any, rows: np.ndarray) -> None:
    for env_index in range(len(rows)):
        _copy_trains(episodes[env_index], rows[env_index])


@allocating_jit
def _view_of(episodes: Any, env_index: int, rows: np.ndarray) -> View:
    episode = episodes[env_index]
    _copy_trains(episode, rows)
    return View(
        episode.clock[0].step,
        episode.clock[0].step_limit,
        _read_only(rows[: len(episode.trains)]),
        _read_only(episode.nodes["exits"]),
        _read_only(episode.distances),
        _read_only(episode.nodes["resource"]),
        _read_only(episode.resources["occupant"]),
    )


@cache
def _loop_over_slots(function: Callable[[View, int], float], version: str) -> Callable[..., None]:
    @user_kernels.kernel
    def loop(episodes: Any, max_trains: int, slots: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
        index = 0
        while index < len(slots):
            env_index = slots[index] // max_trains
            view = _view_of(episodes, env_index, rows)
            while index < len(slots) and slots[index] < (env_index + 1) * max_trains:
                values[index] = function(view, slots[index] - env_index * max_trains)
                index += 1

    return loop


class UserKernel:
    """A user's feature or reward term: a kernel from a view and a handle to a number."""

    def __init__(self, name: str) -> None:
        function = user_kernels.import_kernel(name)
        self.name, self._loop = name, _loop_over_slots(function, user_kernels.refresh(function))

    def __call__(self, episodes: Any, max_trains: int, slots: np.ndarray) -> np.ndarray:
        """For each of these slots, which are in rising order."""
        values = np.empty(len(slots), np.float32)
        try:
            self._loop(episodes, max_trains, slots, np.empty(max_trains, TRAIN_VIEW), values)
        except (NumbaError, ArithmeticError, IndexError, TypeError) as error:
            raise KitError(
                f"{self.name} failed: {_cause_of(error)} It must take a view and a handle, only read, and "
                "return one number. NUMBA_DISABLE_JIT=1 runs it as plain Python."
            ) from error
        if not np.isfinite(values).all():
            raise KitError(f"{self.name} returned NaN or infinity. Return finite numbers.")
        return values


def _cause_of(error: Exception) -> str:
    """numba begins with lines about its pipeline."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip() and "pipeline" not in line]
    return " ".join(lines[:2])[:200].rstrip(".:") + "."
