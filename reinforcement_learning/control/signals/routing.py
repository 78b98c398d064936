"""Routes: costs to go that avoid other trains, and following the cheapest way by those."""

from reinforcement_learning.control.signals.memory import BUCKETS, OTHER, SIGHT, SignalsMemory
from reinforcement_learning.kernels.arrays import prefetch
from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.railway.episode import MOVING, NOWHERE, UNREACHABLE, Episode, Record
from reinforcement_learning.railway.motion import goal_of, nearest_exit

REROUTE_STEPS = 36
REROUTE_STEPS_AT_FORK = 12
REPRICE_STEPS = 6
PLAIN_COST = 4  # Of passing one cell. `Constants` has what other trains add.
MOST_OPPOSED = 3
PATIENCE = 20
DEADLOCK_COST = 1000
MOST_PASSED = 8  # Cells between two uses of a path.
SHORT_SECTION = 8  # Cells. Few sections are longer.


@inline_jit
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


@jit
def _price_sections(episode: Episode, memory: SignalsMemory) -> None:
    costs = memory.section_costs
    memory.summary[0].priced = episode.clock[0].step
    for index in range(len(costs)):
        costs[index] = PLAIN_COST * episode.sections[index].length
    if memory.options[0].congestion_costs:
        _add_congestion(episode, memory)


@inline_jit
def _add_congestion(episode: Episode, memory: SignalsMemory) -> None:
    costs, options = memory.section_costs, memory.options[0]
    for here in range(len(memory.traffic)):
        traffic = memory.traffic[here]
        if traffic.step == memory.summary[0].surveyed + 1 and episode.nodes[here].opposite != NOWHERE:
            against = episode.nodes[episode.nodes[here].opposite].section
            costs[against] += round(options.opposed_cost * min(traffic.trains, MOST_OPPOSED))
    for handle in range(len(episode.trains)):
        train = episode.trains[handle]
        if train.node == NOWHERE:
            continue
        node = episode.nodes[train.node]
        waited = episode.clock[0].step - memory.drivers[handle].since
        waiting_cost = min(options.jam_cost * max(waited - PATIENCE, 0), DEADLOCK_COST)
        jam = DEADLOCK_COST if train.deadlocked else waiting_cost
        costs[node.section] += jam + (options.halted_cost + train.malfunction) * (train.state != MOVING)
        for index in range(node.exit_count):
            facing = episode.nodes[node.exits[index]].opposite
            if facing != NOWHERE:
                costs[episode.nodes[facing].section] += jam + options.oncoming_cost // node.exit_count


@jit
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


@inline_jit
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


@inline_jit
def _queue(memory: SignalsMemory, goal: int, section: int, cost: int) -> None:
    memory.costs_to_go[goal, section] = cost
    memory.sections[section].next_in_bucket = memory.buckets[cost % BUCKETS]
    memory.buckets[cost % BUCKETS] = section


@inline_jit
def next_on_route(episode: Episode, memory: SignalsMemory, here: int, goal: int) -> int:
    node = episode.nodes[here]
    if node.exit_count < 2:
        return node.exits[0]
    return episode.sections[_next_section(episode, memory, node.section, goal)].first


@inline_jit
def _next_section(episode: Episode, memory: SignalsMemory, index: int, goal: int) -> int:
    section, costs_to_go = episode.sections[index], memory.costs_to_go[goal]
    best, second, third = section.exits[0], section.exits[1], section.exits[2]
    if best == NOWHERE:
        return best
    if memory.routed[goal] < 0 and second != NOWHERE:  # No train bound there has been asked yet.
        nearest = nearest_exit(episode, section.first + section.length - 1, goal)
        return best if nearest == NOWHERE else episode.nodes[nearest].section
    # Arithmetic, because the processor cannot predict a branch here.
    best += (second - best) * ((second != NOWHERE) & (costs_to_go[max(second, 0)] < costs_to_go[best]))
    return third if third != NOWHERE and costs_to_go[third] < costs_to_go[best] else best


@inline_jit
def cost_to_go(episode: Episode, memory: SignalsMemory, node: int, goal: int) -> int:
    """From the beginning of the node's section."""
    return memory.costs_to_go[goal, episode.nodes[node].section]


@inline_jit
def next_servable_stop(episode: Episode, train: Record, stop: int, node: int) -> int:
    """The first stop from this one on that can be reached, and left again towards the target."""
    while stop < train.end_stop:
        if episode.distances[episode.stops[stop].goal, node] + episode.stops[stop].onward < UNREACHABLE:
            break
        stop += 1
    return stop


@inline_jit
def trace_best_path(episode: Episode, memory: SignalsMemory, handle: int, entry: int) -> int:
    """As `trace_path`, but it reuses what is left of the last one, unless the routes have changed since."""
    train, driver, last = episode.trains[handle], memory.drivers[handle], memory.last_paths[handle]
    known = 0
    if last.routed == memory.routed[driver.goal]:
        for passed in range(min(last.length, MOST_PASSED)):
            if last.nodes[passed] == entry:
                known, entry = last.length - passed - 1, last.nodes[last.length - 1]
                rest = last.nodes[passed:]
                for cells in range(known):
                    memory.scratch[cells] = rest[cells]
                break
    length = trace_path(episode, memory, train, driver, entry, known)
    # A path by way of stops depends on the routes to several goals.
    last.routed, last.length = memory.routed[driver.goal], length * (driver.next_stop == train.end_stop)
    for cells in range(SIGHT):
        last.nodes[cells] = memory.scratch[cells]
    return length


@inline_jit
def trace_path(
    episode: Episode, memory: SignalsMemory, train: Record, driver: Record, here: int, known: int
) -> int:
    """Write the nodes from `here` on into `scratch`, after the `known` ones, and count all.

    Reading memory is what costs here, so it goes by sections, and looks up a distance only where the goal
    could be.
    """
    path, stop, goal = memory.scratch, driver.next_stop, driver.goal
    index, length, least_to_goal = episode.nodes[here].section, known, known
    while True:
        cells = min(episode.sections[index].first + episode.sections[index].length - here, SIGHT - length)
        ahead = path[length:]
        for offset in range(SHORT_SECTION):  # Writing too many is faster than a loop of varying length.
            ahead[offset] = here + offset
        for offset in range(SHORT_SECTION, cells):
            ahead[offset] = here + offset
        length += cells
        while least_to_goal < length:
            distance = episode.distances[goal, path[least_to_goal]]
            if distance == 0:
                if stop == train.end_stop:
                    return least_to_goal + 1
                stop = next_servable_stop(episode, train, stop + 1, path[least_to_goal])
                goal = goal_of(episode, train, stop)
            least_to_goal += max(distance, 1)
        if length == SIGHT:
            return length
        index = _next_section(episode, memory, index, goal)
        if index == NOWHERE:
            return length
        here = episode.sections[index].first
