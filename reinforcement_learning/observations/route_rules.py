"""What a train's features settle without the policy: moves into a standoff, and a clear way ahead."""

import numpy as np

from reinforcement_learning.observations.route_features import (
    BRANCH_SIZE,
    CLASH_NEAR,
    DETOUR,
    FREE,
    JAM_NEAR,
    LEADER_NEAR,
    LEGAL,
    ONCOMING_NEAR,
    STANDOFF,
    THEY_ARE_SHUT_IN,
    TRAIN_SIZE,
    WE_ARE_SHUT_IN,
    WE_SHUT_THEM_IN,
    describe_branch,
    nearness,
)
from reinforcement_learning.observations.route_memory import BEST, HOLD, OTHER, RouteMemory
from reinforcement_learning.railway.compiled import inline_kernel
from reinforcement_learning.railway.episode import NOWHERE, Episode

RECHECK_STEPS = 2
RECHECK_STEPS_OFF_MAP = 4
CLEAR_CELLS = 20


@inline_kernel
def weigh_branches(episode: Episode, memory: RouteMemory, handle: int, features: np.ndarray) -> bool:
    """Describe a train's branches, and mask standoffs. Says whether a choice is left to the policy."""
    driver, off_map = memory.drivers[handle], episode.trains[handle].node == NOWHERE
    for branch in (BEST, OTHER):
        if driver.branches[branch] == NOWHERE:
            continue
        seen = features[TRAIN_SIZE + branch * BRANCH_SIZE :]
        describe_branch(episode, memory, handle, branch, seen)
        if driver.legal[HOLD] and _leads_to_standoff(seen, off_map):
            driver.legal[branch] = seen[LEGAL] = 0
        if branch == BEST and not off_map and driver.stop_here < 0 and _is_clear(seen, driver.legal[OTHER]):
            driver.asked, driver.waved_on = False, True
            return False
    driver.asked = driver.legal[BEST] or driver.legal[OTHER]
    if not driver.asked:
        driver.hold_until = episode.clock[0].step + (RECHECK_STEPS_OFF_MAP if off_map else RECHECK_STEPS)
    return driver.asked


@inline_kernel
def _leads_to_standoff(seen: np.ndarray, off_map: bool) -> bool:
    """A move that would begin one, or a departure into one."""
    if off_map:
        return seen[WE_ARE_SHUT_IN] > 0 or seen[THEY_ARE_SHUT_IN] > 0
    return seen[STANDOFF] > 0 and seen[WE_SHUT_THEM_IN] > 0


@inline_kernel
def _is_clear(seen: np.ndarray, can_turn: bool) -> bool:
    """Whether there is nobody on this branch to wait for, or to avoid."""
    near = nearness(CLEAR_CELLS)
    reason_to_hold = seen[CLASH_NEAR] > near or seen[ONCOMING_NEAR] > near or seen[JAM_NEAR] > 0
    reason_to_turn = seen[LEADER_NEAR] > near or seen[DETOUR] > 0 or seen[CLASH_NEAR] > 0
    return seen[LEGAL] > 0 and seen[FREE] > 0 and not (reason_to_hold or (can_turn and reason_to_turn))
