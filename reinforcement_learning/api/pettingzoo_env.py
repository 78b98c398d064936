"""One episode at a time behind PettingZoo's parallel interface."""

from typing import Any, Literal

import numpy as np

from reinforcement_learning.api.signatures import takes
from reinforcement_learning.api.single_episode import METADATA, NOT_TAKEN, SingleEpisode
from reinforcement_learning.api.vector_env import train_records
from reinforcement_learning.common.per_train import action_number
from reinforcement_learning.envs.training_env import EnvSettings
from reinforcement_learning.errors import KitError
from reinforcement_learning.railway.episode import DONE

try:
    from gymnasium import spaces
    from gymnasium.utils import EzPickle
    from pettingzoo import ParallelEnv
except ImportError as error:
    raise KitError(
        "parallel_env needs PettingZoo. Install flatland-kit with its extra: [pettingzoo]."
    ) from error

STATE_FEATURES = (
    "exists", "on_map", "arrived", "deadlocked", "row", "column", "heading", "distance", "speed", "max_speed",
    "malfunction", "earliest_departure", "latest_arrival", "stops_left",
)  # fmt: skip


class FlatlandParallelEnv(ParallelEnv, EzPickle):
    """Every train acts at every step. One that is not asked has its action ignored.

    A train terminates when it arrives, or at the step limit, where the final penalties are paid. Every
    episode begins with all possible agents, as most trainers need. Spare ones terminate in its first step.
    """

    metadata = METADATA

    def __init__(self, render_mode: str | None = None, mask_in_info: bool = False, **arguments: Any) -> None:
        EzPickle.__init__(self, render_mode, mask_in_info, **arguments)
        self._play, self.render_mode = SingleEpisode(render_mode, arguments), render_mode
        env, self._mask_in_info = self._play.env, mask_in_info
        self.parts, self.possible_agents = env.builder.parts, [f"train_{n}" for n in range(env.max_trains)]
        self._handles = {agent: handle for handle, agent in enumerate(self.possible_agents)}
        self.agents: list[str] = []
        self.observation_spaces = {agent: self._new_observation_space() for agent in self.possible_agents}
        self.action_spaces: dict[str, Any] = {
            agent: spaces.Discrete(env.builder.action_count) for agent in self.possible_agents
        }
        state_size = 2 + env.max_trains * len(STATE_FEATURES)
        self.state_space = spaces.Box(-np.inf, np.inf, (state_size,), np.float32)

    def _new_observation_space(self) -> Any:
        builder = self._play.env.builder
        values, mask = builder.get_observation_space(), spaces.MultiBinary(builder.action_count)
        return values if self._mask_in_info else spaces.Dict(observation=values, action_mask=mask)

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict | None = None) -> tuple[dict, dict]:
        # TorchRL takes all keys from these infos. SuperSuit lays them over the last of the episode before.
        results = (seed is None and self._play.results()) or {"score": 0.0, "arrived": 0.0}
        self._play.begin(seed)
        self.agents = self.possible_agents.copy()
        return self._observe(results)

    def step(self, actions: dict[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        play = self._play
        if not self.agents:
            if actions or play.outcome is None:
                raise KitError("No episode is running. Call reset().")
            return {}, {}, {}, {}, {}  # SuperSuit's black death sees the end only by this step.
        asked = [self.possible_agents[handle] for handle in play.decisions.handle.tolist()]
        if missing := [agent for agent in asked if agent not in actions]:
            raise KitError(f"{missing[0]} is asked, and has no action. Give one for every agent.")
        play.advance([action_number(self, actions[agent]) for agent in asked])
        observations, infos = self._observe(play.results())
        rewards = self._by_agent(play.take_rewards().tolist(), 0.0)
        is_over = (play.episode.trains["state"] == DONE) | (not play.is_running)
        terminations, truncations = self._by_agent(is_over.tolist(), True), dict.fromkeys(self.agents, False)
        self.agents = [agent for agent in self.agents if not terminations[agent]]
        return observations, rewards, terminations, truncations, infos

    def state(self) -> np.ndarray:
        """The step and the step limit, and then STATE_FEATURES for each possible train."""
        self._play.check_begun()
        trains, clock = train_records(self._play.env)[0], self._play.episode.clock[0]
        columns = np.column_stack([trains[name] for name in STATE_FEATURES])
        return np.concatenate([[clock.step, clock.step_limit], columns.ravel()]).astype(np.float32)

    def render(self) -> np.ndarray | None:
        return self._play.render()

    def _observe(self, results: dict[str, Any]) -> tuple[dict, dict]:
        builder, decisions, count = self._play.env.builder, self._play.decisions, len(self.possible_agents)
        values, trains = np.zeros((count, builder.size), np.float32), len(self._play.episode.trains)
        values[:trains] = builder.describe(np.arange(trains, dtype=np.int64))
        masks = np.tile(builder.control.unasked_mask, (count, 1)).astype(np.int8)
        asked = np.zeros(count, bool)
        masks[decisions.handle], asked[decisions.handle] = decisions.mask, True
        arrived = self._by_agent((self._play.episode.trains["state"] == DONE).tolist(), False)
        # Trainers make tensors of the infos.
        results = {name: np.nan if value is None else value for name, value in results.items()}
        observations, infos = {}, {}
        for agent in self.agents:
            handle = self._handles[agent]
            infos[agent] = {"asked": bool(asked[handle]), "has_arrived": arrived[agent], **results}
            if self._mask_in_info:
                observations[agent], infos[agent]["action_mask"] = values[handle], masks[handle]
            else:
                observations[agent] = {"observation": values[handle], "action_mask": masks[handle]}
        return observations, infos

    def _by_agent(self, by_train: list, without_train: Any) -> dict[str, Any]:
        values = by_train + [without_train] * (len(self.possible_agents) - len(by_train))
        return {agent: values[self._handles[agent]] for agent in self.agents}


@takes(EnvSettings, without=NOT_TAKEN)
def parallel_env(
    *, render_mode: Literal["rgb_array"] | None = None, mask_in_info: bool = False, **arguments: Any
) -> FlatlandParallelEnv:
    """A PettingZoo environment with an agent for each train.

    With `mask_in_info`, an observation is one vector, as SuperSuit needs it, and the infos have the masks.
    """
    return FlatlandParallelEnv(render_mode, mask_in_info, **arguments)
