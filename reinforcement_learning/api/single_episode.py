"""One episode at a time, as `gym_env` and `parallel_env` play it."""

import secrets
from typing import Any

import numpy as np

from reinforcement_learning.api.vector_env import make_env, restart
from reinforcement_learning.errors import KitError
from reinforcement_learning.evaluation.recording import looks_of
from reinforcement_learning.evaluation.replay_clip import Painter
from reinforcement_learning.railway.episode import Episode
from reinforcement_learning.railway.outcome import Outcome

NOT_TAKEN = ("episodes", "threads", "gamma", "note_size", "teacher")
METADATA = {"name": "flatland_kit_v0", "render_modes": ["rgb_array"], "render_fps": 15}
_CANVAS = 592, 720, 3  # Room for any picture. A video needs frames of one size, whatever the map.


class SingleEpisode:
    def __init__(self, render_mode: str | None, arguments: dict[str, Any]) -> None:
        for name in (name for name in NOT_TAKEN if arguments.get(name) is not None):
            raise KitError(f"This plays one episode step by step, so it takes no {name}. Use VectorEnv.")
        if render_mode not in (None, "rgb_array"):
            raise KitError(f"render_mode cannot be {render_mode!r}. Give 'rgb_array', or watch a replay.")
        # Unseeded, as other libraries expect: their copies of an environment must not play the same episodes.
        seed = secrets.randbits(32) if arguments.get("seed") is None else arguments["seed"]
        self.env, self._render_mode = make_env(arguments | {"episodes": 1, "seed": seed}), render_mode
        self.outcome: Outcome | None = None
        self._painter: Painter | None = None

    @property
    def is_running(self) -> bool:
        return not self.env.idle

    @property
    def episode(self) -> Episode:
        return self.env.episode(0)

    def begin(self, seed: int | None) -> None:
        self.decisions, self.outcome, self._painter = restart(self.env, seed), None, None
        self._earned = np.zeros(len(self.episode.trains))

    def advance(self, answers: list[int]) -> None:
        self.decisions, _, outcomes = self.env.step(np.array(answers, np.int64))
        self.outcome = outcomes[0] if outcomes else None
        if outcomes and self.env.builder.mask:
            self.env.builder.mask.report_once(self.env.builder.control)

    def take_rewards(self) -> np.ndarray:
        """By train, since the last call."""
        before, self._earned = self._earned, self.env.assembler.episode_returns(0, len(self._earned)).copy()
        return self._earned - before

    def results(self) -> dict[str, Any]:
        return {"score": self.outcome.score, "arrived": self.outcome.arrived} if self.outcome else {}

    def check_begun(self) -> None:
        if self.env.decisions is None:
            raise KitError("No episode has begun. Call reset().")

    def render(self) -> np.ndarray | None:
        if self._render_mode is None:
            return None
        self.check_begun()
        self._painter = self._painter or Painter(self.episode)
        trains = self.episode.trains
        picture = self._painter.picture(int(self.episode.clock[0].step), trains["node"], looks_of(trains))
        canvas = np.full(_CANVAS, 255, np.uint8)
        canvas[: picture.height, : picture.width] = picture
        return canvas
