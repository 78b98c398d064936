"""What trains cost each other: each wait is charged to the train at the head of its queue."""

import numpy as np

from reinforcement_learning.kernels.compiler import inline_jit
from reinforcement_learning.railway.episode import NOBODY, Episode
from reinforcement_learning.railway.waits import CHOSE

BLAME_STEPS = 5  # Queues change slowly, so one look stands for this many steps.
JAM_FACTOR = 4.0  # A wait in a jam does not end, and costs the trains their arrival.
LONGEST_QUEUE, TURNS = 20, 12


@inline_jit
def _is_blame_due(episode: Episode) -> bool:
    return episode.clock[0].step % BLAME_STEPS == 0


@inline_jit
def ways_to_follow(episode: Episode, for_blame: bool) -> int:
    """A train may wait for another on each of its two ways on. Blame needs the first, and only when due."""
    return int(_is_blame_due(episode)) if for_blame else 2


@inline_jit
def share_blame(episode: Episode, waits: np.ndarray, blamed: np.ndarray) -> None:
    """Write, by train, the steps of waiting that it answers for. `waits` name each train's first blocker."""
    blamed[: len(episode.trains)] = 0
    # Walks of changing length end at different members of a circle, so that those take turns.
    links = LONGEST_QUEUE + episode.clock[0].step // BLAME_STEPS % TURNS
    for handle in range(len(episode.trains) if _is_blame_due(episode) else 0):
        if not _is_held_up(waits, handle):
            continue
        head = handle
        for _ in range(links):
            if not _is_held_up(waits, head):
                break
            head = waits[head].blockers[0]
        is_jam = _is_held_up(waits, head) or episode.trains[head].deadlocked
        blamed[head] += BLAME_STEPS * (JAM_FACTOR if is_jam else 1.0)


@inline_jit
def _is_held_up(waits: np.ndarray, handle: int) -> bool:
    """A train that chose to hold heads a queue of its own."""
    return waits[handle].blockers[0] != NOBODY and waits[handle].reason != CHOSE
