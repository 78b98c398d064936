"""A recording as one self-contained HTML page."""

import base64
import gzip
import json
import math
from typing import Any

import numpy as np

from reinforcement_learning.common.settings import flag
from reinforcement_learning.control.dispatch.control import Dispatch
from reinforcement_learning.evaluation.lost_paths import shortest_path
from reinforcement_learning.evaluation.recording import LOOKS, Recording, station_cells, track_pieces
from reinforcement_learning.evaluation.rendering import render
from reinforcement_learning.evaluation.results import FATE_TEXTS, PENALTIES, rules_text
from reinforcement_learning.railway.episode import NEVER, PENALTY_NAMES, UNREACHABLE, Episode, Record
from reinforcement_learning.railway.fates import FATE_NAMES, STAYED
from reinforcement_learning.railway.waits import MASK_NAMES, REASON_NAMES


def replay_page(recording: Recording, policy_name: str) -> str:
    episode, first = recording.episode, recording.first_step
    nodes, looks, waits = np.array(recording.nodes), np.array(recording.looks), np.array(recording.waits)
    kept_home = np.array(recording.kept_home)
    trains = [_timetable(episode, train) for train in episode.trains]
    for handle, (train, record) in enumerate(zip(trains, episode.trains, strict=True)):
        train["moves"], train["looks"] = _changes(nodes[:, handle], first), _changes(looks[:, handle], first)
        train["waits"] = _changes(waits[:, handle], first)
        # From each node that it came to, by the shortest path.
        cells_left = episode.distances[record.goal, [node for node in train["moves"][1] if node >= 0]]
        train["cellsLeft"] = [cells if cells < UNREACHABLE else None for cells in cells_left.tolist()]
        train["rest"] = _unfinished_route(episode, record)
        train["fate"] = FATE_NAMES[recording.fates[handle]]
        train["keptHome"] = _longest_run(kept_home[:, handle] == recording.fates[handle] - STAYED, first)
        train["lostPaths"] = recording.lost_paths.spells.get(handle, [])
    for step, handle, kind, amount in recording.penalties:
        trains[handle]["penalties"].append([step, PENALTIES[PENALTY_NAMES[kind]][0], round(amount, 1)])
    for step, *columns in recording.decisions:
        for handle, choice, ratings, branches in zip(*(column.tolist() for column in columns), strict=True):  # type: ignore[attr-defined]
            rounded = [None if math.isnan(rating) else round(rating, 2) for rating in ratings]
            trains[handle]["decisions"].append([step, choice, rounded, branches])
    only_exits = np.where(episode.nodes["exit_count"] == 1, episode.nodes["exits"][:, 0], -1)
    data = {
        "firstStep": recording.first_step,
        "lastStep": recording.result.steps,
        "stepLimit": int(episode.clock[0].step_limit),
        "looks": LOOKS,
        "reasons": REASON_NAMES,
        "masks": [flag(name) for name in MASK_NAMES] if recording.has_masks else [],
        "fates": FATE_TEXTS,
        "booksPaths": recording.control == Dispatch.name,
        "actions": recording.action_names,
        "ratingKind": recording.rating_kind,
        "nodes": episode.nodes[["row", "column", "heading", "resource"]].tolist(),
        "onlyExits": only_exits.tolist(),
        "track": track_pieces(episode),
        "stations": station_cells(episode),
        "trains": trains,
    }
    packed = gzip.compress(json.dumps(data, separators=(",", ":")).encode(), compresslevel=6, mtime=0)
    text, rules = base64.b64encode(packed).decode(), rules_text(recording.rewards)
    return render("replay.html", policy=policy_name, result=recording.result, rules=rules, data=text)


def _changes(values: np.ndarray, first_step: int) -> list[list[Any]]:
    """The steps at which the value changes, and what it changes to."""
    rows = values.reshape(len(values), -1)
    steps = np.flatnonzero(np.diff(rows, axis=0, prepend=-2).any(axis=1))
    return [(steps + first_step).tolist(), values[steps].tolist()]


def _longest_run(holds: np.ndarray, first_step: int) -> int | None:
    """The step at which the longest stretch begins over which it holds."""
    begins, ends = np.flatnonzero(np.diff(holds, prepend=False, append=False)).reshape(-1, 2).T
    return first_step + int(begins[np.argmax(ends - begins)]) if len(begins) else None


def _timetable(episode: Episode, train: Record) -> dict[str, Any]:
    stops = [
        {
            "nodes": platforms["node"].tolist(),
            "haltedAt": platforms["node"][platforms["halted"]].tolist(),
            "due": int(stop.latest_arrival) if stop.latest_arrival < NEVER else None,
            "leaves": int(stop.earliest_departure),
        }
        for stop in episode.stops[train.first_stop : train.end_stop]
        for platforms in [episode.platforms[stop.first_platform : stop.end_platform]]
    ]
    return {
        "speed": float(train.max_speed / episode.clock[0].cell_length),
        "start": int(train.start),
        "cells": int(cells) if (cells := episode.distances[train.goal, train.start]) < UNREACHABLE else None,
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
    route = shortest_path(episode, int(train.node if train.node >= 0 else train.start), int(train.goal))
    return route[1:] if train.node >= 0 else route
