"""One episode, recorded for a replay."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from reinforcement_learning.common.batches import Decisions
from reinforcement_learning.control.dispatch.control import Dispatch
from reinforcement_learning.control.five_actions import EveryStep
from reinforcement_learning.control.signals.control import Signals
from reinforcement_learning.envs.engines import Engine
from reinforcement_learning.envs.vector import BaseVectorEnv
from reinforcement_learning.errors import KitError
from reinforcement_learning.evaluation.lost_paths import LostPaths
from reinforcement_learning.evaluation.results import EpisodeResult
from reinforcement_learning.evaluation.scoring import play
from reinforcement_learning.policies.abilities import preferences_of
from reinforcement_learning.policies.planner import Planner
from reinforcement_learning.policies.player import Player
from reinforcement_learning.railway.calls import Journey, Visit, call_rows
from reinforcement_learning.railway.episode import (
    BROKEN,
    BROKEN_OFF_MAP,
    DONE,
    MOVING,
    NOBODY,
    NOWHERE,
    READY,
    STOPPED,
    Episode,
    Record,
)
from reinforcement_learning.railway.waits import MASKED
from reinforcement_learning.scenarios.sources import Case

LOOKS = ("waiting", "moving", "held", "broken", "deadlocked", "arrived")
NOT_WAITING, NOT_KEPT = -1, -128


class RecordedDecisions(NamedTuple):
    """Those of one step, with a row for each."""

    step: int
    handles: np.ndarray
    choices: np.ndarray
    ratings: np.ndarray  # Of each action. NaN if it was masked, and 0 if the policy gives none.
    branches: np.ndarray  # The nodes that its first two actions lead to, or -1.


@dataclass
class Recording:
    control: str
    action_names: tuple[str, ...]
    engine: str
    rewards: str
    has_masks: bool  # With names.
    episode: Episode = field(init=False)  # As it ended.
    result: EpisodeResult = field(init=False)
    fates: np.ndarray = field(init=False)
    first_step: int = 0
    # For each step, by train.
    nodes: list[np.ndarray] = field(default_factory=list)
    looks: list[np.ndarray] = field(default_factory=list)
    states: list[np.ndarray] = field(default_factory=list)
    waits: list[np.ndarray] = field(default_factory=list)  # The reason, the mask, and two trains in the way.
    kept_home: list[np.ndarray] = field(default_factory=list)  # The reason that counted towards its fate.
    lost_paths: LostPaths = field(default_factory=LostPaths)
    penalties: list[tuple[int, int, int, float]] = field(default_factory=list)  # Step, train, kind, amount.
    decisions: list[RecordedDecisions] = field(default_factory=list)
    rating_kind: str | None = None
    planned: list[Journey] | None = None  # The planner's first plan.

    def calls(self) -> list[dict[str, Any]]:
        columns = zip(self.episode.trains, np.transpose(self.nodes), np.transpose(self.states), strict=True)
        return call_rows(self.episode, planned=self.planned, actual=[self._journey(*own) for own in columns])

    def _journey(self, train: Record, nodes: np.ndarray, states: np.ndarray) -> Journey:
        """`nodes` and `states` are the train's, by step."""
        visits, changes = [], np.flatnonzero(np.diff(nodes, prepend=NOWHERE)).tolist()
        for begin, end in pairwise([*changes, len(nodes)]):
            if nodes[begin] != NOWHERE:
                halted = STOPPED in states[begin:end]
                arrival = self.first_step + begin if begin else None
                departure = None if end == len(nodes) else self.first_step + end
                visits.append(Visit(int(nodes[begin]), arrival, departure, halted))
        if arrives := train.state == DONE and states[0] != DONE:
            visits.append(Visit(int(train.arrival_node), int(train.arrival_step), None, False))
        return Journey(visits, bool(visits) and nodes[0] == NOWHERE, arrives)


def record(player: Player, case: Case, rewards: str, engine: type[Engine]) -> Recording:
    control = player.builder.control
    recording = Recording(
        control.name, control.action_names, engine.name, rewards, isinstance(control, Signals)
    )
    paid: Any = 0.0
    was_ready: Any = False
    counted: Any = 0

    def note(env: BaseVectorEnv, decisions: Decisions | None, choices: np.ndarray | None) -> None:
        nonlocal paid, was_ready, counted
        episode = env.episode(0)
        if recording.nodes and not _has_same_track(episode, recording.episode):
            raise KitError("The track changes in this episode, which a replay cannot show. Use evaluate.")
        recording.episode = episode
        step, trains = int(episode.clock[0].step), episode.trains
        recording.first_step = step - len(recording.nodes)
        if isinstance(player.policy, Planner) and not recording.nodes:
            recording.planned = player.policy.journeys()
        recording.nodes.append(trains["node"].copy())
        recording.states.append(trains["state"].copy())
        recording.looks.append(looks_of(trains))

        waits, is_ready = control.explain(0), trains["state"] == READY
        was_kept = (waits["steps_before_departure"] != counted).any(axis=1) & (trains["node"] == NOWHERE)
        counted = waits["steps_before_departure"].copy()
        recording.kept_home.append(np.where(was_kept, waits["reason"], NOT_KEPT))
        is_stuck = (trains["node"] != NOWHERE) & (waits["blockers"][:, 0] != NOBODY)  # Even if broken down.
        is_waiting = (trains["state"] == STOPPED) | (is_ready & was_ready) | was_kept | is_stuck
        explanations = np.column_stack(
            [waits["reason"], waits["mask"] * (waits["reason"] == MASKED), waits["blockers"]]
        ).astype(np.int16)
        recording.waits.append(np.where(is_waiting[:, None], explanations, NOT_WAITING))
        for handle, kind in np.argwhere(episode.penalties != paid).tolist():
            recording.penalties.append((step, handle, kind, float((episode.penalties - paid)[handle, kind])))
        paid, was_ready = episode.penalties.copy(), is_ready
        if isinstance(control, Dispatch):
            recording.lost_paths.note(control)
        # A planner commands every train at every step, which is no list of decisions.
        if decisions is None or choices is None or not len(choices) or isinstance(control, EveryStep):
            return
        preferences, branches = (
            preferences_of(player.policy),
            control.signs(range(1))["branches"][0][decisions.slot],
        )
        recording.rating_kind = preferences.kind if preferences else None
        ratings = np.where(decisions.mask, preferences.values if preferences else 0, np.nan)
        recording.decisions.append(RecordedDecisions(step, decisions.slot, choices, ratings, branches))

    recording.result, outcome = play(player, case, rewards, engine, note)
    recording.fates = outcome.fates
    return recording


def _has_same_track(one: Episode, other: Episode) -> bool:
    places = ["row", "column", "heading"]
    return one.nodes is other.nodes or np.array_equal(one.nodes[places], other.nodes[places])


def looks_of(trains: np.ndarray) -> np.ndarray:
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
