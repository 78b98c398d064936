"""Finding the trains that will never leave their cell, whatever anyone does."""

from reinforcement_learning.kernels.compiler import inline_jit, jit
from reinforcement_learning.railway.episode import NOBODY, NOWHERE, Episode, Record


@jit
def mark_deadlocks(episode: Episode) -> None:
    """Suspect every train on the map, and clear those with a way out, until none is left to clear."""
    suspects = 0
    for train in episode.trains:
        train.suspect = train.node != NOWHERE and not train.deadlocked and _is_hemmed_in(episode, train)
        suspects += train.suspect
    while suspects > 0:
        cleared = _clear_those_behind_a_free_train(episode) or _clear_a_ring(episode)
        if cleared == 0:
            break
        suspects -= cleared
    if suspects > 0:
        for train in episode.trains:
            train.deadlocked = train.deadlocked or train.suspect


@inline_jit
def _blocker(episode: Episode, train: Record, exit_index: int) -> int:
    after = episode.nodes[train.node].exits[exit_index]
    return episode.resources[episode.nodes[after].resource].occupant


@inline_jit
def _is_hemmed_in(episode: Episode, train: Record) -> bool:
    blocked = 0
    for index in range(episode.nodes[train.node].exit_count):
        blocked += _blocker(episode, train, index) != NOBODY
    return blocked == episode.nodes[train.node].exit_count


@inline_jit
def _clear_those_behind_a_free_train(episode: Episode) -> int:
    cleared = 0
    for train in episode.trains:
        if not train.suspect:
            continue
        for index in range(episode.nodes[train.node].exit_count):
            blocker = episode.trains[_blocker(episode, train, index)]
            if train.suspect and not (blocker.suspect or blocker.deadlocked):
                train.suspect = False
                cleared += 1
    return cleared


@jit
def _clear_a_ring(episode: Episode) -> int:
    """Three or more trains that wait for each other in a ring can all move in one step. Two cannot."""
    for handle in range(len(episode.trains)):
        train = episode.trains[handle]
        if not train.suspect:
            continue
        for index in range(episode.nodes[train.node].exit_count):
            if _waits_indirectly(episode, _blocker(episode, train, index), handle):
                train.suspect = False
                return 1
    return 0


@inline_jit
def _waits_indirectly(episode: Episode, first: int, last: int) -> bool:
    """Whether a chain of suspects leads from `first` to `last` through at least one other."""
    trains = episode.trains
    for handle in range(len(trains)):
        trains[handle].in_chain = handle == first and trains[handle].suspect
    grew = True
    while grew:
        grew = False
        for handle in range(len(trains)):
            if not trains[handle].in_chain:
                continue
            for index in range(episode.nodes[trains[handle].node].exit_count):
                blocker = _blocker(episode, trains[handle], index)
                if blocker == last and handle != first:
                    return True
                if blocker != last and trains[blocker].suspect and not trains[blocker].in_chain:
                    trains[blocker].in_chain = grew = True
    return False
