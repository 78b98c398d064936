"""One episode at a time behind PettingZoo's parallel interface."""

from typing import Any, ClassVar

import numpy as np

from reinforcement_learning.api.vector_env import VectorEnv
from reinforcement_learning.common.per_train import action_number
from reinforcement_learning.errors import KitError
from reinforcement_learning.railway.episode import DONE

try:
    from gymnasium import spaces
    from pettingzoo import ParallelEnv
except ImportError as error:
    raise KitError(
        "parallel_env needs PettingZoo. Install flatland-kit with its extra: [pettingzoo]."
    ) from error

STATE_FEATURES = (
    "exists", "on_map", "arrived", "deadlocked", "row", "column", "heading", "distance", "speed", "max_speed",
    "malfunction", "earliest_departure", "latest_arrival", "stops_left",
)  # fmt: skip


class FlatlandParallelEnv(ParallelEnv):
    """Every train acts at every step. One that is not asked has its action ignored.

    A train is terminated when it arrives, and truncated at the step limit.
    """

    metadata: ClassVar[dict[str, Any]] = {"name": "flatland_kit_v0", "render_modes": []}  # type: ignore[misc]
    render_mode = None

    def __init__(self, **arguments: Any) -> None:
        for name in ("episodes", "threads", "gamma", "note_size", "teacher"):
            if name in arguments:
                raise KitError(
                    f"parallel_env plays one episode step by step, so it takes no {name}. Use VectorEnv."
                )
        env = self._env = VectorEnv(episodes=1, **arguments)
        self.parts, self.possible_agents = env.parts, [f"train_{handle}" for handle in range(env.max_trains)]
        self._handles = {agent: handle for handle, agent in enumerate(self.possible_agents)}
        self.agents: list[str] = []
        self.observation_spaces = {
            agent: spaces.Dict(
                observation=env.builder.get_observation_space(),
                action_mask=spaces.MultiBinary(env.action_count),
            )
            for agent in self.possible_agents
        }
        self.action_spaces = {agent: spaces.Discrete(env.action_count) for agent in self.possible_agents}
        self.state_space = spaces.Box(
            -np.inf, np.inf, (2 + env.max_trains * len(STATE_FEATURES),), np.float32
        )

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        self._decisions = self._env.restart(seed)
        self._earned = self._rewards_so_far()
        self.agents = [self.possible_agents[handle] for handle in np.flatnonzero(self._is_under_way())]
        return self._observe()

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        if not self.agents:
            raise KitError("No episode is running. Call reset().")
        asked = [self.possible_agents[handle] for handle in self._decisions.handle.tolist()]
        if missing := [agent for agent in asked if agent not in actions]:
            raise KitError(f"{missing[0]} is asked, and has no action. Give one for every agent.")
        self._decisions, _, outcomes = self._env.step(
            [action_number(self, actions[agent]) for agent in asked]
        )
        observations, infos = self._observe()
        before, self._earned = self._earned, self._rewards_so_far()
        rewards, arrived = self._by_agent((self._earned - before).tolist()), (~self._is_under_way()).tolist()
        terminations = self._by_agent(arrived)
        truncations = {agent: bool(outcomes) and not done for agent, done in terminations.items()}
        for info in infos.values() if outcomes else ():
            info.update(score=outcomes[0].score, arrived=outcomes[0].arrived)
        self.agents = [agent for agent in self.agents if not (terminations[agent] or outcomes)]
        return observations, rewards, terminations, truncations, infos

    def state(self) -> np.ndarray:
        """The step and the step limit, and then STATE_FEATURES for each possible train."""
        if self._env.decisions is None:
            raise KitError("No episode has begun. Call reset().")
        trains, clock = self._env.trains[0], self._env.episode(0).clock[0]
        columns = np.column_stack([trains[name] for name in STATE_FEATURES])
        return np.concatenate([[clock.step, clock.step_limit], columns.ravel()]).astype(np.float32)

    def _observe(self) -> tuple[dict, dict]:
        builder, decisions, count = self._env.builder, self._decisions, len(self._earned)
        values, asked = builder.describe(np.arange(count)), np.zeros(count, bool)
        masks = np.tile(builder.control.unasked_mask, (count, 1)).astype(np.int8)
        masks[decisions.handle], asked[decisions.handle] = decisions.mask, True
        observations = [
            {"observation": own, "action_mask": mask} for own, mask in zip(values, masks, strict=True)
        ]
        return self._by_agent(observations), self._by_agent([{"asked": flag} for flag in asked.tolist()])

    def _by_agent(self, values: list) -> dict[str, Any]:
        return {agent: values[self._handles[agent]] for agent in self.agents}

    def _is_under_way(self) -> np.ndarray:
        return self._env.episode(0).trains["state"] != DONE

    def _rewards_so_far(self) -> np.ndarray:
        return self._env.assembler.episode_returns(0, len(self._env.episode(0).trains)).copy()


def parallel_env(**arguments: Any) -> FlatlandParallelEnv:
    """It takes the arguments of `VectorEnv` that choose episodes, the builder and the reward."""
    return FlatlandParallelEnv(**arguments)
