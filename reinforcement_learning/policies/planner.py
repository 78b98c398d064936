"""The planner as a `Policy`."""

from functools import cached_property

import numpy as np
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.batches import Decisions
from reinforcement_learning.observations.flags import BuilderFlags
from reinforcement_learning.observations.registry import new_builder
from reinforcement_learning.planning.dispatcher import Dispatcher
from reinforcement_learning.planning.effort import Budget, EffortName
from reinforcement_learning.policies.choice import PolicyFlags
from reinforcement_learning.policies.player import Player
from reinforcement_learning.policy import Policy
from reinforcement_learning.railway.episode import Episode


class Planner(Policy):
    """Its arguments are those of the flags with the same names."""

    observation, observation_is_fixed = "state", True

    def __init__(
        self,
        plan_rounds: int | None = None,
        repair_rounds: int | None = None,
        plan_seconds: float | None = None,
        effort: EffortName | None = None,
    ) -> None:
        flags = PolicyFlags(
            plan_rounds=plan_rounds, repair_rounds=repair_rounds, plan_seconds=plan_seconds, effort=effort
        )
        self._budget = Budget(
            flags.plan_rounds, flags.repair_rounds, flags.plan_seconds, flags.effort or "normal"
        )
        self._dispatchers: dict[int, Dispatcher] = {}  # By the identity of the episode.

    def actions(self, env: RailEnv) -> dict[int, int]:
        """For the coming step of a stock environment. It notices by itself when a new episode has begun."""
        return self._player.actions(env)

    @cached_property
    def _player(self) -> Player:
        return Player(self, new_builder(BuilderFlags(), self.observation), reseeds=False)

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
