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
    Record,
    record_type,
)
from reinforcement_learning.railway.motion import goal_of
from reinforcement_learning.railway.rewards import has_halted_at
from reinforcement_learning.railway.signs import (
    CLASH,
    CLASH_LEAD,
    CLASH_TRAINS,
    CONGESTION,
    MEETING,
    OPPOSED,
    SHUT_IN,
)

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
    best_action="i1",
    at_stop="?",
    next_goal="i4",
    stop_latest_arrival="i4",
    stop_earliest_departure="i4",
)


class Ahead(NamedTuple):
    """docs/reference/view.md describes it. All lie between -1 and 1."""

    exists: float
    is_best: float
    detour: float
    leader_near: float
    leader_speed: float
    oncoming_near: float
    forks: float
    leaders: float
    oncoming: float
    standing: float
    congestion: float
    clash_near: float
    clash_trains: float
    clash_lead: float
    meeting_near: float
    opposed: float
    shut_in: float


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
    signs: np.ndarray  # By handle, for `ahead`.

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

    def ahead(self, handle: int, action: int, cells: int) -> Ahead:
        """What lies within so many cells, if the train takes this one of Flatland's actions."""
        if not 0 <= handle < len(self.trains):
            raise IndexError("it has given view.ahead a handle that no train has")
        me, sign = self.trains[handle], self.signs[handle]
        node = self.after(me.node, action) if me.on_map else me.node if action == FORWARD else NOWHERE
        if node < 0 or me.arrived or self.distances[me.goal, node] == UNREACHABLE:
            return Ahead(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        detour = int(self.distances[me.next_goal, node]) + me.on_map - self.distances[me.next_goal, me.node]
        before, to_leader, to_oncoming, speed = me.node, -1, -1, 0.0
        forks = leaders = oncoming = standing = 0
        for passed in range(cells):
            other = self.occupants[self.cells[node]]
            if other >= 0 and other != handle:
                them, faces_us = self.trains[other], False
                for after in self.exits[them.node]:
                    faces_us |= after >= 0 and them.node != node and self.cells[after] == self.cells[before]
                if faces_us and not oncoming:
                    to_oncoming = passed
                if not (faces_us or leaders):
                    to_leader, speed = passed, them.max_speed - me.max_speed
                oncoming, leaders = oncoming + faces_us, leaders + (not faces_us)
                standing += them.speed == 0
            forks += not oncoming and self.exits[node, 1] >= 0
            before, node = node, self.towards(me.next_goal, node)
            if node < 0 or self.distances[me.next_goal, before] == 0:
                break
        is_known, seen = (
            action in (sign.actions[0], sign.actions[1]),
            sign.outlooks[int(action != sign.actions[0])],
        )
        has_clash = is_known and 0 <= seen[CLASH] < cells
        return Ahead(
            1.0,
            1.0 * (action == me.best_action),
            _squashed(detour, 10),
            _nearness(to_leader),
            1.0 * speed,
            _nearness(to_oncoming),
            _squashed(forks, 2) * (oncoming > 0),
            _squashed(leaders, 3),
            _squashed(oncoming, 2),
            _squashed(standing, 2),
            _squashed(seen[CONGESTION], 40) * is_known,
            _nearness(seen[CLASH]) * has_clash,
            _squashed(seen[CLASH_TRAINS], 2) * has_clash,
            _squashed(seen[CLASH_LEAD], 15) * has_clash,
            _nearness(seen[MEETING]) * (is_known and seen[MEETING] < cells),
            _squashed(seen[OPPOSED], 20) * has_clash,
            1.0 * seen[SHUT_IN] * is_known,
        )

    @property
    def section_edges(self) -> np.ndarray:
        """[2, edge]: from each section to those that a train can go on to."""
        return _edges(self.section_exits)


@register_jitable
def _squashed(value: float, scale: float) -> float:
    """Keeps the sign, is a half at `scale`, and never reaches 1."""
    return float(value) / (abs(value) + scale)


@register_jitable
def _nearness(cells: float) -> float:
    return 8 / (8 + float(cells)) if cells >= 0 else 0.0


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
overload_method(types.NamedTuple, "ahead", **_CHECKED | {"jit_options": {}})(
    lambda self, handle, action, cells: View.ahead
)
overload_attribute(types.NamedTuple, "section_edges")(lambda view: lambda view: _edges(view.section_exits))


def _read_only(array: np.ndarray) -> np.ndarray:
    array = array.view(np.recarray if array.dtype.names else np.ndarray)
    array.flags.writeable = False
    return array


@inline_jit
def _copy_trains(episode: Episode, signs: np.ndarray, rows: np.ndarray) -> None:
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
        sign = signs[handle]
        row.action, row.best_action = train.action, sign.actions[0]
        row.branches[0], row.branches[1] = sign.branches[0], sign.branches[1]
        _copy_stops(episode, train, sign, row)


@inline_jit
def _copy_stops(episode: Episode, train: Record, sign: Record, row: Record) -> None:
    due = train.first_stop  # The stop that it is at, or heading for.
    for stop in range(train.first_stop, train.end_stop):
        has_halted = has_halted_at(episode, episode.stops[stop])
        row.stops_left += not has_halted
        due = stop + (not _is_at(episode, train, stop)) if has_halted else due
    if sign.next_stop >= 0:  # The control also knows of stops that were given up.
        due = (
            sign.stop_here
            if sign.stop_here >= 0 and _is_at(episode, train, sign.stop_here)
            else sign.next_stop
        )
    row.at_stop = due < train.end_stop and _is_at(episode, train, due)
    row.next_goal = goal_of(episode, train, max(due + row.at_stop, sign.next_stop))
    row.stop_latest_arrival, row.stop_earliest_departure = train.latest_arrival, 0
    if due < train.end_stop:
        row.stop_latest_arrival = episode.stops[due].latest_arrival
        row.stop_earliest_departure = episode.stops[due].earliest_departure


@inline_jit
def _is_at(episode: Episode, train: Record, stop: int) -> bool:
    return train.node != NOWHERE and episode.distances[episode.stops[stop].goal, train.node] == 0


@jit
def copy_trains(episodes: Any, first: int, signs: np.ndarray, rows: np.ndarray) -> None:
    """Into `rows`, [env, handle], from env `first` on. So are `signs`."""
    for index in range(len(rows)):
        _copy_trains(episodes[first + index], signs[index], rows[index])


def _view_maker(lend: Any) -> Callable[[Episode, np.ndarray, np.ndarray], View]:
    """So that kernels and Python get their views from the same lines."""

    def view_of(episode: Episode, trains: np.ndarray, signs: np.ndarray) -> View:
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
            lend(signs),
        )

    return view_of


_python_view = _view_maker(_read_only)
kernels_view = register_jitable(_view_maker(lent)) if IS_COMPILING else _python_view


def view_of(episodes: CompiledList[Episode], env_index: int, signs: np.ndarray) -> View:
    """It stays as it is when the episode goes on."""
    episode = episodes.items[env_index]
    trains = np.zeros((1, len(episode.trains)), TRAIN_VIEW)
    copy_trains(episodes.typed, env_index, signs, trains)
    return _python_view(episode._replace(resources=episode.resources.copy()), trains[0], signs[0].copy())
