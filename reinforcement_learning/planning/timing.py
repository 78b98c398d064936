"""How soon a train can do things, by Flatland's rules."""

from reinforcement_learning.errors import KitError
from reinforcement_learning.kernels.compiler import inline_jit
from reinforcement_learning.railway.episode import BROKEN_OFF_MAP, READY, Episode, Record


@inline_jit
def steps_to_cover(cells: int, progress: int, train: Record, clock: Record) -> int:
    """A halt loses no progress, so this does not depend on where the train waits."""
    return max(cells * clock.cell_length - progress + train.max_speed - 1, 0) // train.max_speed


@inline_jit
def earliest_entry(train: Record, clock: Record) -> int:
    """The first step in which a train that is off the map can appear on it."""
    able = clock.step + train.malfunction + 1
    if train.state == READY or (train.state == BROKEN_OFF_MAP and train.earliest_departure <= able):
        return able
    return max(train.earliest_departure, able) + 1


@inline_jit
def steps_to_leave(train: Record, clock: Record) -> int:
    """For a train on the map, from now."""
    return train.malfunction + steps_to_cover(1, train.progress, train, clock)


def refuse_gradual_speeds(episode: Episode) -> None:
    clock = episode.clock[0]
    if min(clock.acceleration, clock.braking) < episode.trains["max_speed"].max():
        raise KitError(
            "The planner needs trains that start and stop within one step, as in the competitions. "
            "Use an acceleration of 1 and a braking of -1, or another policy."
        )
