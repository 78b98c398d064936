"""The control `decision-points`: Flatland's five actions, asked and masked as under `signals`."""

from typing import Any

import numpy as np

from reinforcement_learning.control.base import AutomaticMoves
from reinforcement_learning.control.five_actions import FiveActions
from reinforcement_learning.control.signals.control import FirstSignals, Signals
from reinforcement_learning.control.signals.memory import BEST, HOLD, OTHER
from reinforcement_learning.control.signals.signs import action_for
from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.railway.episode import (
    DO_NOTHING,
    FORWARD,
    LEFT,
    MOVING,
    NOWHERE,
    RIGHT,
    STOP,
    Episode,
    Record,
)


class DecisionPoints(Signals):
    """Each branch has one action: forward where there is only one, and otherwise its turn. Stop holds."""

    name = "decision-points"
    action_names = FiveActions.action_names
    unasked_mask = (True, False, False, False, False)
    has_branches = False

    def ask(self, env_indices: range, slots: np.ndarray, masks: np.ndarray) -> int:
        count = super().ask(env_indices, slots, masks)
        mask_actions(*self.for_kernels(), slots[:count], masks)
        return count

    def automatic_moves(self, env_indices: range) -> AutomaticMoves:
        slots, _, masks, signs = super().automatic_moves(env_indices)
        mask_actions(*self.for_kernels(), slots, masks)
        return AutomaticMoves(slots, signs["actions"].reshape(-1, 2)[slots, BEST], masks, signs)

    def command(self, env_indices: range, choices: np.ndarray) -> None:
        first, end = env_indices.start * self.max_trains, env_indices.stop * self.max_trains
        answers = np.empty_like(choices)
        translate(*self.for_kernels(), first, end, choices, answers)
        super().command(env_indices, answers)

    def express(self, env_index: int, handle: int, node: int) -> int:
        return STOP if node == NOWHERE else _express(self.episodes.typed, env_index, handle, node)


class FirstDecisionPoints(DecisionPoints, FirstSignals):
    """On version 1 of `signals`."""


@jit
def _express(episodes: Any, env_index: int, handle: int, node: int) -> int:
    return action_for(episodes[env_index], episodes[env_index].trains[handle], node)


@jit
def mask_actions(episodes: Any, memories: Any, max_trains: int, slots: np.ndarray, masks: np.ndarray) -> None:
    for row in range(len(slots)):
        env_index, handle = divmod(slots[row], max_trains)
        episode, driver = episodes[env_index], memories[env_index].drivers[handle]
        masks[row, :] = False
        masks[row, STOP] = driver.legal[HOLD]
        for branch in (BEST, OTHER):
            if driver.legal[branch]:
                masks[row, action_for(episode, episode.trains[handle], driver.branches[branch])] = True


@jit
def translate(
    episodes: Any,
    memories: Any,
    max_trains: int,
    first: int,
    end: int,
    choices: np.ndarray,
    answers: np.ndarray,
) -> None:
    for slot in range(first, end):
        answers[slot] = choices[slot]
        if choices[slot] >= 0:
            env_index, handle = divmod(slot, max_trains)
            episode, driver = episodes[env_index], memories[env_index].drivers[handle]
            answers[slot] = _answer_for(episode, episode.trains[handle], driver, choices[slot])


@inline_jit
def _answer_for(episode: Episode, train: Record, driver: Record, action: int) -> int:
    """A policy that knows no masks gets what Flatland would make of its action, or else a legal branch."""
    stands = action == STOP or (action == DO_NOTHING and train.state != MOVING)
    if stands and driver.legal[HOLD]:
        return HOLD
    wanted = train.start
    if train.node != NOWHERE:
        turn = action if LEFT <= action <= RIGHT else FORWARD
        wanted = episode.nodes[train.node].after_action[turn - LEFT]
    takes_other = driver.legal[OTHER] and (wanted == driver.branches[OTHER] or not driver.legal[BEST])
    return OTHER if takes_other else BEST
