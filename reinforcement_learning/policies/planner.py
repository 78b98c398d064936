"""The planner as a `Policy`."""

import numpy as np

from reinforcement_learning.batches import Decisions
from reinforcement_learning.planning.dispatcher import Budget, Dispatcher
from reinforcement_learning.policy import Policy
from reinforcement_learning.railway.episode import Episode


class Planner(Policy):
    observation, observation_is_fixed = "state", True

    def __init__(
        self,
        plan_rounds: int | None = None,
        repair_rounds: int | None = None,
        plan_seconds: float | None = None,
    ) -> None:
        self._budget = Budget(plan_rounds, repair_rounds, plan_seconds)
        self._dispatchers: dict[int, Dispatcher] = {}  # By the identity of the episode.

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        episodes, first_row = [], 0
        while first_row < len(decisions.slot):  # An episode's trains are all there, in order.
            episodes.append(decisions.observation[first_row, 0])
            first_row += len(episodes[-1].trains)
        self._follow(episodes)
        return np.concatenate([dispatcher.actions() for dispatcher in self._dispatchers.values()])

    def _follow(self, episodes: list[Episode]) -> None:
        known = self._dispatchers
        self._dispatchers = {id(e): known.get(id(e)) or Dispatcher(e, self._budget) for e in episodes}
