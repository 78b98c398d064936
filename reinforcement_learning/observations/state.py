"""The planner's builder: at every step, every train gets the whole `Episode`, and Flatland's five actions."""

import numpy as np
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.observations.five_actions import ACTION_NAMES, pass_on_choices
from reinforcement_learning.policy import Decisions


class StateObservation(Builder):
    name = "state"
    size = 0
    action_count, action_names = len(ACTION_NAMES), ACTION_NAMES

    def start(self, lane: int, seed: int, env: RailEnv | None = None) -> None:
        pass

    def observe(self) -> Decisions:
        running = [
            (lane, episode) for lane, episode in enumerate(self.episodes.items) if not episode.clock[0].over
        ]
        slots = [
            lane * self.stride + handle for lane, episode in running for handle in range(len(episode.trains))
        ]
        states = np.fromiter((self.episodes.items[slot // self.stride] for slot in slots), object, len(slots))
        return Decisions(np.array(slots, np.int64), states, np.ones((len(slots), self.action_count), bool))

    def _command(self, choices: np.ndarray) -> None:
        pass_on_choices(self.episodes.typed, self.stride, choices)
