"""A recording as one self-contained HTML page."""

import base64
import gzip
import json
from typing import Any

import numpy as np

from reinforcement_learning.evaluation.recording import LOOKS, Recording, station_cells, track_pieces
from reinforcement_learning.evaluation.templating import render
from reinforcement_learning.railway.episode import NEVER, PENALTY_NAMES, UNREACHABLE, Episode, Record


def replay_page(recording: Recording, policy_name: str) -> str:
    episode, nodes, looks = recording.episode, np.array(recording.nodes), np.array(recording.looks)
    trains = [_timetable(episode, train) for train in episode.trains]
    for handle, train in enumerate(trains):
        train["moves"] = _changes(nodes[:, handle], recording.first_step)
        train["looks"] = _changes(looks[:, handle], recording.first_step)
        train["rest"] = _unfinished_route(episode, episode.trains[handle])
    for step, handle, kind, amount in recording.penalties:
        trains[handle]["penalties"].append([step, PENALTY_NAMES[kind].replace("_", " "), round(amount, 1)])
    for step, handles, choices, ratings in recording.decisions:
        for handle, choice, row in zip(handles.tolist(), choices.tolist(), ratings.tolist(), strict=True):
            trains[handle]["decisions"].append(
                [step, choice, *(None if x != x else round(x, 2) for x in row)]
            )
    data = {
        "firstStep": recording.first_step,
        "lastStep": recording.result.steps,
        "looks": LOOKS,
        "actions": recording.action_names,
        "ratingKind": recording.rating_kind,
        "nodes": episode.nodes[["row", "column", "heading", "resource"]].tolist(),
        "track": track_pieces(episode),
        "stations": station_cells(episode),
        "trains": trains,
    }
    packed = gzip.compress(json.dumps(data, separators=(",", ":")).encode(), compresslevel=6, mtime=0)
    return render(
        "replay.html", policy=policy_name, result=recording.result, data=base64.b64encode(packed).decode()
    )


def _changes(values: np.ndarray, first_step: int) -> list[list[int]]:
    """The steps at which the value changes, and what it changes to."""
    steps = np.flatnonzero(np.diff(values, prepend=-2))
    return [(steps + first_step).tolist(), values[steps].tolist()]


def _timetable(episode: Episode, train: Record) -> dict[str, Any]:
    stops = [
        {
            "nodes": episode.platforms["node"][stop.first_platform : stop.end_platform].tolist(),
            "due": int(stop.latest_arrival) if stop.latest_arrival < NEVER else None,
            "leaves": int(stop.earliest_departure),
        }
        for stop in episode.stops[train.first_stop : train.end_stop]
    ]
    return {
        "speed": float(train.max_speed / episode.clock[0].cell_length),
        "start": int(train.start),
        "targets": np.flatnonzero(episode.distances[train.goal] == 0).tolist(),
        "departs": int(train.earliest_departure),
        "due": int(train.latest_arrival) if train.latest_arrival < NEVER else None,
        "stops": stops,
        "penalties": [],
        "decisions": [],
    }


def _unfinished_route(episode: Episode, train: Record) -> list[int]:
    """From where the train ended, by the shortest path, to its target."""
    if train.arrival_node >= 0:
        return [int(train.arrival_node)]
    distances, route = episode.distances[train.goal], [int(train.node if train.node >= 0 else train.start)]
    while 0 < distances[route[-1]] < UNREACHABLE:
        node = episode.nodes[route[-1]]
        route.append(int(min(node.exits[: node.exit_count], key=lambda after: distances[after])))
    return route[1:] if train.node >= 0 else route
