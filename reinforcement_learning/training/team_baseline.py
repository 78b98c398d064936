"""Learning from the team's score, by judging each play of an episode against its other plays.

What a decision adds to the score is small beside the differences between episodes. Plays of one episode, with
the same breakdowns, differ only by their decisions. This is the leave-one-out baseline of Kool et al. (2019).
"""

from typing import Any

import numpy as np

from reinforcement_learning.common.batches import Transitions, take
from reinforcement_learning.learners.buffers.rollout import Rollout
from reinforcement_learning.railway.outcome import Outcome


class TeamBaseline:
    """Holds transitions back until all plays of their episode have ended."""

    def __init__(
        self, num_envs: int, max_trains: int, plays: int, weight: float, arrival_weight: float
    ) -> None:
        self._max_trains, self._weight, self._arrival_weight = max_trains, weight, arrival_weight
        self._results = np.full((num_envs // plays, plays), np.nan)  # [group, play]
        self._held = Rollout()

    def judge(self, transitions: Transitions, outcomes: list[Outcome]) -> Transitions:
        """Takes one step's results. Returns whole trajectories, with the team's reward added."""
        nothing, plays = take(transitions, slice(0)), self._results.shape[1]
        if len(transitions.slot):
            self._held.add(transitions)
        for outcome in outcomes:
            score = 1 - outcome.penalties.sum() if outcome.score is None else outcome.score
            self._results.flat[outcome.episode] = score + self._arrival_weight * outcome.arrived
        if not outcomes or not (finished := ~np.isnan(self._results).any(axis=1)).any():
            return nothing
        others = (self._results.sum(axis=1, keepdims=True) - self._results) / (plays - 1)
        rewards = self._weight * (self._results - others).ravel()
        self._results[finished] = np.nan
        self._held.add(nothing)
        rows = self._held.drain()
        is_due = finished[rows.slot // self._max_trains // plays]
        self._held.add(take(rows, ~is_due))
        due = take(rows, is_due)
        # So the return from every decision holds it exactly once, whatever the discount.
        due.reward[:] += (1 - due.discount) * rewards[due.slot // self._max_trains]
        return due

    def state(self) -> dict[str, Any]:
        return {"results": self._results, "held": self._held.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self._results[:] = state["results"]
        self._held.restore(state["held"])
