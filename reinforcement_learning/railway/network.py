"""The track as a graph, built from Flatland's grid of transition bits."""

from collections.abc import Iterable, Sequence

import numpy as np

from reinforcement_learning.kernels.compiler import allocating_jit
from reinforcement_learning.railway.episode import NODE, NOWHERE, SECTION, UNREACHABLE

Cell = tuple[int, int]
Place = tuple[Cell, int]  # flatland-rl's "configuration": a cell and a heading.

_OFFSETS = ((-1, 0), (0, 1), (1, 0), (0, -1))  # north, east, south, west


class Network:
    """`nodes` and `sections` as an `Episode` holds them, and the translation from and to places."""

    def __init__(self, grid: np.ndarray, level_free: Iterable[Cell], starts: Iterable[Place]) -> None:
        """`starts` get nodes even where the track does not allow them, as generators do make such trains."""
        self._grid = np.asarray(grid).tolist()
        on_track = [
            ((row, column), heading)
            for row, column in np.argwhere(grid).tolist()
            for heading in range(4)
            if self._headings_out(((row, column), heading))
        ]
        reached = [after for place in on_track for after in self._neighbours(place) if after]
        self._after_action = {place: self._turns(place) for place in [*on_track, *reached, *starts]}
        self._exits = {
            place: list(dict.fromkeys(filter(None, turns))) for place, turns in self._after_action.items()
        }
        self._entries: dict[Place, list[Place]] = {place: [] for place in self._exits}
        for place, exits in self._exits.items():
            for after in exits:
                self._entries[after].append(place)

        runs = self._split_into_runs()
        self.places = [place for run in runs for place in run]
        self.node_of: dict[Place | None, int] = {place: node for node, place in enumerate(self.places)}
        self.node_of[None] = NOWHERE
        self.nodes = self._node_records(runs, {(int(row), int(column)) for row, column in level_free})
        self.sections = self._section_records(runs)

    def nodes_at(self, places: Iterable[Place]) -> tuple[int, ...]:
        """The nodes of those places that a train can be in."""
        known = (place for place in places if place in self.node_of and self._headings_out(place))
        return tuple(sorted({self.node_of[place] for place in known}))

    def distances_to(self, goals: Sequence[Sequence[int]]) -> np.ndarray:
        distances = np.full((len(goals), len(self.nodes)), UNREACHABLE, np.int32)
        for row, goal in zip(distances, goals, strict=True):
            _spread_distances(self.nodes, self.sections, np.array(goal, np.int32), row)
        return distances

    def _headings_out(self, place: Place) -> list[int]:
        (row, column), heading = place
        bits = self._grid[row][column] >> (4 * (3 - heading))
        return [out for out in range(4) if bits >> (3 - out) & 1]

    def _step(self, cell: Cell, heading: int) -> Place | None:
        row, column = cell[0] + _OFFSETS[heading][0], cell[1] + _OFFSETS[heading][1]
        inside = 0 <= row < len(self._grid) and 0 <= column < len(self._grid[0])
        return ((row, column), heading) if inside else None

    def _neighbours(self, place: Place) -> list[Place | None]:
        allowed = self._headings_out(place)
        return [self._step(place[0], out) if out in allowed else None for out in range(4)]

    def _turns(self, place: Place) -> list[Place | None]:
        """Where left, forward and right lead. A turn that the track lacks means straight on."""
        cell, heading = place
        allowed = self._headings_out(place)
        turns: list[Place | None] = []
        for wanted in ((heading - 1) % 4, heading, (heading + 1) % 4):
            out = allowed[0] if len(allowed) == 1 else wanted if wanted in allowed else heading
            after = self._step(cell, out) if out in allowed else None
            turns.append(after if after and self._headings_out(after) else None)
        return turns

    def _split_into_runs(self) -> list[list[Place]]:
        def continues_a_run(place: Place) -> bool:
            entries = self._entries[place]
            if len(entries) != 1 or len(self._exits[entries[0]]) != 1:
                return False
            return (entries[0][1] + 2) % 4 != place[1]  # The way back from a dead end is a run of its own.

        runs, seen = [], set()
        # What is left after the true beginnings are closed loops, which may begin anywhere.
        for place in sorted(self._exits, key=continues_a_run):
            run: list[Place] = []
            while place not in seen and (not run or continues_a_run(place)):
                seen.add(place)
                run.append(place)
                place = next(iter(self._exits[place]), place)
            if run:
                runs.append(run)
        return runs

    def _node_records(self, runs: list[list[Place]], level_free: set[Cell]) -> np.ndarray:
        cells: dict[Cell, int] = {}
        resources: dict[tuple[Cell, int], int] = {}
        records = []
        for section, run in enumerate(runs):
            for place in run:
                cell, heading = place
                exits, bits = self._exits[place], self._grid[cell[0]][cell[1]]
                axis = heading % 2 if cell in level_free else 0
                fields = {
                    "resource": resources.setdefault((cell, axis), len(resources)),
                    "opposite": self.node_of.get(self._step(cell, (heading + 2) % 4), NOWHERE),
                    "section": section,
                    "exits": [self.node_of[after] for after in [*exits, None, None, None][:3]],
                    "exit_count": len(exits),
                    "heading": heading,
                    "junction": bits.bit_count() > 2 and cell not in level_free,
                    "joined": any(len(self._entries[after]) > 1 for after in exits),
                    "after_action": [self.node_of[after] for after in self._after_action[place]],
                    "neighbours": [self.node_of[after] for after in self._neighbours(place)],
                    "cell": cells.setdefault(cell, len(cells)),
                    "row": cell[0],
                    "column": cell[1],
                    "transitions": bits,
                }
                fields["passing"] = fields["joined"]  # Until the trains' targets are known.
                records.append(tuple(fields[name] for name in NODE.names or ()))
        return np.array(records, NODE)

    def _section_records(self, runs: list[list[Place]]) -> np.ndarray:
        section_of = {place: section for section, run in enumerate(runs) for place in (run[0], run[-1])}
        records = []
        for run in runs:
            feeders = [section_of[entry] for entry in self._entries[run[0]]]
            exits = [section_of[after] for after in self._exits[run[-1]]] + [NOWHERE] * 3
            records.append((self.node_of[run[0]], len(run), exits[:3], len(feeders), (feeders + [0] * 4)[:4]))
        return np.array(records, SECTION)


@allocating_jit
def _spread_distances(
    nodes: np.ndarray, sections: np.ndarray, goal: np.ndarray, distances: np.ndarray
) -> None:
    """Breadth-first search, backwards from the goal."""
    queue = np.empty(len(nodes), np.int32)
    for index in range(len(goal)):
        queue[index] = goal[index]
        distances[goal[index]] = 0
    head, tail = 0, len(goal)
    while head < tail:
        node = queue[head]
        head += 1
        section = sections[nodes[node].section]
        for index in range(section.feeder_count if node == section.first else 1):
            feeder = sections[section.feeders[index]]
            before = feeder.first + feeder.length - 1 if node == section.first else node - 1
            if distances[before] == UNREACHABLE:
                distances[before] = distances[node] + 1
                queue[tail] = before
                tail += 1
