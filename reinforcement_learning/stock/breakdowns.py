"""Breakdowns that the user sets, in place of an episode's own or on top of them."""

from typing import NamedTuple

from flatland.core.effects_generator import MultiEffectsGeneratorWrapped
from flatland.envs.malfunction_effects_generators import (
    IntermediateStopMalfunctionEffectsGenerator,
    MalfunctionEffectsGenerator,
)
from flatland.envs.malfunction_generators import MalfunctionParameters, ParamMalfunctionGen
from flatland.envs.rail_env import RailEnv

from reinforcement_learning.railway.malfunction_draws import Script
from reinforcement_learning.stock.reader import effects_of
from reinforcement_learning.stock.scripted import ScriptedBreakdowns

USUAL_STEPS = (20, 50)  # Flatland 3's, for episodes that have no durations of their own.


class Breakdowns(NamedTuple):
    interval: int | None = None  # None leaves the random ones as they are.
    script: Script = ()

    def process(self, rate: float = 0.0, shortest: int = 0, longest: int = 0) -> tuple[float, int, int]:
        """That of the random breakdowns, given the episode's own."""
        if self.interval is None:
            return rate, shortest, longest
        return (
            1 / self.interval if self.interval else 0.0,
            *((shortest, longest) if longest else USUAL_STEPS),
        )

    def identity(self) -> tuple:
        """Empty if nothing is set, as stored runs compare their episodes' identities."""
        return () if self == Breakdowns() else tuple(self)

    def set_in(self, env: RailEnv) -> RailEnv:
        if not self.identity():
            return env
        effects = list(effects_of(env.effects_generator))
        if self.interval is not None:
            own = [effect for effect in effects if isinstance(effect, MalfunctionEffectsGenerator)]
            process = self.process(*(own[0].malfunction_generator.get_process_data() if own else ()))
            env.malfunction_generator = ParamMalfunctionGen(MalfunctionParameters(*process))
            env.malfunction_process_data = env.malfunction_generator.get_process_data()
            gone = (
                MalfunctionEffectsGenerator,
                *[IntermediateStopMalfunctionEffectsGenerator] * (not self.interval),
            )
            effects = [effect for effect in effects if not isinstance(effect, gone)]
            effects.append(MalfunctionEffectsGenerator(env.malfunction_generator))
        scripted = [ScriptedBreakdowns(self.script)] if self.script else []
        env.effects_generator = MultiEffectsGeneratorWrapped(*scripted, *effects)
        return env
