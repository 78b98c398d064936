"""A journey as a timetable shows it: a row for the origin, each stop and the target."""

from typing import Any, NamedTuple

from reinforcement_learning.railway.episode import NEVER, NOWHERE, Episode, Record


class Visit(NamedTuple):
    node: int
    arrival: int | None  # The step in which the train enters the node, unless it is there already.
    departure: int | None
    halted: bool


class Journey(NamedTuple):
    """As planned or as driven. In an episode that was under way, it may begin anywhere."""

    visits: list[Visit]
    departs: bool  # Its first visit is the train's appearance on the map.
    arrives: bool  # Its last is the train's arrival.


def call_rows(episode: Episode, **journeys: list[Journey] | None) -> list[dict[str, Any]]:
    """Each keyword, such as `planned`, has a journey for each train, and gives its name to three columns."""
    rows = []
    for handle, train in enumerate(episode.trains):
        visits = {
            name: _visits_of_calls(episode, train, own[handle] if own else Journey([], False, False))
            for name, own in journeys.items()
        }
        for call, (kind, node, due, leaves) in enumerate(_timetabled_calls(episode, train)):
            row = {"train": handle, "call": call, "kind": kind, "row": None, "column": None}
            row |= {"latest_arrival": due if due < NEVER else None, "earliest_departure": leaves}
            for name, own in visits.items():
                visit = own[call]
                node = visit.node if visit else node
                row[f"{name}_arrival"] = visit.arrival if visit and kind != "origin" else None
                row[f"{name}_departure"] = visit and (visit.arrival if kind == "origin" else visit.departure)
                row[f"{name}_halt"] = visit.halted if visit and kind == "stop" else None
            if node != NOWHERE:
                row |= {"row": int(episode.nodes[node].row), "column": int(episode.nodes[node].column)}
            rows.append(row)
    return rows


def _timetabled_calls(episode: Episode, train: Record) -> list[tuple[str, int, int, int | None]]:
    """The kind, a node, the latest arrival and the earliest departure."""

    def node_of(goal: int) -> int:
        return int(episode.distances[goal].argmin()) if episode.distances[goal].min() == 0 else NOWHERE

    stops = [
        ("stop", node_of(stop.goal), int(stop.latest_arrival), int(stop.earliest_departure))
        for stop in episode.stops[train.first_stop : train.end_stop]
    ]
    origin = "origin", int(train.start), NEVER, int(train.earliest_departure)
    return [origin, *stops, ("target", node_of(train.goal), int(train.latest_arrival), None)]


def _visits_of_calls(episode: Episode, train: Record, journey: Journey) -> list[Visit | None]:
    """Of several visits to a stop, Flatland counts the best, and only one with a halt serves it."""

    def best_visit(stop: Record) -> Visit | None:
        def fault(visit: Visit) -> tuple[bool, int]:
            early = stop.earliest_departure - (visit.departure or NEVER)
            return not visit.halted, max((visit.arrival or 0) - stop.latest_arrival, 0) + max(early, 0)

        there = (visit for visit in journey.visits if episode.distances[stop.goal, visit.node] == 0)
        return min(there, key=fault, default=None)

    return [
        journey.visits[0] if journey.departs else None,
        *map(best_visit, episode.stops[train.first_stop : train.end_stop]),
        journey.visits[-1] if journey.arrives else None,
    ]
