"""Playing a policy without learning. Validation, evaluation and both kinds of submission go through here."""

import random
import sys
from collections.abc import Callable

import numpy as np
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.common.batches import Decisions
from reinforcement_learning.envs.engines import CompiledEngine, Engine, StockEngine, fastest_engine
from reinforcement_learning.envs.vector import BaseVectorEnv
from reinforcement_learning.observations.builder import Builder, builder_kept
from reinforcement_learning.planning.effort import TimeLimits
from reinforcement_learning.policies.abilities import works_in_batches
from reinforcement_learning.policies.baselines import RandomPolicy
from reinforcement_learning.policies.lookahead import Lookahead
from reinforcement_learning.policy import Policy
from reinforcement_learning.railway.outcome import Outcome
from reinforcement_learning.scenarios.map_pool import MapRecipe
from reinforcement_learning.scenarios.sources import Case, EpisodeKey, GeneratedSource, OpenEnv, Purpose
from reinforcement_learning.stock.internals import forget_other_maps
from reinforcement_learning.stock.mirror import actions_of

WARM_UP = GeneratedSource("warm-up", 0, 4, MapRecipe(25, 25, 2), malfunction_interval=0)
MOST_ENVS = 256
# Sees the environment with the decisions and choices of each coming step, and at the end with None.
Watcher = Callable[[BaseVectorEnv, Decisions | None, np.ndarray | None], None]


class Player:
    def __init__(
        self,
        policy: Policy,
        builder: Builder,
        reseeds: bool = True,
        futures: int | None = None,
        renew: Callable[[], Policy] | None = None,
    ) -> None:
        """With `reseeds`, every episode gives the same result whatever was played before it.

        A user's policy may remember anything, so `renew` makes a new one for each episode.
        """
        self._renew = renew
        self.policy, self.builder, self._reseeds = policy, builder, reseeds
        self._futures = futures
        self.limits = TimeLimits()
        self.alter: Callable[[Decisions], Decisions] = lambda asked: asked  # Before the policy sees them.
        self._env: BaseVectorEnv | None = None
        self._lookahead: Lookahead | None = None

    def play(
        self,
        cases: list[Case],
        rewards: str,
        engine: type[Engine] | None = None,
        watch: Watcher = lambda *_: None,
    ) -> list[Outcome]:
        """Play these episodes side by side, to their end. By default on the fastest engine."""
        env = self._begin(cases, rewards, engine)
        outcomes: dict[int, Outcome] = {}
        decisions = env.observe()
        while len(outcomes) < len(cases):
            choices = self._decide(decisions)
            env.stopwatch.lap("inference")
            watch(env, decisions, choices)
            env.stopwatch.restart()
            decisions, ended = env.advance(choices)
            outcomes |= {outcome.episode: outcome for outcome in ended}
        watch(env, None, None)
        self.finish()
        return [outcomes[env_index] for env_index in range(len(cases))]

    def play_quickly(
        self, cases: list[Case], rewards: str, watch: Watcher = lambda *_: None
    ) -> list[Outcome]:
        """On the fastest engine, and as many at a time as that and the policy allow."""
        engine = fastest_engine([source for source, _ in cases], self.builder, rewards)
        count = MOST_ENVS if engine is CompiledEngine and works_in_batches(type(self.policy)) else 1
        batches = (cases[first : first + count] for first in range(0, len(cases), count))
        return [outcome for batch in batches for outcome in self.play(batch, rewards, engine, watch)]

    def actions(self, rail_env: RailEnv) -> dict[int, int]:
        """An action for every train, for a runner that steps the environment itself.

        It notices by itself when a new episode has begun.
        """
        with builder_kept(rail_env):
            env = self._env
            if env is None or not env.engine.catch_up(0, rail_env):
                env = self._begin([OpenEnv(rail_env).case()], "default", StockEngine)
            env.command(self._decide(env.observe()))
        return actions_of(env.episode(0))

    def warm_up(self, engine: type[Engine] = StockEngine) -> None:
        """Play a small episode, so that kernels are compiled or loaded before any clock runs.

        Users' code takes no part, as it may fit only their own episodes.
        """
        policy, futures = (RandomPolicy(), None) if self._renew else (self.policy, self._futures)
        stand_in = Player(policy, self.builder.stand_in(), futures=futures)
        stand_in.play([(WARM_UP, EpisodeKey(Purpose.TRAINING, 0))], "default", engine)
        self.builder.compile_users_kernels()
        forget_other_maps()

    def finish(self) -> None:
        if self._env is not None:
            self._env = None
            self.policy.end_episode(train=False)

    def _begin(self, cases: list[Case], rewards: str, engine: type[Engine] | None) -> BaseVectorEnv:
        self.finish()
        env = BaseVectorEnv(self.builder, [source for source, _ in cases], rewards, len(cases), engine)
        if self._reseeds:  # For a user's builder, which is called at once.
            seed_global_generators(0)
        for env_index, case in enumerate(cases):
            env.start(env_index, *case)
        if self._reseeds:
            seed_global_generators(0)
            self.policy = self._renew() if self._renew else self.policy
            self.policy.reseed(0)
        env.stopwatch.restart()
        self.policy.reset(env.engine.env(0))
        self.policy.start_episode(train=False)
        self._env = env
        self._lookahead = (
            Lookahead(self.policy, self.builder, env, self._futures, self.limits) if self._futures else None
        )
        return env

    def _decide(self, decisions: Decisions) -> np.ndarray:
        if self._lookahead and len(decisions.slot):
            return self._lookahead.act(decisions)
        return decide(self.policy, self.alter(decisions), train=False)


def decide(policy: Policy, decisions: Decisions, train: bool, eps: float = 0.0) -> np.ndarray:
    policy.start_step(train=train)
    choices = np.asarray(policy.act_batch(decisions, eps)) if len(decisions.slot) else np.zeros(0, np.int64)
    policy.end_step(train=train)
    return choices


def seed_global_generators(seed: int) -> None:
    """A user's policy is likely to draw from these."""
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
