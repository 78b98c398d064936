"""An episode as users' own code sees it: in plain units, and with no way to change it or foresee it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload_attribute, overload_method, register_jitable

from reinforcement_learning.kernels.arrays import lent
from reinforcement_learning.kernels.compiler import IS_COMPILING, allocating_jit, inline_jit, jit
from reinforcement_learning.kernels.references import CompiledList
from reinforcement_learning.railway.episode import (
    DONE,
    FORWARD,
    LEFT,
    NOWHERE,
    RIGHT,
    UNREACHABLE,
    Episode,
    record_type,
)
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
    action="i1",
    branches="2i4",
)


class View(NamedTuple):
    """docs/reference/view.md describes it. Its methods work in kernels too."""

    step: int
    step_limit: int
    trains: np.ndarray  # A copy.
    exits: np.ndarray  # [node, 3]
    distances: np.ndarray  # [goal, node]
    cells: np.ndarray  # By node.
    occupants: np.ndarray  # By cell.
    rows: np.ndarray  # By node, as are the next two.
    columns: np.ndarray
    headings: np.ndarray
    turns: np.ndarray  # [node, 3]: where left, forward and right lead, by Flatland's rules.
    sections: np.ndarray  # By node.
    section_lengths: np.ndarray
    section_exits: np.ndarray  # [section, 3]

    def after(self, node: int, action: int) -> int:
        """The node that this one of Flatland's actions leads to. -1 for a turn that is not there."""
        if node < 0 or not LEFT <= action <= RIGHT:
            return NOWHERE
        there = self.turns[node, action - LEFT]
        return there if action == FORWARD or there != self.turns[node, FORWARD - LEFT] else NOWHERE

    def towards(self, goal: int, node: int) -> int:
        """The next node of the shortest path, and of equal ones the leftmost. -1 where the track ends."""
        if node < 0:
            return NOWHERE
        if goal < 0:
            raise IndexError("it has used -1 as a goal in view.towards")
        best = self.exits[node, 0]
        for index in (1, 2):
            other = self.exits[node, index]
            if other >= 0 and self.distances[goal, other] < self.distances[goal, best]:
                best = other
        return best

    @property
    def section_edges(self) -> np.ndarray:
        """[2, edge]: from each section to those that a train can go on to."""
        return _edges(self.section_exits)


@allocating_jit
def _edges(exits: np.ndarray) -> np.ndarray:
    edges, count = np.empty((2, exits.size), np.int64), 0
    for section in range(len(exits)):
        for after in exits[section]:
            if after != NOWHERE:
                edges[0, count], edges[1, count], count = section, after, count + 1
    return edges[:, :count].copy()


_CHECKED: Any = {"jit_options": {"boundscheck": True, "forceinline": True}, "strict": False}
overload_method(types.NamedTuple, "after", **_CHECKED)(lambda self, node, action: View.after)
overload_method(types.NamedTuple, "towards", **_CHECKED)(lambda self, goal, node: View.towards)
overload_attribute(types.NamedTuple, "section_edges")(lambda view: lambda view: _edges(view.section_exits))


def _read_only(array: np.ndarray) -> np.ndarray:
    array = array.view()
    array.flags.writeable = False
    return array


@inline_jit
def _copy_trains(episode: Episode, branches: np.ndarray, rows: np.ndarray) -> None:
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
        row.action, row.branches[0], row.branches[1] = train.action, branches[handle, 0], branches[handle, 1]
        for stop in range(train.first_stop, train.end_stop):
            row.stops_left += not has_halted_at(episode, episode.stops[stop])


@jit
def copy_trains(episodes: Any, first: int, branches: np.ndarray, rows: np.ndarray) -> None:
    """Into `rows`, [env, handle], from env `first` on. `branches` is [env, handle, 2]."""
    for index in range(len(rows)):
        _copy_trains(episodes[first + index], branches[index], rows[index])


def _view_maker(lend: Any) -> Callable[[Episode, np.ndarray], View]:
    """So that kernels and Python get their views from the same lines."""

    def view_of(episode: Episode, trains: np.ndarray) -> View:
        nodes, clock = episode.nodes, episode.clock[0]
        return View(
            np.int64(clock.step),  # type: ignore[arg-type]
            np.int64(clock.step_limit),  # type: ignore[arg-type]
            lend(trains[: len(episode.trains)]),
            lend(nodes["exits"]),
            lend(episode.distances),
            lend(nodes["resource"]),
            lend(episode.resources["occupant"]),
            lend(nodes["row"]),
            lend(nodes["column"]),
            lend(nodes["heading"]),
            lend(nodes["after_action"]),
            lend(nodes["section"]),
            lend(episode.sections["length"]),
            lend(episode.sections["exits"]),
        )

    return view_of


_python_view = _view_maker(_read_only)
kernels_view = register_jitable(_view_maker(lent)) if IS_COMPILING else _python_view


def view_of(episodes: CompiledList[Episode], env_index: int, branches: np.ndarray) -> View:
    """It stays as it is when the episode goes on."""
    episode = episodes.items[env_index]
    trains = np.zeros((1, len(episode.trains)), TRAIN_VIEW)
    copy_trains(episodes.typed, env_index, branches, trains)
    return _python_view(episode._replace(resources=episode.resources.copy()), trains[0].view(np.recarray))
