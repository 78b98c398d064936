"""Where trains are heading, and routes that avoid meeting them."""

from reinforcement_learning.control.signals.escape import count_as_oncoming
from reinforcement_learning.control.signals.memory import BUCKETS, JAM_STEPS, OTHER, SIGHT, SignalsMemory
from reinforcement_learning.kernels.compiler import inline_kernel, kernel
from reinforcement_learning.railway.episode import MOVING, NOWHERE, UNREACHABLE, Episode, Record
from reinforcement_learning.railway.motion import goal_of, nearest_exit

REROUTE_STEPS = 36
REROUTE_STEPS_AT_FORK = 12
REPRICE_STEPS = 6
SURVEY_STEPS = 3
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
def next_on_route(episode: Episode, memory: SignalsMemory, here: int, goal: int) -> int:
    node = episode.nodes[here]
    if node.exit_count < 2:
        return node.exits[0]
    return episode.sections[_next_section(episode, memory, node.section, goal)].first


@inline_kernel
def _next_section(episode: Episode, memory: SignalsMemory, index: int, goal: int) -> int:
    section, costs_to_go = episode.sections[index], memory.costs_to_go[goal]
    best = section.exits[0]
    if section.exits[1] != NOWHERE and memory.routed[goal] < 0:  # No train bound there has been asked yet.
        return episode.nodes[nearest_exit(episode, section.first + section.length - 1, goal)].section
    for branch in (1, 2):
        if section.exits[branch] != NOWHERE and costs_to_go[section.exits[branch]] < costs_to_go[best]:
            best = section.exits[branch]
    return best


@inline_kernel
def cost_to_go(episode: Episode, memory: SignalsMemory, node: int, goal: int) -> int:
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
def trains_against(memory: SignalsMemory, node: Record) -> int:
    if node.opposite == NOWHERE or memory.traffic[node.opposite].step != memory.summary[0].surveyed + 1:
        return 0
    return memory.traffic[node.opposite].trains


@kernel
def survey_traffic(episode: Episode, memory: SignalsMemory) -> None:
    """Count the trains on the map, once a step. Every few steps, lay their paths over the track."""
    summary, step = memory.summary[0], episode.clock[0].step
    if summary.counted == step:
        return
    summary.counted = step
    if step - summary.surveyed >= SURVEY_STEPS:
        summary.surveyed = step
    summary.on_map = summary.jammed = 0
    for marks in memory.sections:
        marks.oncoming = 0
    for handle in range(len(episode.trains)):
        train = episode.trains[handle]
        if train.node == NOWHERE:
            continue
        summary.on_map += 1
        summary.jammed += train.deadlocked or step - memory.drivers[handle].since > JAM_STEPS
        count_as_oncoming(episode, memory, train.node, 1)
        if summary.surveyed == step and not train.deadlocked:
            _lay_path(episode, memory, train, memory.drivers[handle])


@inline_kernel
def _lay_path(episode: Episode, memory: SignalsMemory, train: Record, driver: Record) -> None:
    """Reading memory is what costs here, so walk by sections, and look up distances only near the goal."""
    clock = episode.clock[0]
    here, index, stop, goal = train.node, episode.nodes[train.node].section, driver.next_stop, driver.goal
    pace = clock.cell_length / train.max_speed
    steps = train.malfunction - train.progress / train.max_speed
    least_to_goal = driver.remaining
    for _ in range(SIGHT):
        here += 1
        if here == episode.sections[index].first + episode.sections[index].length:
            index = _next_section(episode, memory, index, goal)
            if index == NOWHERE:
                return
            here = episode.sections[index].first
        steps += pace
        _count_passage(memory.traffic[here], clock.step, int(min(steps, 30_000)))
        least_to_goal = least_to_goal - 1 if least_to_goal > 1 else episode.distances[goal, here]
        if least_to_goal == 0:
            if stop == train.end_stop:
                return
            stop = next_servable_stop(episode, train, stop + 1, here)
            goal = goal_of(episode, train, stop)


@inline_kernel
def _count_passage(traffic: Record, step: int, arrival: int) -> None:
    fresh = traffic.step == step + 1  # Counted from 1, so that a new array's zeros are stale.
    traffic.step, traffic.trains = step + 1, traffic.trains * fresh + 1
    traffic.soonest = min(traffic.soonest, arrival) if fresh else arrival
    traffic.latest = max(traffic.latest, arrival) if fresh else arrival


@kernel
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


@inline_kernel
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
