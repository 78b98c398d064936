"""How far a train could get, by any route, if every oncoming train stayed where it is.

Two trains that face each other need only one of them to find a way round. If neither does, they may
well wait for each other for ever, at signals that are many cells apart.
"""

from reinforcement_learning.control.signals.memory import SignalsMemory
from reinforcement_learning.kernels.compiler import inline_kernel, kernel
from reinforcement_learning.railway.episode import NOWHERE, Episode

ESCAPE_CELLS = 50
LONGEST_DETOUR = 40


@inline_kernel
def count_as_oncoming(episode: Episode, memory: SignalsMemory, here: int, change: int) -> None:
    """Add, or take away, a train at this node as an obstacle to the other direction."""
    node = episode.nodes[here]
    for index in range(node.exit_count):
        facing = episode.nodes[node.exits[index]].opposite
        if facing != NOWHERE:
            memory.sections[episode.nodes[facing].section].oncoming += change


@kernel
def escape_share(episode: Episode, memory: SignalsMemory, start: int, goal: int) -> float:
    """As a share of ESCAPE_CELLS. Reaching the goal counts as all of them."""
    summary, distances = memory.summary[0], episode.distances[goal]
    summary.searches += 1
    stack, size, farthest = memory.escape_stack, 1, 0
    stack[0, 0], stack[0, 1] = start, 0
    while size > 0:
        size -= 1
        here, cells = stack[size, 0], stack[size, 1]
        index = episode.nodes[here].section
        marks, section = memory.sections[index], episode.sections[index]
        if marks.oncoming > 0 or marks.searched == summary.searches:
            continue
        if here == section.first:  # A loop may lead back to what lies behind the start.
            marks.searched = summary.searches
        length = section.first + section.length - here
        farthest = max(farthest, cells + length)
        if distances[here] < length or farthest >= ESCAPE_CELLS:
            return 1.0
        last = episode.nodes[here + length - 1]
        for after in last.exits[: last.exit_count]:
            if cells + length + distances[after] <= distances[start] + LONGEST_DETOUR:
                stack[size, 0], stack[size, 1] = after, cells + length
                size += 1
    return farthest / ESCAPE_CELLS
