"""Where trains are heading, and routes that avoid meeting them."""

from typing import Any

import numpy as np

from reinforcement_learning.observations.route_escape import count_as_oncoming
from reinforcement_learning.observations.route_memory import JAM_STEPS, SIGHT, RouteMemory
from reinforcement_learning.railway.compiled import inline_kernel, kernel
from reinforcement_learning.railway.episode import DONE, MOVING, NOWHERE, UNREACHABLE, Episode, Record
from reinforcement_learning.railway.heap import pop, push
from reinforcement_learning.railway.motion import goal_of, nearest_exit

REROUTE_STEPS = 12
REPRICE_STEPS = 4
# Costs of passing one cell.
PLAIN_COST = 4
OPPOSED_COST = 3  # for each train that will come the other way, up to MOST_OPPOSED
MOST_OPPOSED = 3
ONCOMING_COST = 40  # where such a train is now
STANDING_COST = 8  # where a train in our direction stands
JAM_COST = 3  # for each step that either has stood there, beyond PATIENCE
PATIENCE = 20
DEADLOCK_COST = 4000


@inline_kernel
def next_on_route(episode: Episode, memory: RouteMemory, here: int, goal: int) -> int:
    node = episode.nodes[here]
    if node.exit_count > 1 and memory.routed[goal] < 0:  # No train bound there has been asked yet.
        return nearest_exit(episode, here, goal)
    best = node.exits[0]
    for index in range(1, node.exit_count):
        if cost_to_go(episode, memory, node.exits[index], goal) < cost_to_go(episode, memory, best, goal):
            best = node.exits[index]
    return best


@inline_kernel
def cost_to_go(episode: Episode, memory: RouteMemory, node: int, goal: int) -> int:
    """From the beginning of the node's section."""
    return memory.costs_to_go[goal, episode.nodes[node].section]


@inline_kernel
def next_servable_stop(episode: Episode, train: Record, stop: int, node: int) -> int:
    """The first stop from this one on that can be reached, and left again towards the target."""
    while stop < train.end_stop:
        if episode.distances[episode.stops[stop].goal, node] + episode.stops[stop].onward < UNREACHABLE:
            break
        stop += 1
    return stop


@inline_kernel
def trains_against(memory: RouteMemory, node: Record) -> int:
    if node.opposite == NOWHERE or memory.traffic[node.opposite].step != memory.summary[0].surveyed + 1:
        return 0
    return memory.traffic[node.opposite].trains


@kernel
def survey_traffic(episode: Episode, memory: RouteMemory) -> None:
    """Lay the path of every train on the map over the track, at most once a step."""
    summary, step = memory.summary[0], episode.clock[0].step
    if summary.surveyed == step:
        return
    summary.surveyed = step
    summary.on_map = summary.arrived = summary.jammed = 0
    for marks in memory.sections:
        marks.oncoming = 0
    for handle in range(len(episode.trains)):
        train = episode.trains[handle]
        summary.arrived += train.state == DONE
        if train.node == NOWHERE:
            continue
        summary.on_map += 1
        summary.jammed += train.deadlocked or step - memory.drivers[handle].since > JAM_STEPS
        count_as_oncoming(episode, memory, train.node, 1)
        if not train.deadlocked:
            _lay_path(episode, memory, train, memory.drivers[handle])


@inline_kernel
def _lay_path(episode: Episode, memory: RouteMemory, train: Record, driver: Record) -> None:
    clock = episode.clock[0]
    here, stop, goal = train.node, driver.next_stop, driver.goal
    pace = clock.cell_length / train.max_speed
    steps = train.malfunction - train.progress / train.max_speed
    for _ in range(SIGHT):
        here = next_on_route(episode, memory, here, goal)
        if here == NOWHERE:
            return
        steps += pace
        traffic, arrival = memory.traffic[here], int(min(steps, 30_000))
        if traffic.step != clock.step + 1:  # Counted from 1, so that fresh zeros are stale.
            traffic.step, traffic.trains, traffic.soonest, traffic.latest = (
                clock.step + 1,
                1,
                arrival,
                arrival,
            )
        else:
            traffic.trains += 1
            traffic.soonest, traffic.latest = min(traffic.soonest, arrival), max(traffic.latest, arrival)
        if episode.distances[goal, here] == 0:
            if stop == train.end_stop:
                return
            stop = next_servable_stop(episode, train, stop + 1, here)
            goal = goal_of(episode, train, stop)


@kernel
def refresh_routes(episode: Episode, memory: RouteMemory, train: Record, stop: int) -> None:
    """Bring the costs to go up to date for the leg to this stop, and the leg after it."""
    step = episode.clock[0].step
    for leg in range(stop, min(stop + 2, train.end_stop + 1)):
        goal = goal_of(episode, train, leg)
        if step - memory.routed[goal] >= REROUTE_STEPS:
            if step - memory.summary[0].priced >= REPRICE_STEPS:
                _price_sections(episode, memory)
            memory.routed[goal] = step
            _route_to(episode, memory, goal, goal_of(episode, train, leg + 1))


@inline_kernel
def _price_sections(episode: Episode, memory: RouteMemory) -> None:
    costs = memory.section_costs
    memory.summary[0].priced = episode.clock[0].step
    for index in range(len(costs)):
        section = episode.sections[index]
        opposed = 0
        for node in episode.nodes[section.first : section.first + section.length]:
            opposed += min(trains_against(memory, node), MOST_OPPOSED)
        costs[index] = PLAIN_COST * section.length + OPPOSED_COST * opposed
    for handle in range(len(episode.trains)):
        train = episode.trains[handle]
        if train.node == NOWHERE:
            continue
        node = episode.nodes[train.node]
        waited = episode.clock[0].step - memory.drivers[handle].since
        jam = DEADLOCK_COST if train.deadlocked else min(JAM_COST * max(waited - PATIENCE, 0), DEADLOCK_COST)
        costs[node.section] += jam + (STANDING_COST + train.malfunction) * (train.state != MOVING)
        for index in range(node.exit_count):
            facing = episode.nodes[node.exits[index]].opposite
            if facing != NOWHERE:
                costs[episode.nodes[facing].section] += jam + ONCOMING_COST // node.exit_count


@inline_kernel
def _route_to(episode: Episode, memory: RouteMemory, goal: int, next_goal: int) -> None:
    """Dijkstra's algorithm over sections, backwards. A platform costs more if it leads the long way on."""
    costs_to_go, heap, size = memory.costs_to_go[goal], memory.scratch, 0
    for index in range(len(costs_to_go)):
        section = episode.sections[index]
        offset = episode.distances[goal, section.first]
        costs_to_go[index] = UNREACHABLE
        if offset < section.length:
            onward = min(episode.distances[next_goal, section.first + offset], 100_000)
            share = memory.section_costs[index] * (offset + 1) // section.length
            costs_to_go[index] = share + PLAIN_COST * onward
            size = push(heap, size, _entry(costs_to_go[index], index))
    while size > 0:
        item, size = pop(heap, size)
        cost, section = item >> 32, episode.sections[item & 0xFFFFFFFF]
        for index in range(section.feeder_count):
            feeder = section.feeders[index]
            # A section costs the same whichever way it is left, so the first offer is the best.
            if costs_to_go[feeder] == UNREACHABLE:
                costs_to_go[feeder] = min(cost + memory.section_costs[feeder], UNREACHABLE - 1)
                size = push(heap, size, _entry(costs_to_go[feeder], feeder))


@inline_kernel
def _entry(cost: Any, section: int) -> Any:
    """For the heap: one number that sorts by cost."""
    return (np.int64(cost) << 32) + section
