"""What became of each train, and how well it kept its timetable."""

import numpy as np

from reinforcement_learning.kernels.compiler import inline_jit
from reinforcement_learning.railway.episode import DONE, NOBODY, NOWHERE, Episode, Record

FATE_NAMES = (
    "arrived", "impossible", "stayed_for_room", "stayed_by_choice", "stayed_by_mask", "jammed", "deadlocked",
    "under_way",
)  # fmt: skip
# The three fates of a train that never departed are in the order of the reasons in waits.py.
ARRIVED, IMPOSSIBLE, STAYED, JAMMED, DEADLOCKED, UNDER_WAY = 0, 1, 2, 5, 6, 7
JAM_STEPS = 10  # Trains that have waited for each other for fewer steps may be about to sort it out.


@inline_jit
def find_fates(episode: Episode, waits: np.ndarray, fates: np.ndarray) -> None:
    """At the end of the episode, with the blockers filled in."""
    trains = episode.trains
    for handle in range(len(trains)):
        fates[handle] = _fate_of(trains[handle], waits[handle])
    _keep_only_circles(waits, fates)
    _add_queues(waits, fates)
    for handle in range(len(trains)):
        # Its timetable, the track or a breakdown left it no step in which to depart in time.
        had_no_chance = waits[handle].was_off_map and _main_reason(waits[handle])[1] == 0
        if had_no_chance and fates[handle] != ARRIVED and fates[handle] != DEADLOCKED:
            fates[handle] = IMPOSSIBLE


@inline_jit
def _fate_of(train: Record, wait: Record) -> int:
    """For now, every train that has long stood counts as jammed."""
    if train.state == DONE:
        return ARRIVED
    if train.node != NOWHERE:
        return DEADLOCKED if train.deadlocked else JAMMED if wait.steps >= JAM_STEPS else UNDER_WAY
    return STAYED + _main_reason(wait)[0]


@inline_jit
def _main_reason(wait: Record) -> tuple[int, int]:
    """For not departing, and the steps for which it held."""
    steps, main = wait.steps_before_departure, 0
    for reason in range(len(steps)):
        main = reason if steps[reason] > steps[main] else main
    return main, steps[main]


@inline_jit
def _is_shut_in(wait: Record, fates: np.ndarray) -> bool:
    shut_in = True
    for blocker in wait.blockers:
        shut_in &= blocker != NOBODY and JAMMED <= fates[blocker] <= DEADLOCKED
    return shut_in


@inline_jit
def _keep_only_circles(waits: np.ndarray, fates: np.ndarray) -> None:
    """Free whoever waits for a free train, until only circles and their queues are left."""
    changed = True
    while changed:
        changed = False
        for handle in range(len(fates)):
            if fates[handle] == JAMMED and not _is_shut_in(waits[handle], fates):
                fates[handle], changed = UNDER_WAY, True


@inline_jit
def _add_queues(waits: np.ndarray, fates: np.ndarray) -> None:
    """A train that has only just joined a jam is in it too."""
    changed = True
    while changed:
        changed = False
        for handle in range(len(fates)):
            if fates[handle] == UNDER_WAY and _is_shut_in(waits[handle], fates):
                fates[handle], changed = JAMMED, True


@inline_jit
def punctuality(episode: Episode) -> float:
    """The share of all stops and targets that were met on time."""
    met = 0
    for train in episode.trains:
        met += train.state == DONE and train.arrival_step <= train.latest_arrival
    for stop in episode.stops:
        on_time = False
        for platform in episode.platforms[stop.first_platform : stop.end_platform]:
            is_there_in_time = 0 < platform.entered <= stop.latest_arrival
            was_on_time = platform.visited and platform.late + platform.early == 0
            on_time |= platform.halted and (is_there_in_time or was_on_time)
        met += on_time
    return met / (len(episode.trains) + len(episode.stops))
