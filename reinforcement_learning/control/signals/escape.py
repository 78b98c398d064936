"""How far a train could get, by any route, if every oncoming train stayed where it is.

Two trains that face each other need only one of them to find a way round. If neither does, they may
well wait for each other for ever, at signals that are many cells apart.
"""

from reinforcement_learning.control.signals.memory import SignalsMemory
from reinforcement_learning.kernels.compiler import inline_jit
from reinforcement_learning.railway.episode import NOWHERE, Episode

ESCAPE_CELLS = 50
LONGEST_DETOUR = 40


@inline_jit
def count_as_oncoming(episode: Episode, memory: SignalsMemory, here: int, change: int) -> None:
    """Add, or take away, a train at this node as an obstacle to the other direction."""
    node = episode.nodes[here]
    for index in range(node.exit_count):
        facing = episode.nodes[node.exits[index]].opposite
        if facing != NOWHERE:
            memory.sections[episode.nodes[facing].section].oncoming += change


@inline_jit
def escape_share(episode: Episode, memory: SignalsMemory, start: int, goal: int) -> float:
    """As a share of ESCAPE_CELLS. Reaching the goal counts as all of them."""
    summary, distances = memory.summary[0], episode.distances[goal]
    summary.searches += 1
    stack, size, farthest, longest = memory.escape_stack, 1, 0, distances[start] + LONGEST_DETOUR
    stack[0].start, stack[0].cells = episode.nodes[start].section, 0
    while size > 0:
        size -= 1
        index, cells = stack[size].start, stack[size].cells
        marks, section = memory.sections[index], episode.sections[index]
        here = section.first if cells else start
        if marks.oncoming > 0 or marks.searched == summary.searches or cells + distances[here] > longest:
            continue
        if here == section.first:  # A loop may lead back to what lies behind the start.
            marks.searched = summary.searches
        length = section.first + section.length - here
        farthest = max(farthest, cells + length)
        if distances[here] < length or farthest >= ESCAPE_CELLS:
            return 1.0
        for branch in range(3):
            stack[size].start, stack[size].cells = section.exits[branch], cells + length
            size += section.exits[branch] != NOWHERE
    return farthest / ESCAPE_CELLS
