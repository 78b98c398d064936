"""The vector environment, as users make it."""

from dataclasses import dataclass
from typing import Any
from uuid import UUID, uuid4

import numpy as np

from reinforcement_learning.api.arguments import as_flags, read_arguments
from reinforcement_learning.batches import Decisions
from reinforcement_learning.envs.engines import CompiledEngine, fastest_engine, stock_only_features
from reinforcement_learning.envs.sampler import EpisodeSampler
from reinforcement_learning.envs.shaping import ShapingFlags
from reinforcement_learning.envs.transitions import TransitionAssembler
from reinforcement_learning.envs.vector import BaseVectorEnv, StepResult
from reinforcement_learning.errors import KitError, notify
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.observations.flags import BuilderFlags
from reinforcement_learning.observations.registry import builder_for
from reinforcement_learning.policies.resolve import default_builder
from reinforcement_learning.policies.teachers import new_teacher
from reinforcement_learning.policy import Policy
from reinforcement_learning.railway.view import TRAIN_VIEW, copy_all_trains
from reinforcement_learning.scenarios.map_pool import fill_cache
from reinforcement_learning.scenarios.selection import EpisodeChoice
from reinforcement_learning.settings import Count, PositiveCount, Share

MOST_SLOTS = 10**6


@dataclass(kw_only=True)
class VectorEnvFlags(ShapingFlags, BuilderFlags, EpisodeChoice):
    episodes: PositiveCount = 64
    seed: Count = 0
    threads: PositiveCount = 1
    maps: PositiveCount = 30
    gamma: Share = 1.0
    note_size: Count = 0
    teacher: str | None = None


@dataclass(frozen=True)
class EpisodeCopy:
    """One episode at one step. It fits any place of the environment that it was taken from."""

    owner: UUID
    state: dict[str, Any]


class VectorEnv(BaseVectorEnv):
    """Many episodes side by side, with arrays in and out. docs/research.md describes it."""

    def __init__(self, **arguments: Any) -> None:
        given = arguments.pop("observation") if isinstance(arguments.get("observation"), Builder) else None
        flags = read_arguments(VectorEnvFlags, arguments)
        if given and given.observation.dtype is object:
            raise KitError("The planner has no observation to learn from. Use teacher='planner'.")
        builder = (
            builder_for(given.layout(), "This policy", flags) if given else default_builder("", Policy, flags)
        )
        sources = flags.sources()
        stride = max(source.train_count for source in sources)
        if flags.episodes * stride > MOST_SLOTS:
            raise KitError(f"At most {MOST_SLOTS:,} trains run side by side. Ask for fewer episodes.")
        sampler, threads = EpisodeSampler(sources, flags.maps, flags.seed), flags.threads
        teacher = new_teacher(flags.teacher, builder) if flags.teacher else None
        assembler = TransitionAssembler(flags, flags.gamma, flags.note_size)
        if features := stock_only_features(sources, builder, flags.reward_name):
            notify(f"Using the much slower stock environment, on one thread, for {', '.join(features)}.")
            threads = 1
        else:
            fill_cache(sampler.maps_needed(), lambda: None)
        engine = fastest_engine(sources, builder, flags.reward_name)
        super().__init__(engine, builder, flags.episodes, stride, sampler, assembler, teacher, threads)
        self.episodes, self.most_trains, self._note_size = flags.episodes, stride, flags.note_size
        self.size, self.action_count, self.parts = builder.size, builder.action_count, builder.parts
        self.action_names, self._id = builder.control.action_names, uuid4()

    def reset(self, seed: int | None = None) -> Decisions:
        """Start every episode anew, and run them until the first train is asked."""
        decisions = self.restart(seed)
        while not len(decisions.slot) and not self.idle:
            decisions = self.step(decisions.slot).decisions
        return decisions

    def restart(self, seed: int | None) -> Decisions:
        assert self.sampler
        if seed is not None:
            self.sampler.random = _generator(seed)
        for lane in range(self.lanes):
            self.stop(lane)
        self.idle.sort()
        self.start_idle()
        return self._handed_out(self.observe())

    def step(self, actions: Any, notes: np.ndarray | None = None) -> StepResult:
        """One step of every episode. `actions` has one for each row of the latest decisions.

        Episodes that ended in the step before start anew first.
        """
        if self.decisions is None:
            raise KitError("There are no decisions to answer yet. Call reset() first.")
        actions = np.asarray(actions.cpu() if hasattr(actions, "cpu") else actions)
        if notes is not None and np.shape(notes) != (len(self.decisions.slot), self._note_size):
            raise KitError(
                f"notes must have a row for each decision, and note_size={self._note_size} columns."
            )
        self.start_idle()
        result = super().step(
            actions if actions.size else actions.astype(np.int64), self._notes if notes is None else notes
        )
        return result._replace(decisions=self._handed_out(result.decisions))

    def _handed_out(self, decisions: Decisions) -> Decisions:
        """With room for notes, and as copies, so that changing them in place spoils no transition."""
        self._notes = (
            np.zeros((len(decisions.slot), self._note_size), np.float32) if self._note_size else None
        )
        return decisions._replace(
            observation=decisions.observation.copy(), mask=decisions.mask.copy(), note=self._notes
        )

    @property
    def trains(self) -> np.ndarray:
        """[episode, handle]: a record for every train, as it is now."""
        rows = np.zeros((self.lanes, self.stride), TRAIN_VIEW)
        if self.decisions is not None:
            copy_all_trains(self.engine.episodes.typed, rows)
        rows.flags.writeable = False
        return rows.view(np.recarray)

    @property
    def label_counts(self) -> dict[str, int]:
        return dict(self.teacher.counts) if self.teacher else {}

    def copy_episode(self, episode: int) -> EpisodeCopy:
        return EpisodeCopy(self._id, self.copy_lane(self._checked(episode)))

    def restore_episode(self, episode: int, copy: EpisodeCopy, seed: int | None = None) -> Decisions:
        """Returns the decisions to answer now. With a `seed`, later breakdowns differ from the original's."""
        if getattr(copy, "owner", None) != self._id:
            raise KitError("That is no copy from this environment. Take one with copy_episode().")
        if seed is not None and not isinstance(self.engine, CompiledEngine):
            raise KitError("A stock environment cannot be given other breakdowns. Leave out the seed.")
        lane, random = self._checked(episode), None if seed is None else _generator(seed)
        assert self.decisions is not None
        notes, others = self._notes, self.decisions.episode != lane
        decisions = self._handed_out(self.paste_lane(lane, copy.state))
        if notes is not None and decisions.note is not None:
            decisions.note[decisions.episode != lane] = notes[others]
        if random:
            self.episode(lane).clock["random"] = random.integers(2**32)
        return decisions

    def _checked(self, episode: int) -> int:
        if self.decisions is None or episode not in range(self.lanes):
            raise KitError(f"There is no episode {episode}. After reset(), there are 0 to {self.lanes - 1}.")
        return int(episode)


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(VectorEnvFlags.checked(as_flags({"seed": seed}))["seed"])
