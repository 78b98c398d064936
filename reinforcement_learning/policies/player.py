"""Playing a policy in a stock environment. Evaluation and both kinds of submission go through here."""

import random
import sys

import numpy as np
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.policy import Decisions, Policy
from reinforcement_learning.railway.env_files import forget_other_maps
from reinforcement_learning.railway.map_pool import MapRecipe
from reinforcement_learning.railway.sources import GeneratedSource, Purpose, Ticket


class Player:
    def __init__(self, policy: Policy, builder: Builder) -> None:
        self.policy, self.builder = policy, builder
        self._in_episode = False

    def actions(self, env: RailEnv) -> dict[int, int]:
        """An action for every train. It notices by itself when a new episode has begun."""
        if self.builder.follow(env):
            self.finish()
            self._in_episode = True
            seed_global_generators(0)
            self.policy.reseed(0)
            self.policy.reset(env)
            self.policy.start_episode(train=False)
        self.decisions = self.builder.observe()
        self.choices = decide(self.policy, self.builder, self.decisions, train=False)
        return self.builder.commanded_actions()

    def warm_up(self) -> None:
        """Play a small episode, so that kernels are compiled or loaded before any clock runs."""
        often_broken = GeneratedSource("warm-up", 0, 4, MapRecipe(25, 25, 2), malfunction_interval=30)
        env = often_broken.open_env(Ticket(Purpose.TRAINING, 0), "default")
        while not env.dones["__all__"]:
            env.step(self.actions(env))
        self.finish()
        forget_other_maps()

    def finish(self) -> None:
        if self._in_episode:
            self._in_episode = False
            self.policy.end_episode(train=False)


def decide(
    policy: Policy, builder: Builder, decisions: Decisions, train: bool, eps: float = 0.0
) -> np.ndarray:
    """Ask the policy, and pass its choices on to the builder."""
    policy.start_step(train=train)
    choices = np.asarray(policy.act_batch(decisions, eps)) if len(decisions.slot) else np.zeros(0, np.int64)
    policy.end_step(train=train)
    builder.command(decisions.slot, choices)
    return choices


def seed_global_generators(seed: int) -> None:
    """A user's policy is likely to draw from these."""
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
