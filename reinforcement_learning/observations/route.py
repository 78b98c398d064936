"""A train and its two branches, from what `signals` has seen along them. All values lie between -1 and 1."""

from typing import Any

import numpy as np

from reinforcement_learning.control.signals.control import Signals
from reinforcement_learning.control.signals.memory import NOT_SEEN, SIGHT, SignalsMemory
from reinforcement_learning.control.signals.traffic import trains_against
from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.observations.base import Observation
from reinforcement_learning.observations.parts import Part, Parts, names_of, numbered
from reinforcement_learning.railway.episode import DONE, MOVING, NOWHERE, READY, Episode, Record
from reinforcement_learning.railway.rewards import has_halted_at

TRAIN = numbered(
    "off_map is_moving speed slack spare_time time_left journey_left waited load map_load jammed "
    "priority on_junction in_the_way followed stop_unserved stop_wait stop_slack "
)
BRANCH = numbered(
    "legal free detour congestion enters_join room target_near jam_near "
    "oncoming_near oncoming_count oncoming_waited oncoming_broken our_switches their_switches "
    "leader_near leader_count leader_speed leader_waited leader_broken "
    "clash_near clash_length clash_trains clash_lead clash_clears opposed_share meeting_near "
    "we_are_shut_in they_are_shut_in we_shut_them_in standoff "
)
# Version 2 adds these, after all of version 1: whom the train keeps waiting, and whether it closes a circle.
OTHERS = numbered(
    "ready ready_here faster_here work_left journey_steps step_limit "
    "follower_near follower_delay origin_opposed is_stuck"
)
BRANCH_OTHERS = numbered("hold_up faster_coming closes_circle trains_first")
TRAIN_SIZE, BRANCH_SIZE = len(TRAIN), len(BRANCH)
OTHERS_SIZE, BRANCH_OTHERS_SIZE = len(OTHERS), len(BRANCH_OTHERS)


class FirstRoute(Observation):
    name = "route"
    size = TRAIN_SIZE + 2 * BRANCH_SIZE
    default_control, needs_default_control = "signals", True
    departure_feature = TRAIN.off_map
    control: Signals

    def parts(self) -> Parts:
        return {"own": Part(names_of(TRAIN) + names_of(BRANCH, "best_") + names_of(BRANCH, "other_"))}

    def describe(self, slots: np.ndarray, values: np.ndarray) -> None:
        for describer in self.describers():
            describer(*self.control.for_kernels(), slots, values)

    def describers(self) -> list[Any]:
        return [_describe_all]


class Route(FirstRoute):
    version = 2
    size = FirstRoute.size + OTHERS_SIZE + 2 * BRANCH_OTHERS_SIZE

    def parts(self) -> Parts:
        added = names_of(OTHERS) + names_of(BRANCH_OTHERS, "best_") + names_of(BRANCH_OTHERS, "other_")
        return {"own": Part(super().parts()["own"].features + added)}

    def describers(self) -> list[Any]:
        return [_describe_all, _describe_others]


@jit
def _describe_all(
    episodes: Any, memories: Any, max_trains: int, slots: np.ndarray, values: np.ndarray
) -> None:
    """Leaves zeros for branches that were not looked at, and everywhere for a train that has arrived."""
    for row in range(len(slots)):
        env_index, handle = divmod(slots[row], max_trains)
        episode, memory, features = episodes[env_index], memories[env_index], values[row]
        if episode.trains[handle].state != DONE:
            _describe_train(episode, memory, handle, features)
        for branch in range(memory.drivers[handle].branches_seen):
            _describe_branch(episode, memory, handle, branch, features[TRAIN_SIZE + branch * BRANCH_SIZE :])


@inline_jit
def squash(value: float, scale: float) -> float:
    """Keeps the sign, is a half at `scale`, and never reaches 1."""
    return value / (abs(value) + scale)


@inline_jit
def nearness(cells: int) -> float:
    return 0.0 if cells == NOT_SEEN else 8 / (8 + cells)


@inline_jit
def _describe_train(episode: Episode, memory: SignalsMemory, handle: int, features: np.ndarray) -> None:
    train, driver = episode.trains[handle], memory.drivers[handle]
    clock, summary = episode.clock[0], memory.summary[0]
    pace = clock.cell_length / train.max_speed
    journey = driver.remaining * pace
    if driver.next_stop < train.end_stop:
        stop = episode.stops[driver.next_stop]
        features[TRAIN.stop_slack] = squash(stop.latest_arrival - clock.step - journey, 30)
        journey += stop.onward * pace
    features[TRAIN.off_map] = train.node == NOWHERE
    features[TRAIN.is_moving] = train.state == MOVING
    features[TRAIN.speed] = 1 / pace
    features[TRAIN.slack] = squash(train.latest_arrival - clock.step - journey, 0.1 * clock.step_limit)
    features[TRAIN.spare_time] = squash(clock.step_limit - clock.step - journey, 0.15 * clock.step_limit)
    features[TRAIN.time_left] = 1 - clock.step / clock.step_limit
    features[TRAIN.journey_left] = min(journey / clock.step_limit, 1)
    features[TRAIN.waited] = squash(max(clock.step - driver.since, 0), 20)
    features[TRAIN.load] = squash(driver.on_map, 15)
    features[TRAIN.map_load] = squash(driver.on_map / len(episode.resources), 0.05)
    features[TRAIN.jammed] = squash(driver.jammed, 4)
    features[TRAIN.priority] = driver.priority
    if driver.stop_here >= 0:
        stop = episode.stops[driver.stop_here]
        features[TRAIN.stop_unserved] = not has_halted_at(episode, stop)
        features[TRAIN.stop_wait] = squash(max(stop.earliest_departure - clock.step - 1, 0), 2)
    if train.node == NOWHERE or driver.branches_seen == 0:
        return
    node, behind = episode.nodes[train.node], memory.traffic[train.node]
    features[TRAIN.on_junction] = node.junction
    if trains_against(memory, node):
        features[TRAIN.in_the_way] = nearness(memory.traffic[node.opposite].soonest)
    if behind.step == summary.surveyed + 1:
        own_path = driver.since > summary.surveyed  # It was laid before the train came here.
        features[TRAIN.followed] = squash(max(behind.trains - own_path, 0), 1)


@inline_jit
def _describe_branch(
    episode: Episode, memory: SignalsMemory, handle: int, branch: int, features: np.ndarray
) -> None:
    driver, outlook = memory.drivers[handle], memory.outlooks[handle, branch]
    features[BRANCH.legal], features[BRANCH.free] = driver.legal[branch], outlook.free
    features[BRANCH.detour] = squash(outlook.detour, 10)
    features[BRANCH.congestion] = squash(outlook.congestion, 40)
    features[BRANCH.enters_join] = episode.nodes[driver.branches[branch]].joined
    features[BRANCH.room] = squash(outlook.room, 3)
    features[BRANCH.target_near] = nearness(outlook.to_target)
    features[BRANCH.jam_near] = nearness(outlook.to_jam)
    features[BRANCH.we_are_shut_in] = 1 - outlook.our_escape
    features[BRANCH.they_are_shut_in] = 1 - outlook.their_escape
    features[BRANCH.we_shut_them_in] = outlook.shuts_them_in
    features[BRANCH.standoff] = outlook.our_escape < 1 and outlook.their_escape < 1
    _describe_trains_met(episode, memory, outlook, features)
    if outlook.to_clash != NOT_SEEN:
        _describe_clash(episode, memory, episode.trains[handle], outlook, features)


@inline_jit
def _describe_trains_met(
    episode: Episode, memory: SignalsMemory, outlook: Record, features: np.ndarray
) -> None:
    clock = episode.clock[0]
    if outlook.oncoming_count > 0:
        features[BRANCH.oncoming_near] = nearness(outlook.to_oncoming)
        features[BRANCH.oncoming_count] = squash(outlook.oncoming_count, 2)
        features[BRANCH.oncoming_waited] = squash(clock.step - memory.drivers[outlook.oncoming[0]].since, 10)
        features[BRANCH.oncoming_broken] = squash(episode.trains[outlook.oncoming[0]].malfunction, 10)
        features[BRANCH.our_switches] = 1 / (1 + outlook.our_switches)
        features[BRANCH.their_switches] = 1 / (1 + outlook.their_switches)
    if outlook.leader_count > 0:
        leader = episode.trains[outlook.leader]
        features[BRANCH.leader_near] = nearness(outlook.to_leader)
        features[BRANCH.leader_count] = squash(outlook.leader_count, 3)
        features[BRANCH.leader_waited] = squash(clock.step - memory.drivers[outlook.leader].since, 10)
        features[BRANCH.leader_broken] = squash(leader.malfunction, 10)
        features[BRANCH.leader_speed] = leader.max_speed / clock.cell_length


@inline_jit
def _describe_clash(
    episode: Episode, memory: SignalsMemory, train: Record, outlook: Record, features: np.ndarray
) -> None:
    pace = episode.clock[0].cell_length / train.max_speed
    age = episode.clock[0].step - memory.summary[0].surveyed
    near_end = memory.traffic[episode.nodes[outlook.clash_nodes[0]].opposite]
    far_end = memory.traffic[episode.nodes[outlook.clash_nodes[1]].opposite]
    features[BRANCH.clash_near] = nearness(outlook.to_clash)
    features[BRANCH.meeting_near] = nearness(outlook.to_meeting)
    features[BRANCH.clash_length] = squash(outlook.to_clash_end - outlook.to_clash + 1, 10)
    features[BRANCH.clash_trains] = squash(outlook.clash_trains, 2)
    # Are we through before they enter? Or they, before we do?
    features[BRANCH.clash_lead] = squash(far_end.soonest - age - outlook.to_clash_end * pace, 15)
    features[BRANCH.clash_clears] = squash(near_end.latest - age - outlook.to_clash * pace, 25)
    features[BRANCH.opposed_share] = outlook.opposed_cells / SIGHT


@jit
def _describe_others(
    episodes: Any, memories: Any, max_trains: int, slots: np.ndarray, values: np.ndarray
) -> None:
    for row in range(len(slots)):
        env_index, handle = divmod(slots[row], max_trains)
        episode, memory = episodes[env_index], memories[env_index]
        features = values[row, TRAIN_SIZE + 2 * BRANCH_SIZE :]
        if episode.trains[handle].state != DONE:
            _describe_demand(episode, memory, handle, features)
        if memory.drivers[handle].branches_seen > 0:
            _describe_hindrance(episode, memory, handle, features)


@inline_jit
def _describe_demand(episode: Episode, memory: SignalsMemory, handle: int, features: np.ndarray) -> None:
    train, clock, summary = episode.trains[handle], episode.clock[0], memory.summary[0]
    here = faster = 0
    if train.node == NOWHERE:
        origin = episode.nodes[train.start].resource
        for other in episode.trains:
            if other.state == READY and episode.nodes[other.start].resource == origin:
                here, faster = here + 1, faster + (other.max_speed > train.max_speed)
    room = len(episode.resources) * (clock.step_limit - clock.step + 1)
    journey = memory.drivers[handle].remaining * clock.cell_length / train.max_speed
    features[OTHERS.ready] = squash(summary.ready, 10)
    features[OTHERS.work_left] = squash(summary.work / room, 0.05)
    features[OTHERS.ready_here], features[OTHERS.faster_here] = squash(here, 3), squash(faster, 2)
    features[OTHERS.journey_steps] = squash(journey, 150)
    features[OTHERS.step_limit] = squash(clock.step_limit, 600)


@inline_jit
def _describe_hindrance(episode: Episode, memory: SignalsMemory, handle: int, features: np.ndarray) -> None:
    train, driver, surveyed = episode.trains[handle], memory.drivers[handle], memory.summary[0].surveyed
    clock, off_map = episode.clock[0], train.node == NOWHERE
    pace, here = clock.cell_length / train.max_speed, train.start if off_map else train.node
    behind, own_path = memory.traffic[here], not off_map and driver.since > surveyed
    if behind.step == surveyed + 1 and behind.trains > own_path:
        delay = (pace - behind.fastest) * min(driver.remaining, SIGHT) - behind.soonest
        features[OTHERS.follower_near] = nearness(max(behind.soonest - (clock.step - surveyed), 0))
        features[OTHERS.follower_delay] = squash(max(delay, 0), 30)
    if off_map and trains_against(memory, episode.nodes[here]):
        features[OTHERS.origin_opposed] = nearness(memory.traffic[episode.nodes[here].opposite].soonest)
    features[OTHERS.is_stuck] = driver.is_stuck
    for branch in range(driver.branches_seen):
        own = features[OTHERS_SIZE + branch * BRANCH_OTHERS_SIZE :]
        entry = memory.traffic[driver.branches[branch]]
        own[BRANCH_OTHERS.hold_up] = squash(memory.outlooks[handle, branch].hold_up, 30)
        if entry.step == surveyed + 1:
            own[BRANCH_OTHERS.faster_coming] = squash(max(pace - entry.fastest, 0), 1)
        own[BRANCH_OTHERS.closes_circle] = driver.orders[branch] < 0
        own[BRANCH_OTHERS.trains_first] = squash(max(abs(driver.orders[branch]) - 1, 0), 3)
