"""Scripted breakdowns in a stock environment. Environment files name this class, so it must stay here."""

from collections.abc import Iterable
from typing import Any

from flatland.core.effects_generator import EffectsGenerator
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.stock.internals import elapsed_steps


class ScriptedBreakdowns(EffectsGenerator):
    """It draws no random number, so the other breakdowns stay as they would be."""

    def __init__(self, script: Iterable[Iterable[int]] = ()) -> None:
        super().__init__()
        self.script = tuple((int(handle), int(step), int(steps)) for handle, step, steps in script)

    def on_episode_step_start(self, env: RailEnv, *_: Any, **__: Any) -> RailEnv:
        for handle, step, steps in self.script:
            if step == elapsed_steps(env) - 1:  # The environment has counted this step already.
                handler = env.agents[handle].malfunction_handler
                left, count = max(handler.malfunction_down_counter, steps), handler.num_malfunctions + 1
                handler.from_dict({"malfunction_down_counter": left, "num_malfunctions": count})
        return env

    def __getstate__(self) -> dict[str, Any]:
        return {"cls": self.fullname, "specs": {"args": [list(map(list, self.script))]}}
