"""One episode in the stock environment, recorded for a replay."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reinforcement_learning.batches import Decisions
from reinforcement_learning.envs.engines import Engine
from reinforcement_learning.envs.vector import VectorEnv
from reinforcement_learning.evaluation.scoring import EpisodeResult, play
from reinforcement_learning.policies.player import Player
from reinforcement_learning.railway.episode import BROKEN, BROKEN_OFF_MAP, DONE, MOVING, STOPPED, Episode
from reinforcement_learning.scenarios.sources import Case

LOOKS = ("waiting", "moving", "held", "broken", "deadlocked", "arrived")


@dataclass
class Recording:
    episode: Episode = field(init=False)  # As it ended.
    result: EpisodeResult = field(init=False)
    first_step: int = 0
    nodes: list[np.ndarray] = field(default_factory=list)  # For each step, by train.
    looks: list[np.ndarray] = field(default_factory=list)
    penalties: list[tuple[int, int, int, float]] = field(default_factory=list)  # Step, train, kind, amount.
    # For each step with decisions: the step, trains, choices, and each action's rating (NaN if illegal).
    decisions: list[tuple[int, np.ndarray, np.ndarray, np.ndarray]] = field(default_factory=list)
    rating_kind: str | None = None
    action_names: tuple[str, ...] = ()


def record(player: Player, engine: Engine, case: Case) -> Recording:
    recording = Recording(action_names=player.builder.control.action_names)
    paid: Any = 0.0

    def note(env: VectorEnv, decisions: Decisions | None, choices: np.ndarray | None) -> None:
        nonlocal paid
        episode = env.episode(0)
        step, trains = int(episode.clock[0].step), episode.trains
        if decisions is None:
            recording.first_step = step
        recording.episode = episode
        recording.nodes.append(trains["node"].copy())
        recording.looks.append(_looks(trains))
        for handle, kind in np.argwhere(episode.penalties != paid).tolist():
            recording.penalties.append((step, handle, kind, float((episode.penalties - paid)[handle, kind])))
        paid = episode.penalties.copy()
        preferences = player.policy.preferences
        if preferences and decisions is not None and choices is not None and len(choices):
            recording.rating_kind = preferences.kind
            ratings = np.where(decisions.mask, preferences.values, np.nan)
            recording.decisions.append((step - 1, decisions.slot, choices, ratings))

    recording.result = play(player, engine, case, note)
    return recording


def _looks(trains: np.ndarray) -> np.ndarray:
    state = trains["state"]
    conditions = {
        "deadlocked": trains["deadlocked"],
        "arrived": state == DONE,
        "broken": (state == BROKEN) | (state == BROKEN_OFF_MAP),
        "moving": state == MOVING,
        "held": state == STOPPED,
    }
    return np.select(list(conditions.values()), [LOOKS.index(name) for name in conditions]).astype(np.int8)


def track_pieces(episode: Episode) -> list[tuple[int, int, int, int]]:
    """Row, column, and the two sides (0 is north, clockwise) that a piece of track joins."""
    pieces = {
        (int(node.row), int(node.column), *sorted((int(node.heading + 2) % 4, out)))
        for node in episode.nodes
        for out in range(4)
        if node.neighbours[out] >= 0
    }
    return sorted(pieces)  # type: ignore[arg-type]


def station_cells(episode: Episode) -> list[tuple[int, int]]:
    """Where any train starts, stops or ends."""
    called_at = (episode.distances == 0).any(axis=0)
    called_at[episode.trains["start"]] = True
    return sorted({(int(node.row), int(node.column)) for node in episode.nodes[called_at]})
