"""Where the trains on the map are heading, and when they will get there."""

from reinforcement_learning.control.signals.escape import count_as_oncoming
from reinforcement_learning.control.signals.memory import JAM_STEPS, SignalsMemory
from reinforcement_learning.control.signals.order import place_trains
from reinforcement_learning.control.signals.routing import next_on_route, trace_best_path
from reinforcement_learning.kernels.arrays import prefetch
from reinforcement_learning.kernels.compiler import inline_jit
from reinforcement_learning.railway.episode import DONE, NOWHERE, READY, Episode, Record

SURVEY_STEPS = 3
_LONGEST_JOURNEY = 1000  # Cells. A target may be out of reach.
_NOT_YET = 30_000  # The latest arrival that a record can hold.


@inline_jit
def trains_against(memory: SignalsMemory, node: Record) -> int:
    if node.opposite == NOWHERE or memory.traffic[node.opposite].step != memory.summary[0].surveyed + 1:
        return 0
    return memory.traffic[node.opposite].trains


@inline_jit
def survey_traffic(episode: Episode, memory: SignalsMemory) -> None:
    """Count the trains on the map, once a step. Every few steps, lay their paths over the track."""
    summary, step = memory.summary[0], episode.clock[0].step
    if summary.counted == step:
        return
    summary.counted = step
    if step - summary.surveyed >= SURVEY_STEPS:
        summary.surveyed = step
        prefetch(episode.sections)
        prefetch(memory.traffic)
    prefetch(episode.resources)
    summary.on_map = summary.jammed = summary.ready = summary.granted = summary.work = 0
    for marks in memory.sections:
        marks.oncoming = 0
    for handle in range(len(episode.trains)):
        train = episode.trains[handle]
        if train.state != DONE:
            cells = min(memory.drivers[handle].remaining, _LONGEST_JOURNEY)
            summary.work += cells * episode.clock[0].cell_length / train.max_speed
        summary.ready += train.state == READY
        if train.node == NOWHERE:
            continue
        summary.on_map += 1
        summary.jammed += train.deadlocked or step - memory.drivers[handle].since > JAM_STEPS
        count_as_oncoming(episode, memory, train.node, 1)
        if summary.surveyed == step and not train.deadlocked:
            _lay_path(episode, memory, handle)
    if memory.options[0].order_mask:
        place_trains(episode, memory)


@inline_jit
def _lay_path(episode: Episode, memory: SignalsMemory, handle: int) -> None:
    train, driver = episode.trains[handle], memory.drivers[handle]
    clock, entry = episode.clock[0], next_on_route(episode, memory, train.node, driver.goal)
    if entry == NOWHERE:
        return
    pace, stamp = clock.cell_length / train.max_speed, clock.step + 1  # From 1, so that zeros are stale.
    steps = train.malfunction - train.progress / train.max_speed
    for cells in range(trace_best_path(episode, memory, handle, entry)):
        steps += pace
        traffic, arrival = memory.traffic[memory.scratch[cells]], int(min(steps, _NOT_YET))
        fresh = traffic.step == stamp
        traffic.step, traffic.trains = stamp, traffic.trains * fresh + 1
        traffic.soonest = min(traffic.soonest if fresh else _NOT_YET, arrival)
        traffic.fastest = min(traffic.fastest, pace) if fresh else pace
        traffic.latest = max(traffic.latest * fresh, arrival)
