"""Users' kernels as an observation, or as features that follow one."""

from functools import cache

import numpy as np

from reinforcement_learning.errors import KitError
from reinforcement_learning.kernels.references import CompiledList
from reinforcement_learning.observations.base import Observation
from reinforcement_learning.observations.parts import Part, Parts, side_by_side
from reinforcement_learning.railway.episode import NOWHERE, Episode
from reinforcement_learning.railway.user_functions import UserKernel
from reinforcement_learning.railway.view import View, view_of
from reinforcement_learning.scenarios.suites import trial_env
from reinforcement_learning.stock.mirror import Mirror


class KernelObservation(Observation):
    """It has no values but those of its kernel, which the builder calls as it does features."""

    size = 0
    default_control = "decision-points"

    def __init__(self, name: str) -> None:
        self.name, self.kernels = name, (name,)

    def describe(self, slots: np.ndarray, values: np.ndarray) -> None:
        pass


def with_kernels(parts: Parts, kernels: list[UserKernel]) -> tuple[Parts, list[np.ndarray]]:
    """The parts with those kernels' values, and the columns of each kernel.

    Numbers and vectors join the train's own values. Each set becomes a part, straight after those.
    """
    own, sets = list(parts["own"].features), {}
    places: list[list[range | str]] = []  # By kernel and leaf: its columns, or the name of its part.
    for kernel in kernels:
        places.append([])
        for name, shape in kernel.leaves(_trial_view()):
            if len(shape) > 2 or 0 in shape:
                raise KitError(
                    f"{kernel.name} returned an array of the shape {shape}. Return numbers, vectors, or "
                    "[row, feature] for a set, always with as many rows, and with zeros as padding."
                )
            features = tuple(f"{name}_{index}" for index in range(shape[-1])) if shape else (name,)
            if len(shape) < 2:
                places[-1].append(range(len(own), len(own) + len(features)))
                own += features
            elif name in parts or name in sets:
                raise KitError(f"The observation has a part {name!r} already. Rename that of {kernel.name}.")
            else:
                places[-1].append(name)
                sets[name] = Part(features, members=shape[0])
    parts = side_by_side({"own": Part(tuple(own)), **sets, **dict(list(parts.items())[1:])})
    return parts, [
        np.r_[tuple(parts[place].columns if isinstance(place, str) else place for place in own_places)]
        for own_places in places
    ]


def _trial_view() -> View:
    """A kernel does not state its shape, so it is tried on a small map."""
    episodes = _trial_episodes()
    return view_of(episodes, 0, np.full((1, len(episodes.items[0].trains), 2), NOWHERE, np.int32))


@cache
def _trial_episodes() -> CompiledList[Episode]:
    episodes: CompiledList[Episode] = CompiledList()
    episodes.put(0, Mirror(trial_env()).episode)
    return episodes
