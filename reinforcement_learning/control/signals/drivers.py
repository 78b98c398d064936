"""Following each train along its journey: where it is, since when, and which stop comes next."""

from reinforcement_learning.control.signals.memory import SignalsMemory
from reinforcement_learning.control.signals.routing import next_servable_stop
from reinforcement_learning.kernels.compiler import inline_jit
from reinforcement_learning.kernels.rng import uniform
from reinforcement_learning.railway.episode import NOWHERE, UNREACHABLE, Episode, Record
from reinforcement_learning.railway.motion import goal_of
from reinforcement_learning.railway.rewards import MISSED_STOP_DETOUR, has_halted_at


@inline_jit
def start_drivers(episode: Episode, memory: SignalsMemory) -> None:
    for handle in range(len(episode.trains)):
        train, driver = episode.trains[handle], memory.drivers[handle]
        driver.priority = uniform(memory.summary[0])
        driver.next_stop, driver.remaining = train.first_stop, UNREACHABLE
        for stop in range(train.first_stop, train.end_stop):  # The episode may be under way.
            if has_halted_at(episode, episode.stops[stop]):
                driver.next_stop = stop + 1
        _enter_node(episode, train, driver)
        driver.since = max(driver.since, train.earliest_departure)


@inline_jit
def update_drivers(episode: Episode, memory: SignalsMemory) -> None:
    for handle in range(len(episode.trains)):
        if episode.trains[handle].node != memory.drivers[handle].node:
            _enter_node(episode, episode.trains[handle], memory.drivers[handle])


@inline_jit
def _enter_node(episode: Episode, train: Record, driver: Record) -> None:
    here = train.start if train.node == NOWHERE else train.node
    driver.node, driver.since, driver.hold_until, driver.stop_here = train.node, episode.clock[0].step, 0, -1
    stop = driver.next_stop
    if stop < train.end_stop and train.node != NOWHERE:
        distance = episode.distances[episode.stops[stop].goal, here]
        if distance == 0:
            driver.stop_here = stop
        if distance == 0 or distance > driver.remaining + MISSED_STOP_DETOUR:
            stop += 1
    driver.next_stop = next_servable_stop(episode, train, stop, here)
    driver.goal = goal_of(episode, train, driver.next_stop)
    driver.remaining = episode.distances[driver.goal, here]
