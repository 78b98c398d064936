"""The planner as a `Policy`."""

import numpy as np

from reinforcement_learning.planning.dispatcher import Budget, Dispatcher
from reinforcement_learning.policy import Decisions, Policy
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

    def act(self, handle: int, state: Episode, eps: float = 0.0) -> int:
        self._follow([state])
        return int(self._dispatchers[id(state)].actions()[handle])

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        self._follow(list({id(episode): episode for episode in decisions.observation}.values()))
        return np.concatenate([dispatcher.actions() for dispatcher in self._dispatchers.values()])

    def _follow(self, episodes: list[Episode]) -> None:
        known = self._dispatchers
        self._dispatchers = {id(e): known.get(id(e)) or Dispatcher(e, self._budget) for e in episodes}
