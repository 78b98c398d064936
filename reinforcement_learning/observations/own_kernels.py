"""Users' kernels as an observation, or as features that follow one."""

import numpy as np

from reinforcement_learning.common.user_code import unpinned
from reinforcement_learning.errors import KitError
from reinforcement_learning.formats.layout import Leaves
from reinforcement_learning.observations.base import Blank
from reinforcement_learning.observations.parts import Part, Parts, side_by_side


class KernelObservation(Blank):
    """It has no values but those of its kernel, which the builder calls as it does features."""

    def __init__(self, name: str) -> None:
        self.name, self.kernels = name, (name,)


def with_kernels(parts: Parts, kernels: list[tuple[str, Leaves]]) -> tuple[Parts, list[np.ndarray]]:
    """The parts with those kernels' values, and the columns of each kernel.

    Numbers and vectors join the train's own values. Each set becomes a part, straight after those.
    """
    own, sets = list(parts["own"].features), {}
    places: list[list[range | str]] = []  # By kernel and leaf: its columns, or the name of its part.
    for kernel, leaves in kernels:
        places.append([])
        for name, shape in leaves:
            if len(shape) > 2 or 0 in shape:
                raise KitError(
                    f"{unpinned(kernel)} returned an array of the shape {shape}. Return numbers, vectors, or "
                    "[row, feature] for a set, always with as many rows, and with zeros as padding."
                )
            features = tuple(f"{name}_{index}" for index in range(shape[-1])) if shape else (name,)
            if len(shape) < 2:
                places[-1].append(range(len(own), len(own) + len(features)))
                own += features
            elif name in parts or name in sets:
                raise KitError(f"The observation has a part {name!r} already. Rename that of {kernel}.")
            else:
                places[-1].append(name)
                sets[name] = Part(features, members=shape[0])
    parts = side_by_side({"own": Part(tuple(own)), **sets, **dict(list(parts.items())[1:])})
    return parts, [
        np.r_[tuple(parts[place].columns if isinstance(place, str) else place for place in own_places)]
        for own_places in places
    ]
