"""The starter kit's vector: flatland-rl's tree observation, normalised.

Version 1 reproduces the stock values exactly. So CONFLICT is always "none": flatland-rl 4 compares a list
with a number there, and its predictor never has any effect. Each later version adds to the one before.
"""

from typing import Any, NamedTuple

import numpy as np
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.control.base import Control
from reinforcement_learning.errors import KitError
from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.kernels.references import CompiledList, by_reference
from reinforcement_learning.observations.base import Observation
from reinforcement_learning.observations.parts import Part, Parts
from reinforcement_learning.railway.episode import (
    DONE,
    NOBODY,
    NOWHERE,
    UNREACHABLE,
    Episode,
    Record,
    record_type,
)
from reinforcement_learning.railway.motion import nearest_exit, steps_for
from reinforcement_learning.railway.rewards import has_halted_at

# The eleven values of a tree node.
OWN_TARGET, OTHER_TARGET, OTHER_TRAIN, CONFLICT, UNUSABLE_SWITCH, NEXT_BRANCH, TO_TARGET = range(7)
SAME_WAY, OTHER_WAY, MALFUNCTION, LEAST_SPEED = range(7, 11)
VALUES_PER_NODE = 11
_GROUPS = (
    "own_target other_target other_train conflict unusable_switch next_branch",
    "to_target",
    "same_way other_way malfunction least_speed",
)
RADIUS = 10
_DIAMOND_CROSSING = 0b1000_0100_0010_0001

HORIZON = 30  # Steps for which paths are predicted, as by the starter kit.
# In version 3, these take places at the root that are always 0 before.
ROOT_VALUES = ("on_map", "slack", "slack_to_limit", "trains_on_map", "max_speed", "at_stop")
TURN_VALUES = ("left_saves", "right_saves")

CELL = record_type(train="i4", is_target="?", last_visit="i4")
# A train's predicted stay in a cell, with a bit for each step, and the visit to that cell listed before it.
VISIT = record_type(train="i4", heading="i4", steps="i8", earlier="i4")
# A node of the tree, in depth-first order, and where the stretch of track that it describes begins.
BRANCH = record_type(start="i4", distance="i4", subtree_size="i4")


@by_reference
class TreeMemory(NamedTuple):
    cells: np.ndarray
    branches: np.ndarray
    values: np.ndarray  # [tree node, value], before normalising
    walked: np.ndarray  # By node: the number of the last walk that came by. Walks are counted in [-1].
    visits: np.ndarray  # Of the trains' predicted paths. Empty in version 1.


class StockTree(Observation):
    name = "tree"
    default_control = "decision-points"
    option_names = ("max_depth",)

    def __init__(self, max_depth: int = 2) -> None:
        if max_depth not in (1, 2, 3):
            raise KitError(f"The tree's depth cannot be {max_depth}. Choose 1, 2 or 3.")
        self.max_depth = max_depth
        self._branches = np.array([(NOWHERE, 0, size) for size in _subtree_sizes(max_depth)], BRANCH)
        self.size = VALUES_PER_NODE * len(self._branches)

    def parts(self) -> Parts:
        nodes = _node_names("root", self.max_depth)
        names = (f"{node}_{name}" for group in _GROUPS for node in nodes for name in group.split())
        return {"own": Part(tuple(names))}

    def open(self, control: Control) -> None:
        super().open(control)
        self._memories: CompiledList[TreeMemory] = CompiledList()

    def start(self, env_index: int, env: RailEnv | None) -> None:
        episode = self.control.episodes.items[env_index]
        cells = np.zeros(episode.nodes["cell"].max() + 1, CELL)
        is_target = (episode.distances[np.unique(episode.trains["goal"])] == 0).any(axis=0)
        cells["is_target"][episode.nodes["cell"][is_target]] = True
        values = np.zeros((len(self._branches), VALUES_PER_NODE))
        walked = np.zeros(len(episode.nodes) + 1, np.int64)
        visits = np.zeros(len(episode.trains) * HORIZON * (self.version > 1), VISIT)
        self._memories.put(env_index, TreeMemory(cells, self._branches.copy(), values, walked, visits))

    def describe(self, slots: np.ndarray, values: np.ndarray) -> None:
        episodes, memories = self.control.episodes.typed, self._memories.typed
        _describe_all(episodes, memories, self.control.max_trains, self.version > 2, slots, values)


class StarterKitTree(StockTree):
    """With potential conflicts, as they worked when the starter kit's checkpoints were trained."""

    version = 2


class Tree(StockTree):
    """With what the stock tree leaves out: whether it is on the map, its time, and which turn is shorter."""

    version = 3

    def parts(self) -> Parts:
        names, root_same_way = list(super().parts()["own"].features), 7 * len(self._branches)
        names[: len(ROOT_VALUES)], names[root_same_way : root_same_way + 2] = ROOT_VALUES, TURN_VALUES
        return {"own": Part(tuple(names))}


def _node_names(name: str, depth: int) -> list[str]:
    turns = ("left", "forward", "right", "back") if depth else ()
    children = (f"{name}_{turn}".removeprefix("root_") for turn in turns)
    return [name, *(node for child in children for node in _node_names(child, depth - 1))]


def _subtree_sizes(depth: int) -> list[int]:
    """For each tree node, the size of each of its four subtrees."""
    if depth == 0:
        return [0]
    subtree = _subtree_sizes(depth - 1)
    return [len(subtree), *subtree * 4]


@jit
def _describe_all(
    episodes: Any, memories: Any, max_trains: int, with_timetable: bool, slots: np.ndarray, values: np.ndarray
) -> None:
    row = 0
    while row < len(slots):
        env_index = slots[row] // max_trains
        episode, memory = episodes[env_index], memories[env_index]
        on_map = _survey(episode, memory)
        while row < len(slots) and slots[row] < (env_index + 1) * max_trains:
            handle = slots[row] - env_index * max_trains
            _grow_tree(episode, memory, handle)
            _normalise(memory.values, values[row])
            if with_timetable:
                _describe_root(episode, episode.trains[handle], on_map, values[row])
            row += 1


@jit
def _survey(episode: Episode, memory: TreeMemory) -> int:
    """Notes where trains are and will be. Returns how many are on the map."""
    for cell in memory.cells:
        cell.train = cell.last_visit = NOBODY
    on_map = visits = 0
    for handle in range(len(episode.trains)):
        train = episode.trains[handle]
        if train.node != NOWHERE:
            memory.cells[episode.nodes[train.node].cell].train = handle
            on_map += 1
        if len(memory.visits) and train.state != DONE:
            visits = _predict(episode, memory, handle, visits)
    return on_map


@inline_jit
def _predict(episode: Episode, memory: TreeMemory, handle: int, visits: int) -> int:
    """Along the shortest path at top speed, from now on, even if it has not departed. Counts the visits."""
    train = episode.trains[handle]
    here = train.start if train.node == NOWHERE else train.node
    pace = episode.clock[0].cell_length // train.max_speed
    for cells in range(HORIZON):
        after = nearest_exit(episode, here, train.goal) if episode.distances[train.goal, here] else NOWHERE
        is_last = after == NOWHERE or cells == HORIZON - 1 or (cells + 1) * pace > HORIZON
        visit, cell = memory.visits[visits], memory.cells[episode.nodes[here].cell]
        visit.train, visit.heading, visit.earlier = handle, episode.nodes[here].heading, cell.last_visit
        visit.steps = (-1 if is_last else (1 << pace) - 1) << cells * pace
        cell.last_visit, visits, here = visits, visits + 1, after
        if is_last:
            break
    return visits


@jit
def _grow_tree(episode: Episode, memory: TreeMemory, handle: int) -> None:
    train, values = episode.trains[handle], memory.values
    for index in range(len(values)):
        memory.branches[index].start = NOWHERE
        for value in range(VALUES_PER_NODE):
            values[index, value] = -np.inf if index else 0.0
    here = train.node if train.node != NOWHERE else train.arrival_node if train.state == DONE else train.start
    values[0, TO_TARGET] = _distance_to_target(episode, train, here)
    values[0, MALFUNCTION] = train.malfunction
    values[0, LEAST_SPEED] = train.speed / episode.clock[0].cell_length
    way_count, way = _ways_out(episode.nodes[here])
    _plant_children(memory, 0, episode.nodes[here], way if way_count == 1 else episode.nodes[here].heading, 0)
    for index in range(1, len(values)):
        if memory.branches[index].start != NOWHERE:
            _walk_branch(episode, memory, handle, index)


@inline_jit
def _ways_out(node: Record) -> tuple[int, int]:
    """How many neighbours a train can go on to, and the heading of the last of them."""
    count = last = 0
    for heading in range(4):
        if node.neighbours[heading] != NOWHERE:
            count, last = count + 1, heading
    return count, last


@inline_jit
def _distance_to_target(episode: Episode, train: Record, node: int) -> float:
    distance = episode.distances[train.goal, node]
    return np.inf if distance == UNREACHABLE else distance


@inline_jit
def _plant_children(memory: TreeMemory, parent: int, node: Record, facing: int, distance: int) -> None:
    """Left, forward, right and back, as seen when facing that way."""
    size = memory.branches[parent].subtree_size
    for turn in range(4 if size else 0):
        child = memory.branches[parent + 1 + turn * size]
        child.start, child.distance = node.neighbours[(facing + turn + 3) % 4], distance + 1


@inline_jit
def _walk_branch(episode: Episode, memory: TreeMemory, handle: int, index: int) -> None:
    """Follow the track to the next switch, dead end or own target."""
    train, values = episode.trains[handle], memory.values[index]
    for value in range(VALUES_PER_NODE):
        values[value] = np.inf if value < SAME_WAY else 0.0
    values[LEAST_SPEED] = 1.0
    memory.walked[-1] += 1
    here, distance = memory.branches[index].start, memory.branches[index].distance
    while True:
        node = episode.nodes[here]
        _note_cell(episode, memory, handle, node, distance, values)
        if _is_conflict(episode, memory, handle, node, distance):
            values[CONFLICT] = min(values[CONFLICT], distance)
        values[TO_TARGET] = _distance_to_target(episode, train, here)
        if node.cell == train.target_cell:
            values[OWN_TARGET] = values[NEXT_BRANCH] = distance
            values[TO_TARGET] = 0
            return
        if memory.walked[here] == memory.walked[-1]:
            return  # A closed loop.
        memory.walked[here] = memory.walked[-1]

        way_count, way = _ways_out(node)
        others = node.transitions & (node.transitions - 1)  # All of the cell's transitions but one.
        if way_count < 2 and others & (others - 1) and node.transitions != _DIAMOND_CROSSING:
            values[UNUSABLE_SWITCH] = min(values[UNUSABLE_SWITCH], distance)
        if way_count == 0:
            return
        if way_count > 1 or not others:
            values[NEXT_BRANCH] = distance
            _plant_children(memory, index, node, node.heading if others else way, distance)
            return
        here, distance = node.neighbours[way], distance + 1


@inline_jit
def _note_cell(
    episode: Episode, memory: TreeMemory, handle: int, node: Record, distance: int, values: np.ndarray
) -> None:
    cell = memory.cells[node.cell]
    if cell.train != NOBODY:
        other = episode.trains[cell.train]
        values[OTHER_TRAIN] = min(values[OTHER_TRAIN], distance)
        values[MALFUNCTION] = max(values[MALFUNCTION], other.malfunction)
        if episode.nodes[other.node].heading == node.heading:
            values[SAME_WAY] += 1
            values[LEAST_SPEED] = min(values[LEAST_SPEED], other.speed / episode.clock[0].cell_length)
        else:
            values[OTHER_WAY] += 1
    if cell.is_target and node.cell != episode.trains[handle].target_cell:
        values[OTHER_TARGET] = min(values[OTHER_TARGET], distance)


@inline_jit
def _is_conflict(episode: Episode, memory: TreeMemory, handle: int, node: Record, distance: int) -> bool:
    """Whether another train is predicted here within a step of us, and comes from where we are going."""
    last = memory.cells[node.cell].last_visit
    when = distance * episode.clock[0].cell_length // episode.trains[handle].max_speed
    if last == NOBODY or when > HORIZON:
        return False
    for step in (when, max(when - 1, 0), min(when + 1, HORIZON)):  # Only the first with a visitor counts.
        is_visited = is_opposed = False
        index = last
        while index != NOBODY:
            visit = memory.visits[index]
            if visit.steps >> step & 1:
                is_visited |= visit.train != handle
                back = (visit.heading + 2) % 4
                is_opposed |= visit.heading != node.heading and node.neighbours[back] != NOWHERE
            index = visit.earlier
        if is_visited:
            return is_opposed
    return False


@inline_jit
def _describe_root(episode: Episode, train: Record, on_map: int, vector: np.ndarray) -> None:
    """In the order of ROOT_VALUES and TURN_VALUES."""
    clock, here = episode.clock[0], train.start if train.node == NOWHERE else train.node
    arrival = clock.step + steps_for(min(episode.distances[train.goal, here], clock.step_limit), train, clock)
    vector[0] = train.node != NOWHERE
    vector[1] = _clip(4 * (train.latest_arrival - arrival) / clock.step_limit)
    vector[2] = _clip(2 * (clock.step_limit - arrival) / clock.step_limit)
    vector[3] = on_map / (on_map + 15)
    vector[4] = train.max_speed / clock.cell_length
    for stop in episode.stops[train.first_stop : train.end_stop]:
        must_stay = not has_halted_at(episode, stop) or clock.step + 1 < stop.earliest_departure
        if episode.distances[stop.goal, here] == 0 and must_stay:
            vector[5] = 1
    turns, to_go = episode.nodes[here].after_action, episode.distances[train.goal]
    for side in range(2):
        turn, otherwise = turns[2 * side], turns[1] if turns[1] != NOWHERE else turns[2 - 2 * side]
        if turn != NOWHERE and otherwise != NOWHERE:
            saved = to_go[otherwise] - to_go[turn]
            vector[7 * len(vector) // VALUES_PER_NODE + side] = saved / (abs(saved) + 8)


@jit
def _normalise(values: np.ndarray, vector: np.ndarray) -> None:
    count = len(values)
    low, high = np.inf, 1.0
    for distance in values[:, TO_TARGET]:
        if distance >= 0:
            low = min(low, distance)
            high = max(high, distance) if distance < 1000 else high
    high += 1
    low = min(low, high)
    for index in range(count):
        for value in range(TO_TARGET):
            vector[6 * index + value] = _clip(values[index, value] / RADIUS)
        distance = values[index, TO_TARGET]
        vector[6 * count + index] = _clip(distance / high if low == high else (distance - low) / (high - low))
        for value in range(4):
            vector[7 * count + 4 * index + value] = _clip(values[index, SAME_WAY + value])


@inline_jit
def _clip(value: float) -> float:
    return min(max(value, -1.0), 1.0)
