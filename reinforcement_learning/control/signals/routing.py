"""Costs to go, which make routes avoid other trains."""

from reinforcement_learning.control.signals.memory import BUCKETS, OTHER, SignalsMemory
from reinforcement_learning.kernels.arrays import prefetch
from reinforcement_learning.kernels.compiler import inline_kernel, kernel
from reinforcement_learning.railway.episode import MOVING, NOWHERE, UNREACHABLE, Episode, Record
from reinforcement_learning.railway.motion import goal_of

REROUTE_STEPS = 36
REROUTE_STEPS_AT_FORK = 12
REPRICE_STEPS = 6
# Costs of passing one cell.
PLAIN_COST = 4
OPPOSED_COST = 3  # for each train that will come the other way, up to MOST_OPPOSED
MOST_OPPOSED = 3
ONCOMING_COST = 40  # where such a train is now
STANDING_COST = 8  # where a train in our direction stands
JAM_COST = 3  # for each step that either has stood there, beyond PATIENCE
PATIENCE = 20
DEADLOCK_COST = 1000


@inline_kernel
def refresh_routes(episode: Episode, memory: SignalsMemory, train: Record, driver: Record) -> None:
    """Bring the costs to go up to date for the leg to the next stop, and the leg after it."""
    step, at_fork = episode.clock[0].step, driver.branches[OTHER] != NOWHERE
    for leg in range(driver.next_stop, min(driver.next_stop + 2, train.end_stop + 1)):
        goal = goal_of(episode, train, leg)
        if step - memory.routed[goal] >= (REROUTE_STEPS_AT_FORK if at_fork else REROUTE_STEPS):
            if step - memory.summary[0].priced >= REPRICE_STEPS:
                _price_sections(episode, memory)
            memory.routed[goal] = step
            _route_to(episode, memory, goal, goal_of(episode, train, leg + 1))


@kernel
def _price_sections(episode: Episode, memory: SignalsMemory) -> None:
    costs = memory.section_costs
    memory.summary[0].priced = episode.clock[0].step
    for index in range(len(costs)):
        costs[index] = PLAIN_COST * episode.sections[index].length
    if memory.options[0].congestion_costs:
        _add_congestion(episode, memory)


@inline_kernel
def _add_congestion(episode: Episode, memory: SignalsMemory) -> None:
    costs = memory.section_costs
    for here in range(len(memory.traffic)):
        traffic = memory.traffic[here]
        if traffic.step == memory.summary[0].surveyed + 1 and episode.nodes[here].opposite != NOWHERE:
            against = episode.nodes[episode.nodes[here].opposite].section
            costs[against] += OPPOSED_COST * min(traffic.trains, MOST_OPPOSED)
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


@kernel
def _route_to(episode: Episode, memory: SignalsMemory, goal: int, next_goal: int) -> None:
    """Dial's algorithm over sections, backwards: Dijkstra's, with a ring of buckets, one for each cost."""
    costs_to_go, buckets = memory.costs_to_go[goal], memory.buckets
    prefetch(episode.distances[goal])
    prefetch(memory.section_costs)
    cost, waiting = _seed_at_goal(episode, memory, goal, next_goal)
    while waiting > 0:
        while buckets[cost % BUCKETS] == NOWHERE:
            cost += 1
        settled = buckets[cost % BUCKETS]
        buckets[cost % BUCKETS] = memory.sections[settled].next_in_bucket
        waiting -= 1
        section = episode.sections[settled]
        for index in range(section.feeder_count):
            feeder = section.feeders[index]
            # A section costs the same whichever way it is left, so the first offer is the best.
            if costs_to_go[feeder] == UNREACHABLE:
                _queue(memory, goal, feeder, cost + min(memory.section_costs[feeder], BUCKETS - 1))
                waiting += 1


@inline_kernel
def _seed_at_goal(episode: Episode, memory: SignalsMemory, goal: int, next_goal: int) -> tuple[int, int]:
    """Queue the sections that hold the goal. Returns their least cost, and how many they are.

    A platform costs more if it leads the long way on.
    """
    costs_to_go, count, least = memory.costs_to_go[goal], 0, UNREACHABLE
    for index in range(len(costs_to_go)):
        section = episode.sections[index]
        offset = episode.distances[goal, section.first]
        costs_to_go[index] = UNREACHABLE
        if offset < section.length:
            onward = min(episode.distances[next_goal, section.first + offset], 100_000)
            share = memory.section_costs[index] * (offset + 1) // section.length
            costs_to_go[index] = share + PLAIN_COST * onward
            count, least = count + 1, min(least, costs_to_go[index])
    for index in range(len(costs_to_go)):
        if costs_to_go[index] < UNREACHABLE:
            _queue(memory, goal, index, min(costs_to_go[index], least + BUCKETS - 1))
    return least, count


@inline_kernel
def _queue(memory: SignalsMemory, goal: int, section: int, cost: int) -> None:
    memory.costs_to_go[goal, section] = cost
    memory.sections[section].next_in_bucket = memory.buckets[cost % BUCKETS]
    memory.buckets[cost % BUCKETS] = section
