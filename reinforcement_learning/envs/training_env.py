"""The vector environment as a learner needs it: endless episodes, transitions, and a state to resume from."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from reinforcement_learning.common.batches import Decisions, Transitions
from reinforcement_learning.common.settings import Amount, Count, PositiveCount
from reinforcement_learning.common.user_code import listed_names
from reinforcement_learning.control.decision_points import DecisionPoints
from reinforcement_learning.control.dispatch.control import Dispatch
from reinforcement_learning.envs.shaping import RewardWeights
from reinforcement_learning.envs.teacher import Teacher
from reinforcement_learning.envs.transitions import TransitionAssembler
from reinforcement_learning.envs.vector import BaseVectorEnv
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.observations.registry import BuilderSettings
from reinforcement_learning.railway.outcome import Outcome
from reinforcement_learning.scenarios.selection import EpisodeSettings
from reinforcement_learning.scenarios.sources import Case, EpisodeKey, Purpose, Source


class EnvSettings(BuilderSettings, EpisodeSettings):
    """What `train` and `VectorEnv` both take."""

    seed: Count = 0
    """Seeds the episodes. In training, also the first weights and exploration."""
    maps: PositiveCount = Field(default=30, le=10_000)
    """Maps in each test's pool. Every episode draws a fresh timetable on one."""
    threads: PositiveCount | None = Field(default=None, le=512)
    """Threads for the simulator and the observation. By default as many as pay. Results stay the same."""
    penalty_weight: Amount = 1.0
    """Reward shaping: the weight of Flatland's own reward, divided by the step limit."""
    arrival_bonus: Amount = 1.5
    """Paid when a train arrives."""
    deadlock_penalty: Amount = 4.0
    """Charged when a train becomes deadlocked."""
    track_toll: Amount = 1.0
    """Charged for a whole step limit on a crowded map, and less for less time or fewer trains."""
    standing_cost: Amount = 4.0
    """Charged for standing on the map for a whole step limit."""
    blame: Amount = 1.5
    """Charged for heading a queue in which another train waits for a whole step limit."""
    home_cost: Amount = 0.0
    """Charged for waiting at home for a whole step limit while it could still arrive, and less in a crowd."""
    claim_weight: Amount = 0.03
    """Under dispatch: paid for each step of planned cost that a claim saves, less what the displaced lose."""
    reward_terms: str | None = None
    """Kernels of your own that add to a train's reward at every step, as module:function, with commas."""


def reward_defaults(control: str) -> dict[str, float]:
    if control == DecisionPoints.name:  # Or a poor observation makes waiting at home look best.
        return {"home_cost": 4.0, "arrival_bonus": 1.0}
    # Under dispatch, waits are planned.
    return {"standing_cost": 0.0, "blame": 0.0} if control == Dispatch.name else {}


class StepResult(NamedTuple):
    decisions: Decisions
    transitions: Transitions
    outcomes: list[Outcome]  # Of the episodes that have just ended.


class TrainingEnv(BaseVectorEnv):
    """`assemble_env` makes one. Call `start_idle` before each `step`."""

    def __init__(
        self,
        settings: EnvSettings,
        builder: Builder,
        sources: list[Source],
        num_envs: int,
        seed: Any,
        gamma: float,
        note_size: int = 0,
        teacher: Teacher | None = None,
        plays: int = 1,
    ) -> None:
        super().__init__(builder, sources, settings.reward_name, num_envs, threads=settings.threads)
        weights = RewardWeights(gamma, *(getattr(settings, name) for name in RewardWeights._fields[1:]))
        terms = listed_names(settings.reward_terms)
        self.assembler = TransitionAssembler(builder, num_envs, weights, terms, note_size)
        self.sampler = EpisodeSampler(sources, settings.maps, seed, plays)
        self.teacher, self.note_size = teacher, note_size
        if teacher:
            teacher.open(builder.control)
        self._draws: dict[int, Draw] = {}
        # By thread: the slots whose trajectory the latest step has ended.
        self._ended_slots = {share.start: np.zeros(0, np.int64) for share in self.threads.shares}

    def start_idle(self) -> list[int]:
        """Draw an episode for every idle env, and list those. Their trains are first asked a step later."""
        draws = self.sampler.draw(self.idle, self.num_envs) if self.idle else {}
        for env_index, draw in draws.items():
            self._start_drawn(env_index, draw)
        return list(draws)

    def _start_drawn(self, env_index: int, draw: "Draw") -> None:
        self._draws[env_index] = draw
        self.start(env_index, *self.sampler.case(draw))
        self.assembler.start_episode(env_index, len(self.episode(env_index).trains))
        if self.teacher:
            self.teacher.start(env_index)

    def step(self, actions: np.ndarray, notes: np.ndarray | None = None) -> StepResult:
        """`actions` answer the latest decisions. `notes` come back with their transitions."""
        assert self.decisions is not None
        self.builder.choose(self.decisions.slot, actions, self.decisions.mask)
        self.assembler.open(self.decisions, actions.astype(np.int64, copy=False), notes)
        decisions, outcomes = self._advance()
        transitions = self.assembler.close(decisions, list(self._ended_slots.values()))
        self.stopwatch.lap("preproc")
        return StepResult(decisions, transitions, outcomes)

    def _step_engine(self, env_indices: range) -> list[int]:
        ended = super()._step_engine(env_indices)
        self._ended_slots[env_indices.start] = self.assembler.add_rewards(
            self.engine.episodes.typed, env_indices
        )
        return ended

    def _follow_stock_env(self, env_index: int, has_changed: bool) -> None:
        super()._follow_stock_env(env_index, has_changed)
        if has_changed and self.teacher:
            self.teacher.start(env_index)

    def _ask(self, parts: Any) -> Decisions:
        decisions = super()._ask(parts)
        if self.teacher:
            decisions.label = self.teacher.label(decisions)
            self.stopwatch.lap("teacher")
        return decisions

    def state(self, with_episodes: bool) -> dict[str, Any]:
        """What `restore` needs to go on exactly."""
        state: dict[str, Any] = {"random": self.sampler.random.bit_generator.state}
        if self.decisions is None or not with_episodes:
            return state
        return state | {
            "envs": [self.env_state(env_index) for env_index in range(self.num_envs)],
            "idle": self.idle,
            "decisions": self.decisions._asdict(),
            "labels": self.decisions.label,
            "assembler": self.assembler.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.sampler.random.bit_generator.state = state["random"]
        if "envs" not in state:
            return
        for env_index, saved in enumerate(state["envs"]):
            self.restore_env(env_index, saved)
        for env_index in state["idle"]:
            self.stop(env_index)
        self.set_decisions([Decisions(**state["decisions"])]).label = state["labels"]
        self.assembler.restore(state["assembler"])

    def env_state(self, env_index: int) -> dict[str, Any]:
        return {
            "draw": tuple(self._draws[env_index]),
            "engine": self.engine.env_state(env_index),
            "control": self.builder.control.env_state(env_index),
            "teacher": self.teacher.env_state(env_index) if self.teacher else {},
        }

    def restore_env(self, env_index: int, saved: dict[str, Any]) -> None:
        self._start_drawn(env_index, Draw(*saved["draw"]))
        self.engine.restore_env(env_index, saved["engine"])
        self.builder.control.restore_env(env_index, saved["control"])
        if self.teacher:
            self.teacher.restore_env(env_index, saved["teacher"])
        self.steps[env_index] = self.episode(env_index).clock["step"][0]


class Draw(NamedTuple):
    source: int
    map: int
    seed: int


class EpisodeSampler:
    def __init__(self, sources: list[Source], maps: int, seed: Any, plays: int = 1) -> None:
        """Each *group* of `plays` neighbouring envs gets the same episode."""
        self.sources, self._maps, self.plays = sources, maps, plays
        self.sources_in_play = len(sources)  # A curriculum draws from only this many of the first.
        self.random = np.random.default_rng(seed)

    def draw(self, idle: list[int], num_envs: int) -> dict[int, Draw]:
        """By env. A group waits until all of its envs are idle."""
        plays, limits = self.plays, (self.sources_in_play, self._maps, 2**32)
        groups = [
            group
            for group, count in Counter(env_index // plays for env_index in idle).items()
            if count == plays
        ]
        numbers = self.random.integers(limits, size=(len(groups), 3)).tolist() if groups else []
        return {
            env_index: Draw(source, map_for_env(group, num_envs // plays, offset, self._maps), seed)
            for group, (source, offset, seed) in zip(groups, numbers, strict=True)
            for env_index in range(group * plays, (group + 1) * plays)
        }

    def case(self, draw: Draw) -> Case:
        return self.sources[draw.source], EpisodeKey(Purpose.TRAINING, draw.map, draw.seed)


def map_for_env(env_index: int, num_envs: int, offset: int, maps: int) -> int:
    """Each env has its part of the pool. Neighbours then share a map, and with it the processor's cache."""
    return (env_index * maps + offset) // num_envs
