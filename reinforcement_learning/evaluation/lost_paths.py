"""For a replay under `dispatch`: since when a train has had no path, and who has the track that it needs."""

from collections import Counter
from typing import Any

import numpy as np

from reinforcement_learning.control.dispatch.control import Dispatch
from reinforcement_learning.planning.plan import Plan
from reinforcement_learning.railway.episode import DONE, NOWHERE, UNREACHABLE, Episode, Record

MOST_NAMED = 3


class LostPaths:
    def __init__(self) -> None:
        self.spells: dict[int, list[dict[str, Any]]] = {}  # By train: the times that it had no path.
        self._open: dict[int, dict[str, Any]] = {}

    def note(self, control: Dispatch) -> None:
        """At every step."""
        episode, plan = control.episodes.items[0], control.plans.items[0]
        requests = control.memories.items[0].requests
        step, trains = int(episode.clock[0].step), episode.trains
        is_at_home = (trains["node"] == NOWHERE) & (trains["state"] != DONE)
        has_tried = requests["times_booked"] > 0
        without = set(np.flatnonzero(is_at_home & has_tried & (plan.journeys["length"] == 0)).tolist())
        for handle in self._open.keys() - without:
            self._open.pop(handle)["until"] = step
        for handle in without - self._open.keys():
            self._open[handle] = {
                "since": step,
                "until": None,
                "claimant": int(requests[handle].claimant) if requests[handle].displaced else None,
                "bookers": _bookers(episode, plan, trains[handle]),
            }
            self.spells.setdefault(handle, []).append(self._open[handle])


def _bookers(episode: Episode, plan: Plan, train: Record) -> list[int]:
    """The trains that it would meet most if it set off as soon as it may, by its shortest path."""
    clock, met = episode.clock[0], Counter[int]()
    pace, start = clock.cell_length / train.max_speed, max(clock.step, train.earliest_departure) + 1
    for cells, node in enumerate(shortest_path(episode, int(train.start), int(train.goal))):
        resource, enter = episode.nodes[node].resource, start + cells * pace
        bookings = plan.bookings[plan.booking_starts[resource] :][: plan.booking_counts[resource]]
        overlaps = (bookings["begin"] <= enter + pace + 1) & (bookings["end"] >= enter - 1)
        met.update(bookings["train"][overlaps].tolist())
    has_path = (episode.trains["state"] != DONE) & (plan.journeys["length"] > 0)
    return [handle for handle, _ in met.most_common() if has_path[handle]][:MOST_NAMED]


def shortest_path(episode: Episode, start: int, goal: int) -> list[int]:
    distances, path = episode.distances[goal], [start]
    while 0 < distances[path[-1]] < UNREACHABLE:
        node = episode.nodes[path[-1]]
        path.append(int(min(node.exits[: node.exit_count], key=lambda after: distances[after])))
    return path
