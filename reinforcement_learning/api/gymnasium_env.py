"""The trains' decisions one after the other, behind Gymnasium's interface."""

from typing import Any, Literal

import numpy as np

from reinforcement_learning.api.signatures import takes
from reinforcement_learning.api.single_episode import METADATA, NOT_TAKEN, SingleEpisode
from reinforcement_learning.common.per_train import action_number
from reinforcement_learning.envs.training_env import EnvSettings
from reinforcement_learning.errors import KitError

try:
    import gymnasium
except ImportError as error:
    raise KitError("gym_env needs Gymnasium. Install flatland-kit with its extra: [pettingzoo].") from error

MOST_IDLE_EPISODES = 100


class FlatlandGymEnv(gymnasium.Env, gymnasium.utils.EzPickle):
    """One step is one asked train's decision, and its reward is the team's: the mean over all trains.

    The step limit terminates an episode. It is part of the task, so nothing lies beyond it to bootstrap from.
    """

    metadata = METADATA

    def __init__(self, render_mode: str | None = None, **arguments: Any) -> None:
        gymnasium.utils.EzPickle.__init__(self, render_mode, **arguments)
        self._play, self.render_mode = SingleEpisode(render_mode, arguments), render_mode
        builder = self._play.env.builder
        self.parts, self.observation_space = builder.parts, builder.get_observation_space()
        self.action_space = gymnasium.spaces.Discrete(builder.action_count)
        self._answers: list[int] = []  # Of the trains that are asked in this step of Flatland.
        self._mask = np.ones(builder.action_count, bool)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        for attempt in range(MOST_IDLE_EPISODES):
            self._play.begin(None if attempt else seed)
            self._answers = []
            self._run_to_decision()
            if self._play.is_running:
                return self._observation.copy(), self._info()
        raise KitError("No train is ever asked. See with flatland-kit inspect whether any can depart.")

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        if not self._play.is_running:
            raise KitError("No episode is running. Call reset().")
        if not 0 <= (answer := action_number(self, action)) < len(self._mask):
            raise KitError(f"There is no action {answer}. Give 0 to {len(self._mask) - 1}.")
        self._answers.append(answer)
        has_stepped = self._run_to_decision()
        reward = float(self._play.take_rewards().mean()) if has_stepped else 0.0
        return self._observation.copy(), reward, not self._play.is_running, False, self._info()

    def action_masks(self) -> np.ndarray:
        """Which actions are legal for the train that is asked."""
        return self._mask.copy()

    def render(self) -> Any:
        return self._play.render()

    def _run_to_decision(self) -> bool:
        """Says whether Flatland has taken a step for it."""
        play, has_stepped = self._play, False
        while play.is_running and len(self._answers) == len(play.decisions.slot):
            play.advance(self._answers)
            self._answers, has_stepped = [], True
        if play.is_running:
            row = len(self._answers)
            self._observation, self._mask = play.decisions.observation[row], play.decisions.mask[row]
            self._asked = {"handle": int(play.decisions.handle[row]), "step": int(play.decisions.step[row])}
        return has_stepped

    def _info(self) -> dict[str, Any]:
        return self._asked | self._play.results()


@takes(EnvSettings, without=NOT_TAKEN)
def gym_env(*, render_mode: Literal["rgb_array"] | None = None, **arguments: Any) -> FlatlandGymEnv:
    """A Gymnasium environment in which every step is one asked train's decision."""
    return FlatlandGymEnv(render_mode, **arguments)
