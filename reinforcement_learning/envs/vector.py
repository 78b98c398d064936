"""The one vector environment. Training, validation and playing all drive it."""

from typing import Any, NamedTuple

import numpy as np

from reinforcement_learning.batches import Decisions, Transitions
from reinforcement_learning.envs.engines import Engine
from reinforcement_learning.envs.sampler import Draw, EpisodeSampler
from reinforcement_learning.envs.transitions import TransitionAssembler
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.railway.episode import Episode
from reinforcement_learning.railway.outcome import Outcome, outcome_of
from reinforcement_learning.scenarios.sources import EpisodeKey, Source
from reinforcement_learning.stopwatch import Stopwatch


class StepResult(NamedTuple):
    decisions: Decisions
    transitions: Transitions | None  # None without an assembler.
    outcomes: dict[int, Outcome]  # Of the episodes that have just ended, by lane.


class VectorEnv:
    """Episodes in numbered lanes, stepped together.

    To play given episodes, `start` each, `observe` once, and `step` until all have ended. To train, give
    it a sampler and an assembler, and call `start_idle` before each `step`.
    """

    def __init__(
        self,
        engine: Engine,
        builder: Builder,
        lanes: int,
        stride: int,
        sampler: EpisodeSampler | None = None,
        assembler: TransitionAssembler | None = None,
    ) -> None:
        """`stride` is the most trains that an episode has."""
        self.engine, self.builder, self.sampler, self.assembler = engine, builder, sampler, assembler
        self.lanes, self.stride = lanes, stride
        self.idle = list(range(lanes))  # Those without a running episode.
        self.decisions: Decisions | None = None
        self.train_steps = self._running_trains = 0
        self.stopwatch = Stopwatch()
        self._draws: dict[int, Draw] = {}
        builder.open(engine.episodes, lanes, stride)
        if assembler:
            assembler.allocate(lanes, stride, builder.size, builder.action_count)

    def episode(self, lane: int) -> Episode:
        return self.engine.episodes.items[lane]

    def slots_of(self, lane: int) -> slice:
        return slice(lane * self.stride, (lane + 1) * self.stride)

    def start(self, lane: int, source: Source, key: EpisodeKey) -> None:
        episode = self.engine.start(lane, source, key)
        self.builder.start(lane, key.draw, self.engine.env(lane))
        if self.assembler:
            self.assembler.start_episode(lane)
        self.idle.remove(lane)
        self._running_trains += len(episode.trains)

    def start_idle(self) -> list[int]:
        """Draw an episode for every idle lane, and list those. Their trains are first asked a step later."""
        assert self.sampler
        lanes = list(self.idle)
        for lane, draw in zip(lanes, self.sampler.draw(lanes, self.lanes), strict=True) if lanes else ():
            self._draws[lane] = draw
            self.start(lane, *self.sampler.case(draw))
        return lanes

    def observe(self) -> Decisions:
        self.decisions = self.builder.observe()
        self.stopwatch.lap("preproc")
        return self.decisions

    def command(self, actions: np.ndarray) -> None:
        """The first half of `step`, for an environment that somebody else steps."""
        assert self.decisions is not None
        self.builder.command(self.decisions.slot, actions)
        self.stopwatch.lap("inference")

    def step(self, actions: np.ndarray, notes: np.ndarray | None = None) -> StepResult:
        """`actions` answer the latest decisions. `notes` come back with their transitions."""
        assert self.decisions is not None
        self.command(actions)
        if self.assembler:
            self.assembler.open(self.decisions, actions.astype(np.int64, copy=False), notes)
        ended = self.engine.step()
        if self.assembler:
            self.assembler.add_rewards(self.engine.episodes.typed)
        self.train_steps += self._running_trains
        self.stopwatch.lap("step")

        decisions = self.builder.observe()
        self.decisions, transitions = decisions, self.assembler.close(decisions) if self.assembler else None
        self.stopwatch.lap("preproc")

        outcomes = {
            lane: outcome_of(self.engine.episodes, lane, self.builder.control.explain(lane)) for lane in ended
        }
        self.idle += ended
        self._running_trains -= sum(outcome.trains for outcome in outcomes.values())
        self.stopwatch.lap("reset")
        return StepResult(decisions, transitions, outcomes)

    def state(self, with_episodes: bool) -> dict[str, Any]:
        """What `restore` needs to go on exactly. Only for an environment that trains."""
        assert self.sampler and self.assembler
        state: dict[str, Any] = {"random": self.sampler.random.bit_generator.state}
        if self.decisions is None or not with_episodes:
            return state
        control = self.builder.control
        state["lanes"] = [
            {"draw": tuple(draw), "engine": self.engine.lane_state(lane), "control": control.lane_state(lane)}
            for lane, draw in self._draws.items()
        ]
        return state | {
            "idle": self.idle,
            "decisions": self.decisions._asdict(),
            "assembler": self.assembler.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        assert self.sampler and self.assembler
        self.sampler.random.bit_generator.state = state["random"]
        if "lanes" not in state:
            return
        for lane, saved in enumerate(state["lanes"]):
            self._draws[lane] = Draw(*saved["draw"])
            self.start(lane, *self.sampler.case(self._draws[lane]))
            self.engine.restore_lane(lane, saved["engine"])
            self.builder.control.restore_lane(lane, saved["control"])
        self.idle, self.decisions = state["idle"], Decisions(**state["decisions"])
        self._running_trains -= sum(len(self.episode(lane).trains) for lane in self.idle)
        self.assembler.restore(state["assembler"])
