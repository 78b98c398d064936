"""A train and its two branches, from what `signals` has seen along them. All values lie between -1 and 1."""

from typing import Any

import numpy as np

from reinforcement_learning.control.signals.control import Signals
from reinforcement_learning.control.signals.memory import NOT_SEEN, SIGHT, SignalsMemory
from reinforcement_learning.control.signals.traffic import trains_against
from reinforcement_learning.kernels.compiler import allocating_kernel, inline_kernel
from reinforcement_learning.observations.base import Observation
from reinforcement_learning.railway.episode import DONE, MOVING, NOWHERE, Episode, Record
from reinforcement_learning.railway.rewards import has_halted_at

(
    OFF_MAP, IS_MOVING, SPEED, SLACK, SPARE_TIME, TIME_LEFT, JOURNEY_LEFT, WAITED, LOAD, MAP_LOAD, JAMMED,
    PRIORITY, ON_JUNCTION, IN_THE_WAY, FOLLOWED, STOP_UNSERVED, STOP_WAIT, STOP_SLACK, TRAIN_SIZE,
) = range(19)  # fmt: skip
(
    LEGAL, FREE, DETOUR, CONGESTION, ENTERS_JOIN, ROOM, TARGET_NEAR, JAM_NEAR,
    ONCOMING_NEAR, ONCOMING_COUNT, ONCOMING_WAITED, ONCOMING_BROKEN, OUR_SWITCHES, THEIR_SWITCHES,
    LEADER_NEAR, LEADER_COUNT, LEADER_SPEED, LEADER_WAITED, LEADER_BROKEN,
    CLASH_NEAR, CLASH_LENGTH, CLASH_TRAINS, CLASH_LEAD, CLASH_CLEARS, OPPOSED_SHARE, MEETING_NEAR,
    WE_ARE_SHUT_IN, THEY_ARE_SHUT_IN, WE_SHUT_THEM_IN, STANDOFF, BRANCH_SIZE,
) = range(31)  # fmt: skip


class Route(Observation):
    name = "route"
    size = TRAIN_SIZE + 2 * BRANCH_SIZE
    default_control, needs_default_control = "signals", True
    departure_feature = OFF_MAP
    control: Signals

    def describe(self, slots: np.ndarray, values: np.ndarray) -> None:
        control = self.control
        _describe_all(control.episodes.typed, control.memories.typed, control.stride, slots, values)


@allocating_kernel
def _describe_all(episodes: Any, memories: Any, stride: int, slots: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(slots)):
        lane, handle = divmod(slots[row], stride)
        _describe(episodes[lane], memories[lane], handle, values[row])


@inline_kernel
def _describe(episode: Episode, memory: SignalsMemory, handle: int, features: np.ndarray) -> None:
    """Leaves zeros for branches that were not looked at, and everywhere for a train that has arrived."""
    if episode.trains[handle].state != DONE:
        _describe_train(episode, memory, handle, features)
    for branch in range(memory.drivers[handle].branches_seen):
        _describe_branch(episode, memory, handle, branch, features[TRAIN_SIZE + branch * BRANCH_SIZE :])


@inline_kernel
def _squash(value: float, scale: float) -> float:
    """Keeps the sign, is a half at `scale`, and never reaches 1."""
    return value / (abs(value) + scale)


@inline_kernel
def _nearness(cells: int) -> float:
    return 0.0 if cells == NOT_SEEN else 8 / (8 + cells)


@inline_kernel
def _describe_train(episode: Episode, memory: SignalsMemory, handle: int, features: np.ndarray) -> None:
    train, driver = episode.trains[handle], memory.drivers[handle]
    clock, summary = episode.clock[0], memory.summary[0]
    pace = clock.cell_length / train.max_speed
    journey = driver.remaining * pace
    if driver.next_stop < train.end_stop:
        stop = episode.stops[driver.next_stop]
        features[STOP_SLACK] = _squash(stop.latest_arrival - clock.step - journey, 30)
        journey += stop.onward * pace
    features[OFF_MAP] = train.node == NOWHERE
    features[IS_MOVING] = train.state == MOVING
    features[SPEED] = 1 / pace
    features[SLACK] = _squash(train.latest_arrival - clock.step - journey, 0.1 * clock.step_limit)
    features[SPARE_TIME] = _squash(clock.step_limit - clock.step - journey, 0.15 * clock.step_limit)
    features[TIME_LEFT] = 1 - clock.step / clock.step_limit
    features[JOURNEY_LEFT] = min(journey / clock.step_limit, 1)
    features[WAITED] = _squash(max(clock.step - driver.since, 0), 20)
    features[LOAD] = _squash(driver.on_map, 15)
    features[MAP_LOAD] = _squash(driver.on_map / len(episode.resources), 0.05)
    features[JAMMED] = _squash(driver.jammed, 4)
    features[PRIORITY] = driver.priority
    if driver.stop_here >= 0:
        stop = episode.stops[driver.stop_here]
        features[STOP_UNSERVED] = not has_halted_at(episode, stop)
        features[STOP_WAIT] = _squash(max(stop.earliest_departure - clock.step - 1, 0), 2)
    if train.node == NOWHERE or driver.branches_seen == 0:
        return
    node, behind = episode.nodes[train.node], memory.traffic[train.node]
    features[ON_JUNCTION] = node.junction
    if trains_against(memory, node):
        features[IN_THE_WAY] = _nearness(memory.traffic[node.opposite].soonest)
    if behind.step == summary.surveyed + 1:
        own_path = driver.since > summary.surveyed  # It was laid before the train came here.
        features[FOLLOWED] = _squash(max(behind.trains - own_path, 0), 1)


@inline_kernel
def _describe_branch(
    episode: Episode, memory: SignalsMemory, handle: int, branch: int, features: np.ndarray
) -> None:
    driver, outlook = memory.drivers[handle], memory.outlooks[handle, branch]
    features[LEGAL], features[FREE] = driver.legal[branch], outlook.free
    features[DETOUR], features[CONGESTION] = _squash(outlook.detour, 10), _squash(outlook.congestion, 40)
    features[ENTERS_JOIN] = episode.nodes[driver.branches[branch]].joined
    features[ROOM] = _squash(outlook.room, 3)
    features[TARGET_NEAR], features[JAM_NEAR] = _nearness(outlook.to_target), _nearness(outlook.to_jam)
    features[WE_ARE_SHUT_IN], features[THEY_ARE_SHUT_IN] = 1 - outlook.our_escape, 1 - outlook.their_escape
    features[WE_SHUT_THEM_IN] = outlook.shuts_them_in
    features[STANDOFF] = outlook.our_escape < 1 and outlook.their_escape < 1
    _describe_trains_met(episode, memory, outlook, features)
    if outlook.to_clash != NOT_SEEN:
        _describe_clash(episode, memory, episode.trains[handle], outlook, features)


@inline_kernel
def _describe_trains_met(
    episode: Episode, memory: SignalsMemory, outlook: Record, features: np.ndarray
) -> None:
    clock = episode.clock[0]
    if outlook.oncoming_count > 0:
        features[ONCOMING_NEAR] = _nearness(outlook.to_oncoming)
        features[ONCOMING_COUNT] = _squash(outlook.oncoming_count, 2)
        features[ONCOMING_WAITED] = _squash(clock.step - memory.drivers[outlook.oncoming].since, 10)
        features[ONCOMING_BROKEN] = _squash(episode.trains[outlook.oncoming].malfunction, 10)
        features[OUR_SWITCHES] = 1 / (1 + outlook.our_switches)
        features[THEIR_SWITCHES] = 1 / (1 + outlook.their_switches)
    if outlook.leader_count > 0:
        leader = episode.trains[outlook.leader]
        features[LEADER_NEAR] = _nearness(outlook.to_leader)
        features[LEADER_COUNT] = _squash(outlook.leader_count, 3)
        features[LEADER_WAITED] = _squash(clock.step - memory.drivers[outlook.leader].since, 10)
        features[LEADER_BROKEN] = _squash(leader.malfunction, 10)
        features[LEADER_SPEED] = leader.max_speed / clock.cell_length


@inline_kernel
def _describe_clash(
    episode: Episode, memory: SignalsMemory, train: Record, outlook: Record, features: np.ndarray
) -> None:
    pace = episode.clock[0].cell_length / train.max_speed
    age = episode.clock[0].step - memory.summary[0].surveyed
    near_end = memory.traffic[episode.nodes[outlook.clash_nodes[0]].opposite]
    far_end = memory.traffic[episode.nodes[outlook.clash_nodes[1]].opposite]
    features[CLASH_NEAR], features[MEETING_NEAR] = _nearness(outlook.to_clash), _nearness(outlook.to_meeting)
    features[CLASH_LENGTH] = _squash(outlook.to_clash_end - outlook.to_clash + 1, 10)
    features[CLASH_TRAINS] = _squash(outlook.clash_trains, 2)
    # Are we through before they enter? Or they, before we do?
    features[CLASH_LEAD] = _squash(far_end.soonest - age - outlook.to_clash_end * pace, 15)
    features[CLASH_CLEARS] = _squash(near_end.latest - age - outlook.to_clash * pace, 25)
    features[OPPOSED_SHARE] = outlook.opposed_cells / SIGHT
