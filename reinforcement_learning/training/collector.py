"""The one collector: it lets a policy act in the vector environment, and passes on the transitions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from reinforcement_learning.common.batches import Transitions
from reinforcement_learning.envs.engines import StockEngine, fastest_engine
from reinforcement_learning.errors import KitError
from reinforcement_learning.learners.hyperparameters import Exploration
from reinforcement_learning.learners.ppo import PPOAgent
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.policies.abilities import works_in_batches
from reinforcement_learning.policies.player import decide
from reinforcement_learning.policy import Policy
from reinforcement_learning.railway.outcome import Outcome
from reinforcement_learning.scenarios.sources import Source
from reinforcement_learning.training.assembly import assemble_env
from reinforcement_learning.training.bursts import Bursts
from reinforcement_learning.training.metrics import Stats
from reinforcement_learning.training.schedules import Conditions, Totals
from reinforcement_learning.training.settings import RunSettings
from reinforcement_learning.training.team_baseline import TeamBaseline

_MOST_STOCK_ENVS = 16
_FEWEST_TRAINS = 4  # A smaller episode counts as so many. Thousands of envs would take too long to save.


class Collector:
    def __init__(
        self,
        config: RunSettings,
        learning: Exploration,
        sources: list[Source],
        policy: Policy,
        builder: Builder,
        seed: Any,
        num_envs: int | None = None,
    ) -> None:
        self.policy, self._side_by_side = policy, works_in_batches(type(policy))
        if config.plays > 1 and not self._side_by_side:
            raise KitError("--plays needs a policy with act_batch. Add that, or give --plays 1.")
        on_stock = fastest_engine(sources, builder, config.reward_name) is StockEngine
        num_envs = num_envs or (_num_envs(config, sources, on_stock) if self._side_by_side else 1)
        teacher = getattr(learning, "teacher", None)
        self.env = assemble_env(
            config, builder, sources, num_envs, seed, learning.gamma, policy.note_size, teacher, config.plays
        )
        weights = config.team_weight, config.team_arrivals
        self._team = (
            TeamBaseline(num_envs, self.env.max_trains, config.plays, *weights) if config.plays > 1 else None
        )
        self.stats = Stats(np.zeros(builder.action_count, np.int64))
        self._bursts: Bursts | None = None

    def allow_bursts(self) -> bool:
        """For a built-in learner, before the first episode. They need an actor that only samples."""
        actor: Any = self.policy
        only_samples = isinstance(actor, PPOAgent) and not (actor.config.eps_start or actor.config.eps_end)
        if only_samples and actor.compiled_actor and Bursts.fit(self.env):
            self._bursts = Bursts(self.env)
        return self._bursts is not None

    def collect_towards(
        self, wanted: int, totals: Totals, conditions: Conditions, deliver: Callable[[Transitions], None]
    ) -> None:
        """A burst of about so many transitions if that is allowed, and otherwise one step."""
        if not self._bursts:
            return self.collect(totals, conditions, deliver)
        env, train_steps = self.env, self.env.train_steps
        actor: Any = self.policy
        self._start_episodes(conditions)
        batches, outcomes, actions = self._bursts.play(actor.compiled_actor.layers(), actor.random, wanted)
        env.stopwatch.lap("burst")
        for transitions in batches:
            deliver(transitions)
        for outcome in outcomes:
            self._note_outcome(outcome.episode, outcome)
        self.stats.actions += actions
        totals.add(Totals(0.0, env.train_steps - train_steps, int(actions.sum()), len(outcomes)))

    def collect(
        self,
        totals: Totals,
        conditions: Conditions,
        deliver: Callable[[Transitions], None],
        must_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        """One step of every episode. A policy that works train by train gets one whole episode."""
        self._start_episodes(conditions)
        self._step(totals, conditions.eps, deliver)
        if not self._side_by_side:
            while not (self.env.idle or must_stop()):
                self._step(totals, conditions.eps, deliver)
            self.policy.end_episode(train=True)

    def _start_episodes(self, conditions: Conditions) -> None:
        env, policy = self.env, self.policy
        env.stopwatch.restart()
        env.sampler.sources_in_play = conditions.sources_in_play
        for env_index in env.start_idle():
            if not self._side_by_side:
                policy.reset(env.engine.env(env_index))
                policy.start_episode(train=True)
            policy.release_slots(env.slots_of(env_index))
        env.stopwatch.lap("reset")

    def _step(self, totals: Totals, eps: float, deliver: Callable[[Transitions], None]) -> None:
        env, stats, train_steps = self.env, self.stats, self.env.train_steps
        decisions = env.decisions or env.observe()
        notes = np.zeros((len(decisions.slot), self.policy.note_size), np.float32)
        actions = decide(self.policy, decisions._replace(note=notes), train=True, eps=eps)
        _, transitions, outcomes = env.step(actions, notes)
        stats.count_actions(actions.astype(np.int64, copy=False), decisions.mask)
        for outcome in outcomes:
            self._note_outcome(outcome.episode, outcome)
        if self._team:
            transitions = self._team.judge(transitions, outcomes)
        env.stopwatch.lap("reset")

        deliver(transitions)  # Even if empty: learners under torchrun must be called equally often.
        env.stopwatch.lap("learn")
        totals.train_steps += env.train_steps - train_steps
        totals.decisions += len(actions)
        totals.episodes += len(outcomes)

    def _note_outcome(self, env_index: int, outcome: Outcome) -> None:
        self.stats.outcomes.append(outcome)
        self.stats.raw_rewards.append(self.env.episode(env_index).penalties.sum() / outcome.trains)
        self.stats.shaped_rewards.append(
            self.env.assembler.episode_returns(env_index, outcome.trains).sum() / outcome.trains
        )

    def take_stats(self) -> Stats:
        stats, self.stats = self.stats, Stats(np.zeros_like(self.stats.actions))
        stats.add_seconds(self.env.stopwatch.take())
        if self.env.teacher:
            stats.counts.update(
                {f"teacher/{name}": count for name, count in self.env.teacher.take_counts().items()}
            )
        if mask := self.env.builder.mask:
            stats.counts.update({f"mask/{name}": count for name, count in mask.take_counts().items()})
        return stats

    def state(self) -> dict[str, Any]:
        state = self.env.state(with_episodes=self._side_by_side)  # Otherwise none is under way.
        return state | ({"team": self._team.state()} if self._team else {})

    def restore(self, state: dict[str, Any]) -> None:
        self.env.restore(state)
        if self._team:
            self._team.restore(state["team"])

    def close(self) -> None:
        """There are no processes to end."""


def _num_envs(config: RunSettings, sources: list[Source], on_stock: bool) -> int:
    trains = max(float(np.mean([source.train_count for source in sources])), _FEWEST_TRAINS)
    num_envs = max(round(config.concurrent_trains / trains), 1)
    if config.n_episodes:  # Or the budget would be spent in one go, before anything is learned.
        num_envs = min(num_envs, max(config.n_episodes // 20, 1))
    num_envs = min(num_envs, _MOST_STOCK_ENVS) if on_stock else num_envs
    return max(round(num_envs / config.plays), 1) * config.plays
