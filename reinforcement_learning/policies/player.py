"""Playing a policy without learning. Validation, evaluation and both kinds of submission go through here."""

import random
import sys
from collections.abc import Callable

import numpy as np
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.batches import Decisions
from reinforcement_learning.envs.engines import Engine, StockEngine
from reinforcement_learning.envs.vector import BaseVectorEnv
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.policies.lookahead import Lookahead
from reinforcement_learning.policies.stock_entry import StockEntry
from reinforcement_learning.policy import Policy
from reinforcement_learning.railway.outcome import Outcome
from reinforcement_learning.scenarios.map_pool import MapRecipe
from reinforcement_learning.scenarios.sources import Case, EpisodeKey, GeneratedSource, OpenEnv, Purpose
from reinforcement_learning.stock.internals import forget_other_maps
from reinforcement_learning.stock.mirror import actions_of

WARM_UP = GeneratedSource("warm-up", 0, 4, MapRecipe(25, 25, 2), malfunction_interval=30)
# Sees the environment with the decisions and choices of each coming step, and at the end with None.
Watcher = Callable[[BaseVectorEnv, Decisions | None, np.ndarray | None], None]


class Player:
    def __init__(
        self, policy: Policy, builder: Builder, reseeds: bool = True, futures: int | None = None
    ) -> None:
        """With `reseeds`, every episode gives the same result whatever was played before it."""
        self.policy, self.builder, self._reseeds = policy, builder, reseeds
        self._futures = futures
        self._env: BaseVectorEnv | None = None
        self._lookahead: Lookahead | None = None

    def play(self, engine: Engine, cases: list[Case], watch: Watcher = lambda *_: None) -> list[Outcome]:
        """Play these episodes side by side, to their end."""
        env = self._begin(engine, cases)
        outcomes: dict[int, Outcome] = {}
        decisions = env.observe()
        while len(outcomes) < len(cases):
            choices = self._decide(decisions)
            env.stopwatch.lap("inference")
            watch(env, decisions, choices)
            env.stopwatch.restart()
            decisions, _, ended = env.step(choices)
            outcomes |= {outcome.episode: outcome for outcome in ended}
        watch(env, None, None)
        self.finish()
        return [outcomes[lane] for lane in range(len(cases))]

    def actions(self, rail_env: RailEnv) -> dict[int, int]:
        """An action for every train, for a runner that steps the environment itself.

        It notices by itself when a new episode has begun.
        """
        env = self._env
        if env is None or not env.engine.catch_up(0, rail_env):
            env = self._begin(StockEngine("default"), [OpenEnv(rail_env).case()])
        env.command(self._decide(env.observe()))
        return actions_of(env.episode(0))

    def warm_up(self, engine: Engine | None = None) -> None:
        """Play a small episode, so that kernels are compiled or loaded before any clock runs."""
        if isinstance(self.policy, StockEntry):  # It may know only its competition's map.
            return
        self.play(engine or StockEngine("default"), [(WARM_UP, EpisodeKey(Purpose.TRAINING, 0))])
        forget_other_maps()

    def finish(self) -> None:
        if self._env is not None:
            self._env = None
            self.policy.end_episode(train=False)

    def _begin(self, engine: Engine, cases: list[Case]) -> BaseVectorEnv:
        self.finish()
        env = BaseVectorEnv(engine, self.builder, len(cases), max(source.train_count for source, _ in cases))
        for lane, case in enumerate(cases):
            env.start(lane, *case)
        if self._reseeds:
            seed_global_generators(0)
            self.policy.reseed(0)
        env.stopwatch.restart()
        self.policy.reset(engine.env(0))
        self.policy.start_episode(train=False)
        self._env = env
        self._lookahead = Lookahead(self.policy, self.builder, env, self._futures) if self._futures else None
        return env

    def _decide(self, decisions: Decisions) -> np.ndarray:
        if self._lookahead and len(decisions.slot):
            return self._lookahead.act(decisions)
        return decide(self.policy, decisions, train=False)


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
