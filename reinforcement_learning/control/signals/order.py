"""Whether the trains around one can still leave in some order. If not, they are closing a circle of waits.

This is the banker's algorithm (Dijkstra 1965), with a short reach. A train that can get clear while all
others stand is taken away, which may let the next one go. It knows no times, and reserves nothing.
"""

from reinforcement_learning.control.signals.memory import MOST_IN_ORDER, SignalsMemory
from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.railway.episode import NOBODY, NOWHERE, Episode

LONGEST_DETOUR = 30
LONGEST_RUN = 200  # Cells. Plain track may be a ring.


@inline_jit
def place_trains(episode: Episode, memory: SignalsMemory) -> None:
    """Each counts as standing where it must halt next. Until then, it cannot help driving on."""
    for driver in memory.drivers:
        if driver.place != NOWHERE:
            memory.holders[episode.nodes[driver.place].resource, :] = NOBODY
        driver.place = NOWHERE
    for handle in range(len(episode.trains)):
        _place(episode, memory, handle, episode.trains[handle].node)
    for _ in range(2):  # A train may be placed before its leader has made room.
        for handle in range(len(episode.trains)):
            place = memory.drivers[handle].place
            halt = place if place == NOWHERE else _run_on(episode, memory, handle, place)[0]
            if halt != place:
                _place(episode, memory, handle, halt)


@inline_jit
def place_beyond(episode: Episode, memory: SignalsMemory, handle: int, entry: int) -> None:
    """Where the train would halt after a move. Nose to tail, that is the cell which its leader is leaving."""
    is_empty = memory.holders[episode.nodes[entry].resource, 0] == NOBODY
    _place(episode, memory, handle, _run_on(episode, memory, handle, entry)[0] if is_empty else entry)


@inline_jit
def _place(episode: Episode, memory: SignalsMemory, handle: int, node: int) -> None:
    driver = memory.drivers[handle]
    if driver.place != NOWHERE:
        holders = memory.holders[episode.nodes[driver.place].resource]
        if holders[0] == handle:
            holders[0], holders[1] = holders[1], NOBODY
        elif holders[1] == handle:
            holders[1] = NOBODY
    driver.place = node
    if node != NOWHERE:
        holders = memory.holders[episode.nodes[node].resource]
        holders[int(holders[0] != NOBODY)] = handle


@inline_jit
def _run_on(episode: Episode, memory: SignalsMemory, handle: int, here: int) -> tuple[int, int]:
    """The node before the next junction or train, and the cells to it."""
    cells = 0
    while cells < LONGEST_RUN and episode.nodes[here].exit_count == 1:
        after = episode.nodes[here].exits[0]
        node = episode.nodes[after]
        is_barred = node.junction or memory.holders[node.resource, 0] != NOBODY
        if is_barred or episode.distances[episode.trains[handle].goal, here] == 0:
            break
        here, cells = after, cells + 1
    return here, cells


@inline_jit
def _reach(episode: Episode, memory: SignalsMemory) -> int:
    options = memory.options[0]
    return int(options.order_reach_with_stops if len(episode.stops) else options.order_reach)


@jit
def order_after(episode: Episode, memory: SignalsMemory, handle: int, entry: int) -> int:
    """As `_find_order`, once the train has taken this branch."""
    before = memory.drivers[handle].place
    left = memory.holders[episode.nodes[max(before, 0)].resource]
    first, second = left[0], left[1]
    place_beyond(episode, memory, handle, entry)
    trains = _find_order(episode, memory, handle, _reach(episode, memory))
    _place(episode, memory, handle, before)
    left[0], left[1] = first, second
    return trains


@inline_jit
def has_order_now(episode: Episode, memory: SignalsMemory, handle: int, entry: int) -> bool:
    """It looks as far as it would after that move, or trains would stop for good at the edge of sight."""
    reach = _reach(episode, memory) + _run_on(episode, memory, handle, entry)[1] + 1
    return _find_order(episode, memory, handle, reach) > 0


@jit
def _find_order(episode: Episode, memory: SignalsMemory, handle: int, reach: int) -> int:
    """How many trains are involved until this one gets clear, itself included. Negative if it never does."""
    summary = memory.summary[0]
    summary.orders += 2  # A driver's mark is this number while it is involved, and one more once it is clear.
    summary.involved = 0
    _involve(memory, handle, 0)
    index, settled = 0, 0  # A bit for each that was tried, and whose way has not changed since.
    while index < summary.involved:
        other, bit = memory.involved[index], 1 << index
        driver, index = memory.drivers[other], index + 1
        if settled & bit or driver.mark != summary.orders or episode.trains[other].deadlocked:
            continue
        settled |= bit
        if _gets_clear(episode, memory, other, bit, reach):
            if other == handle:
                return summary.involved
            driver.mark, settled, index = summary.orders + 1, settled & ~driver.keeps_waiting, 0
    return -summary.involved


@inline_jit
def _involve(memory: SignalsMemory, handle: int, waiting: int) -> bool:
    """False if there is no room for another train."""
    summary, driver = memory.summary[0], memory.drivers[handle]
    if driver.mark != summary.orders:
        if summary.involved == MOST_IN_ORDER:
            return False
        driver.mark, driver.keeps_waiting, memory.involved[summary.involved] = summary.orders, 0, handle
        summary.involved += 1
    driver.keeps_waiting |= waiting
    return True


@inline_jit
def _gets_clear(episode: Episode, memory: SignalsMemory, handle: int, bit: int, reach: int) -> bool:
    """Whether it can reach its target, or a passing place beyond `reach`. Those in its way get involved."""
    summary, stack = memory.summary[0], memory.escape_stack
    distances = episode.distances[episode.trains[handle].goal]
    summary.searches += 1
    search, here, cells, size = summary.searches, memory.drivers[handle].place, 0, 0
    longest = distances[here] + LONGEST_DETOUR
    while True:
        while here != NOWHERE and cells + distances[here] <= longest:
            node = episode.nodes[here]
            holder = _holder_of(memory, node.resource, handle)
            if holder != NOBODY:
                if not _involve(memory, holder, bit):
                    return True
                break
            if distances[here] == 0 or (cells >= reach and node.passing):
                return True
            if node.joined and cells > 0:
                if memory.sections[node.section].searched == search:
                    break
                memory.sections[node.section].searched = search
            here, cells = node.exits[0], cells + 1
            if node.exit_count > 1:
                longer = node.exits[1]
                if distances[longer] < distances[here]:
                    here, longer = longer, here
                if size < len(stack):
                    stack[size].start, stack[size].cells, size = longer, cells, size + 1
        if size == 0:
            return False
        size -= 1
        here, cells = stack[size].start, stack[size].cells


@inline_jit
def _holder_of(memory: SignalsMemory, resource: int, handle: int) -> int:
    """The first train there that is not clear yet, unless that is this one."""
    for turn in range(2):
        holder = memory.holders[resource, turn]
        if holder in (NOBODY, handle):
            break
        if memory.drivers[holder].mark != memory.summary[0].orders + 1:
            return holder
    return NOBODY
