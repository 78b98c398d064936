"""How soon a train can do things, by Flatland's rules."""

from reinforcement_learning.kernels.compiler import inline_kernel
from reinforcement_learning.railway.episode import BROKEN_OFF_MAP, READY, Record


@inline_kernel
def steps_to_cover(cells: int, progress: int, train: Record, clock: Record) -> int:
    """A halt loses no progress, so this does not depend on where the train waits."""
    return max(cells * clock.cell_length - progress + train.max_speed - 1, 0) // train.max_speed


@inline_kernel
def earliest_entry(train: Record, clock: Record) -> int:
    """The first step in which a train that is off the map can appear on it."""
    able = clock.step + train.malfunction + 1
    if train.state == READY or (train.state == BROKEN_OFF_MAP and train.earliest_departure <= able):
        return able
    return max(train.earliest_departure, able) + 1


@inline_kernel
def steps_to_leave(train: Record, clock: Record) -> int:
    """For a train on the map, from now."""
    return train.malfunction + steps_to_cover(1, train.progress, train, clock)
