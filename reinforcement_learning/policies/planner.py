"""The planner as a `Policy`."""

from functools import cached_property
from typing import Any

import numpy as np
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.common.batches import Decisions
from reinforcement_learning.common.settings import Amount, Count, Settings
from reinforcement_learning.observations.registry import make_builder
from reinforcement_learning.planning.effort import Budget, EffortName, TimeLimits
from reinforcement_learning.planning.planner import EpisodePlanner
from reinforcement_learning.policies.baselines import Rule
from reinforcement_learning.policies.player import Player
from reinforcement_learning.railway.calls import Journey, call_rows


class PlannerSettings(Settings):
    effort: EffortName | None = None
    """The planner's budget. By default normal, and contest in a bundle."""
    plan_rounds: Count | None = None
    """Iterations of LNS that improve the planner's first plan. By default as --effort allows."""
    repair_rounds: Count | None = None
    """Iterations after each delay. By default as --effort allows."""
    plan_seconds: Amount | None = None
    """A cap on the time for the first plan. By default none, and 540 under the Redis evaluator."""


class Planner(Rule):
    """Plans and drives all trains of any stock `RailEnv`. Its arguments are the flags of the same names."""

    observation = "state"

    def __init__(
        self,
        plan_rounds: int | None = None,
        repair_rounds: int | None = None,
        plan_seconds: float | None = None,
        effort: EffortName | None = None,
    ) -> None:
        given = {"plan_rounds": plan_rounds, "repair_rounds": repair_rounds, "plan_seconds": plan_seconds}
        self._budget = Budget(**PlannerSettings.parse(given | {"effort": effort}).plain())
        self.limits = TimeLimits()
        self._planners: dict[int, EpisodePlanner] = {}  # By the identity of the episode.

    def actions(self, env: RailEnv) -> dict[int, int]:
        """For the coming step of a stock environment. It follows new episodes, track and timetables."""
        return self._player.actions(env)

    def timetable(self, env: RailEnv) -> list[dict[str, Any]]:
        """The plan that `actions` drives from here on: a dict for each train's origin, stops and target."""
        self.actions(env)
        return call_rows(next(iter(self._planners.values())).episode, planned=self.journeys())

    def journeys(self) -> list[Journey]:
        """Cell by cell, for each train of the episode that it is playing."""
        return next(iter(self._planners.values())).journeys()

    @cached_property
    def _player(self) -> Player:
        return Player(self, make_builder(default=self.observation), reseeds=False)

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        episodes, first_row = [], 0
        while first_row < len(decisions.slot):  # An episode's trains are all there, in order.
            episodes.append(decisions.observation[first_row, 0])
            first_row += len(episodes[-1].trains)
        known = self._planners
        self._planners = {
            id(e): known.get(id(e)) or EpisodePlanner(e, self._budget, self.limits) for e in episodes
        }
        return np.concatenate([planner.actions() for planner in self._planners.values()])
