"""The planner's observation: every train gets its whole `Episode`."""

import numpy as np

from reinforcement_learning.observations.base import Observation


class State(Observation):
    name = "state"
    size, dtype = 1, object
    default_control, needs_default_control = "every-step", True

    def describe(self, slots: np.ndarray, values: np.ndarray) -> None:
        episodes = self.control.episodes.items
        values[:, 0] = np.fromiter(episodes, object, len(episodes))[slots // self.control.stride]
