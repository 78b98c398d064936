"""The one vector environment. Training, validation, playing and the public `VectorEnv` all drive it."""

import copy
from typing import Any, NamedTuple

import numpy as np

from reinforcement_learning.batches import Decisions
from reinforcement_learning.envs.engines import Engine
from reinforcement_learning.envs.sampler import Draw, EpisodeSampler
from reinforcement_learning.envs.teacher import Teacher
from reinforcement_learning.envs.transitions import TransitionAssembler
from reinforcement_learning.kernels.threads import Threads
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.railway.episode import Episode
from reinforcement_learning.railway.outcome import Outcome, outcome_of
from reinforcement_learning.scenarios.sources import EpisodeKey, Source
from reinforcement_learning.stopwatch import Stopwatch


class StepResult(NamedTuple):
    decisions: Decisions
    transitions: Any  # `Transitions`, or None without an assembler.
    outcomes: list[Outcome]  # Of the episodes that have just ended.


class BaseVectorEnv:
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
        teacher: Teacher | None = None,
        threads: int = 1,
    ) -> None:
        """`stride` is the most trains that an episode has."""
        self.engine, self.builder, self.sampler, self.assembler = engine, builder, sampler, assembler
        self.lanes, self.stride, self.teacher = lanes, stride, teacher
        self.idle = list(range(lanes))  # Those without a running episode.
        self.decisions: Decisions | None = None
        self.train_steps = self._running_trains = 0
        self.stopwatch = Stopwatch()
        self.steps = np.zeros(lanes, np.int64)  # That each episode has taken.
        self._tests = [""] * lanes
        self._draws: dict[int, Draw] = {}
        self._threads = Threads(lanes, threads)
        builder.open(engine.episodes, self._threads.shares, stride)
        if assembler:
            assembler.allocate(lanes, stride, builder.size, builder.action_count, builder.control.gains)
        if teacher:
            teacher.open(builder.control)

    def episode(self, lane: int) -> Episode:
        return self.engine.episodes.items[lane]

    def slots_of(self, lane: int) -> slice:
        return slice(lane * self.stride, (lane + 1) * self.stride)

    def start(self, lane: int, source: Source, key: EpisodeKey) -> None:
        episode = self.engine.start(lane, source, key)
        self.builder.start(lane, key.draw, self.engine.env(lane))
        if self.assembler:
            self.assembler.start_episode(lane, len(episode.trains))
        if self.teacher:
            self.teacher.start(lane)
        self.idle.remove(lane)
        self._running_trains += len(episode.trains)
        self.steps[lane], self._tests[lane] = episode.clock["step"][0], source.name

    def start_idle(self) -> list[int]:
        """Draw an episode for every idle lane, and list those. Their trains are first asked a step later."""
        assert self.sampler
        draws = self.sampler.draw(self.idle, self.lanes) if self.idle else {}
        for lane, draw in draws.items():
            self._draws[lane] = draw
            self.start(lane, *self.sampler.case(draw))
        return list(draws)

    def stop(self, lane: int) -> None:
        if lane not in self.idle:
            self.idle.append(lane)
            self._running_trains -= len(self.episode(lane).trains)

    def observe(self) -> Decisions:
        self.steps[:] = [episode.clock["step"][0] for episode in self.engine.episodes.items]
        decisions = self._ask(self._threads.map(self.builder.observe))
        self.stopwatch.lap("preproc")
        return decisions

    def command(self, actions: np.ndarray) -> None:
        """The first half of `step`, for an environment that somebody else steps."""
        assert self.decisions is not None
        self.builder.choose(self.decisions.slot, actions)
        self._threads.map(self.builder.command)

    def step(self, actions: np.ndarray, notes: np.ndarray | None = None) -> StepResult:
        """`actions` answer the latest decisions. `notes` come back with their transitions."""
        assert self.decisions is not None
        self.builder.choose(self.decisions.slot, actions)
        if self.assembler:
            self.assembler.open(self.decisions, actions.astype(np.int64, copy=False), notes)
        ended, finished, asked = zip(*self._threads.map(self._advance), strict=True)
        self.train_steps += self._running_trains
        self.steps += 1
        decisions = self._ask(asked)
        transitions = self.assembler and self.assembler.close(decisions, list(finished))
        self.stopwatch.lap("preproc")
        outcomes = [self._finish(lane) for lanes in ended for lane in lanes]
        self.stopwatch.lap("reset")
        return StepResult(decisions, transitions, outcomes)

    def _advance(self, lanes: range) -> tuple[list[int], Any, Decisions]:
        """One thread's part of a step. The first thread's times stand for all."""
        lap = self.stopwatch.lap if lanes.start == 0 else lambda _: None
        self.builder.command(lanes)
        lap("inference")
        ended = self.engine.step(lanes)
        finished = self.assembler and self.assembler.add_rewards(self.engine.episodes.typed, lanes)
        lap("step")
        return ended, finished, self.builder.observe(lanes)

    def _ask(self, parts: Any) -> Decisions:
        decisions = self.set_decisions(parts)
        if self.teacher:
            self.stopwatch.lap("preproc")
            decisions.label = self.teacher.label(decisions)
            self.stopwatch.lap("teacher")
        return decisions

    def set_decisions(self, parts: Any) -> Decisions:
        """Each part has slots, observations and masks. Their trains have been asked already."""
        columns = (np.concatenate([part[item] for part in parts]) for item in range(3))
        decisions = self.decisions = Decisions(*(parts[0][:3] if len(parts) == 1 else columns))
        decisions.episode, decisions.handle = np.divmod(decisions.slot, self.stride)
        decisions.step = self.steps.take(decisions.episode)
        return decisions

    def _finish(self, lane: int) -> Outcome:
        self.stop(lane)
        return outcome_of(self.engine.episodes, lane, self.builder.control.explain(lane), self._tests[lane])

    # The rest is only for an environment that trains.

    def state(self, with_episodes: bool) -> dict[str, Any]:
        """What `restore` needs to go on exactly."""
        assert self.sampler and self.assembler
        state: dict[str, Any] = {"random": self.sampler.random.bit_generator.state}
        if self.decisions is None or not with_episodes:
            return state
        return state | {
            "lanes": [self._lane_state(lane) for lane in range(self.lanes)],
            "idle": self.idle,
            "decisions": self.decisions._asdict(),
            "labels": self.decisions.label,
            "assembler": self.assembler.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        assert self.sampler and self.assembler
        self.sampler.random.bit_generator.state = state["random"]
        if "lanes" not in state:
            return
        for lane, saved in enumerate(state["lanes"]):
            self._restore_lane(lane, saved)
        for lane in state["idle"]:
            self.stop(lane)
        self.set_decisions([Decisions(**state["decisions"])]).label = state.get("labels")
        self.assembler.restore(state["assembler"])

    def copy_lane(self, lane: int) -> dict[str, Any]:
        assert self.assembler and self.decisions is not None
        decisions, rows = self.decisions, self.decisions.episode == lane
        asked = [decisions.handle[rows], decisions.observation[rows], decisions.mask[rows]]
        labels = None if decisions.label is None else decisions.label[rows]
        own = {"assembler": self.assembler.state(self.slots_of(lane)), "asked": asked, "labels": labels}
        return copy.deepcopy(self._lane_state(lane) | own)

    def paste_lane(self, lane: int, saved: dict[str, Any]) -> Decisions:
        """Into any lane. Returns the decisions, with that lane's replaced."""
        assert self.assembler and self.decisions is not None
        self.stop(lane)
        self._restore_lane(lane, saved)
        if self.episode(lane).clock[0].over:
            self.stop(lane)
        self.assembler.restore(saved["assembler"], self.slots_of(lane))
        old, (handles, *values) = self.decisions, saved["asked"]
        before, after = old.episode < lane, old.episode > lane
        kept = [[column[rows] for column in old[:3]] for rows in (before, after)]
        new = self.set_decisions([kept[0], [handles + lane * self.stride, *values], kept[1]])
        if old.label is not None:
            new.label = np.concatenate([old.label[before], saved["labels"], old.label[after]])
        return new

    def _lane_state(self, lane: int) -> dict[str, Any]:
        return {
            "draw": tuple(self._draws[lane]),
            "engine": self.engine.lane_state(lane),
            "control": self.builder.control.lane_state(lane),
            "teacher": self.teacher.lane_state(lane) if self.teacher else {},
        }

    def _restore_lane(self, lane: int, saved: dict[str, Any]) -> None:
        assert self.sampler
        self._draws[lane] = Draw(*saved["draw"])
        self.start(lane, *self.sampler.case(self._draws[lane]))
        self.engine.restore_lane(lane, saved["engine"])
        self.builder.control.restore_lane(lane, saved["control"])
        if self.teacher:
            self.teacher.restore_lane(lane, saved["teacher"])
        self.steps[lane] = self.episode(lane).clock["step"][0]
