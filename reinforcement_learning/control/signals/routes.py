"""Following a train's route, which is the cheapest way by the latest costs to go."""

from reinforcement_learning.control.signals.memory import SIGHT, SignalsMemory
from reinforcement_learning.kernels.compiler import inline_kernel
from reinforcement_learning.railway.episode import NOWHERE, UNREACHABLE, Episode, Record
from reinforcement_learning.railway.motion import goal_of, nearest_exit

MOST_PASSED = 8  # Cells between two uses of a path.
SHORT_SECTION = 8  # Cells. Few sections are longer.


@inline_kernel
def next_on_route(episode: Episode, memory: SignalsMemory, here: int, goal: int) -> int:
    node = episode.nodes[here]
    if node.exit_count < 2:
        return node.exits[0]
    return episode.sections[_next_section(episode, memory, node.section, goal)].first


@inline_kernel
def _next_section(episode: Episode, memory: SignalsMemory, index: int, goal: int) -> int:
    section, costs_to_go = episode.sections[index], memory.costs_to_go[goal]
    best, second, third = section.exits[0], section.exits[1], section.exits[2]
    if memory.routed[goal] < 0 and second != NOWHERE:  # No train bound there has been asked yet.
        return episode.nodes[nearest_exit(episode, section.first + section.length - 1, goal)].section
    # Arithmetic, because the processor cannot predict a branch here.
    best += (second - best) * ((second != NOWHERE) & (costs_to_go[second] < costs_to_go[best]))
    return third if third != NOWHERE and costs_to_go[third] < costs_to_go[best] else best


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
def trace_best_path(episode: Episode, memory: SignalsMemory, handle: int, entry: int) -> int:
    """As `trace_path`, but it reuses what is left of the last one, unless the routes have changed since."""
    train, driver, last = episode.trains[handle], memory.drivers[handle], memory.last_paths[handle]
    known = 0
    if last.routed == memory.routed[driver.goal]:
        for passed in range(min(last.length, MOST_PASSED)):
            if last.nodes[passed] == entry:
                known, entry, rest = (
                    last.length - passed - 1,
                    last.nodes[last.length - 1],
                    last.nodes[passed:],
                )
                for cells in range(known):
                    memory.scratch[cells] = rest[cells]
                break
    length = trace_path(episode, memory, train, driver, entry, known)
    # A path by way of stops depends on the routes to several goals.
    last.routed, last.length = memory.routed[driver.goal], length * (driver.next_stop == train.end_stop)
    for cells in range(SIGHT):
        last.nodes[cells] = memory.scratch[cells]
    return length


@inline_kernel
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
