"""Which trains are asked, and which of their answers are legal."""

from reinforcement_learning.control.signals.escape import escape_share
from reinforcement_learning.control.signals.interlocking import (
    can_enter,
    cannot_brake,
    is_trap,
    must_brake_now,
)
from reinforcement_learning.control.signals.memory import BEST, HOLD, NOT_SEEN, OTHER, SignalsMemory
from reinforcement_learning.control.signals.order import has_order_now, order_after
from reinforcement_learning.control.signals.outlook import look_ahead
from reinforcement_learning.control.signals.routing import cost_to_go, refresh_routes
from reinforcement_learning.control.signals.traffic import survey_traffic
from reinforcement_learning.kernels.compiler import inline_jit
from reinforcement_learning.railway.episode import DONE, NOWHERE, UNREACHABLE, Episode, Record
from reinforcement_learning.railway.motion import can_depart
from reinforcement_learning.railway.waits import BLOCKED, MASKED, ORDER_MASK, STANDOFF_MASK, TRAP_MASK

# How long a train waits whose every branch is masked.
RECHECK_STEPS = 2
RECHECK_STEPS_OFF_MAP = 4
CLEAR_CELLS = 20


@inline_jit
def set_signal(episode: Episode, memory: SignalsMemory, handle: int) -> bool:
    """Says whether the train is asked."""
    train, driver, summary = episode.trains[handle], memory.drivers[handle], memory.summary[0]
    driver.asked, driver.waved_on, driver.is_forbidden, driver.branches_seen = False, False, False, 0
    if _is_due_to_decide(episode, train, driver) and _offer_branches(episode, memory, train, driver):
        _weigh_branches(episode, memory, handle)
    driver.on_map, driver.jammed = summary.on_map, summary.jammed
    return driver.asked


@inline_jit
def moves_by_itself(episode: Episode, train: Record, driver: Record) -> bool:
    """Whether it is about to leave its cell unasked. If so, its branches and legal answers are filled in."""
    if driver.at_signal or train.malfunction > 0 or not must_brake_now(train, episode.clock[0]):
        return driver.waved_on
    if train.node != NOWHERE:
        driver.branches[BEST], driver.branches[OTHER] = episode.nodes[train.node].exits[0], NOWHERE
        driver.legal[BEST], driver.legal[OTHER], driver.legal[HOLD] = True, False, True
    return train.node != NOWHERE


@inline_jit
def _is_due_to_decide(episode: Episode, train: Record, driver: Record) -> bool:
    clock = episode.clock[0]
    driver.at_signal = True
    if train.state == DONE or train.deadlocked or clock.over:
        return False
    if train.node != NOWHERE:
        node = episode.nodes[train.node]
        must_decide = node.exit_count != 1 or driver.stop_here >= 0 or episode.nodes[node.exits[0]].junction
        must_decide |= clock.step < driver.ask_until
        driver.at_signal = must_decide and must_brake_now(train, clock)
    elif not can_depart(train, clock):
        return False
    return driver.at_signal and train.malfunction == 0 and clock.step >= driver.hold_until


@inline_jit
def _offer_branches(episode: Episode, memory: SignalsMemory, train: Record, driver: Record) -> bool:
    """Fill in the branches and the mask. False if the train could not move anyway."""
    driver.branches[BEST], driver.branches[OTHER] = train.start, NOWHERE
    if train.node != NOWHERE:
        for branch in (BEST, OTHER):
            driver.branches[branch] = episode.nodes[train.node].exits[branch]
    if not _any_branch_is_free(episode, memory, train, driver):  # Spares a queue the search for traps.
        driver.wait_reason = BLOCKED
        return False
    can_move = is_masked = False
    for branch in (BEST, OTHER):
        after = driver.branches[branch]
        passable = after != NOWHERE and episode.distances[train.goal, after] < UNREACHABLE
        free = passable and can_enter(episode, memory, train, after)
        is_open = free or (passable and train.node != NOWHERE)
        driver.legal[branch] = is_open and not is_trap(episode, memory, train, after)
        can_move |= free and driver.legal[branch]
        is_masked |= free and not driver.legal[branch]
    driver.legal[HOLD], driver.masked_by = True, TRAP_MASK
    if not can_move:
        driver.wait_reason = MASKED if is_masked else BLOCKED
        return False

    survey_traffic(episode, memory)
    refresh_routes(episode, memory, train, driver)
    first, second = driver.branches[BEST], driver.branches[OTHER]
    if second != NOWHERE and cost_to_go(episode, memory, second, driver.goal) < cost_to_go(
        episode, memory, first, driver.goal
    ):
        driver.branches[BEST], driver.branches[OTHER] = second, first
        driver.legal[BEST], driver.legal[OTHER] = driver.legal[OTHER], driver.legal[BEST]
    if cannot_brake(episode, train):
        driver.legal[HOLD] = False
        for branch in (BEST, OTHER):
            after = driver.branches[branch]
            driver.legal[branch] = driver.legal[branch] and can_enter(episode, memory, train, after)
    return True


@inline_jit
def _any_branch_is_free(episode: Episode, memory: SignalsMemory, train: Record, driver: Record) -> bool:
    free = False
    for branch in (BEST, OTHER):
        after = driver.branches[branch]
        free |= after != NOWHERE and can_enter(episode, memory, train, after)
    return free


@inline_jit
def _weigh_branches(episode: Episode, memory: SignalsMemory, handle: int) -> None:
    """Look along each branch. Mask circles and standoffs, and wave the train on if its way is clear."""
    driver, options = memory.drivers[handle], memory.options[0]
    off_map = episode.trains[handle].node == NOWHERE
    may_wave_on = not (options.ask_when_clear or off_map or driver.stop_here >= 0)
    may_wave_on &= episode.clock[0].step >= driver.ask_until
    driver.orders[:], driver.is_stuck = 0, False
    for branch in (BEST, OTHER):
        if driver.branches[branch] == NOWHERE:
            continue
        if options.order_mask and driver.legal[branch]:
            _mask_circle(episode, memory, handle, branch)
            if not (driver.legal[BEST] or driver.legal[OTHER]):
                break
        may_wave_on &= driver.orders[branch] >= 0
        outlook = memory.outlooks[handle, branch]
        look_ahead(episode, memory, handle, driver.branches[branch], outlook)
        driver.branches_seen += 1
        if options.standoff_mask and driver.legal[HOLD] and _leads_to_standoff(outlook, off_map):
            driver.masked_by = STANDOFF_MASK if driver.legal[branch] else driver.masked_by
            driver.legal[branch] = False
        if branch == BEST and may_wave_on and driver.legal[BEST] and _is_clear(outlook, driver.legal[OTHER]):
            driver.waved_on = True
            return
    driver.asked = driver.legal[BEST] or driver.legal[OTHER]
    if not driver.asked:
        driver.wait_reason = MASKED
        driver.hold_until = episode.clock[0].step + (RECHECK_STEPS_OFF_MAP if off_map else RECHECK_STEPS)


@inline_jit
def _mask_circle(episode: Episode, memory: SignalsMemory, handle: int, branch: int) -> None:
    """A train that is stuck anyway may move: two that face each other can still meet at a passing loop."""
    driver = memory.drivers[handle]
    entry, on_map = driver.branches[branch], episode.trains[handle].node != NOWHERE
    may_stay_home = not on_map and memory.options[0].standoff_mask
    if may_stay_home and escape_share(episode, memory, entry, driver.goal) < 1:  # Spares most the search.
        driver.legal[branch], driver.masked_by = False, STANDOFF_MASK
        return
    driver.orders[branch] = order_after(episode, memory, handle, entry)
    if driver.orders[branch] < 0:
        driver.is_stuck = on_map and not has_order_now(episode, memory, handle, entry)
        driver.legal[branch], driver.masked_by = driver.is_stuck or not driver.legal[HOLD], ORDER_MASK


@inline_jit
def _leads_to_standoff(outlook: Record, off_map: bool) -> bool:
    """A move that would begin one, or a departure into one."""
    if off_map:
        return outlook.our_escape < 1 or outlook.their_escape < 1
    return outlook.our_escape < 1 and outlook.shuts_them_in


@inline_jit
def _is_clear(outlook: Record, can_turn: bool) -> bool:
    """Whether there is nobody on this branch to wait for, or to avoid."""
    reason_to_hold = min(outlook.to_clash, outlook.to_oncoming) <= CLEAR_CELLS or outlook.to_jam != NOT_SEEN
    reason_to_turn = outlook.to_leader <= CLEAR_CELLS or outlook.detour > 0 or outlook.to_clash != NOT_SEEN
    return outlook.free and not (reason_to_hold or (can_turn and reason_to_turn))
