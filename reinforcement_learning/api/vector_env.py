"""The vector environment, as users make it."""

import copy
from dataclasses import dataclass
from typing import Any
from uuid import UUID, uuid4

import numpy as np

from reinforcement_learning.api.signatures import takes
from reinforcement_learning.common.batches import Decisions
from reinforcement_learning.common.settings import Count, PositiveCount, Share
from reinforcement_learning.envs.engines import CompiledEngine
from reinforcement_learning.envs.training_env import EnvSettings, StepResult, TrainingEnv, reward_defaults
from reinforcement_learning.errors import KitError
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.policies.builders import builder_for
from reinforcement_learning.policy import Policy
from reinforcement_learning.railway.view import TRAIN_VIEW, View, copy_trains
from reinforcement_learning.training.assembly import assemble_env, first_case, prepare_episodes

MOST_SLOTS = 10**6


class VectorEnvSettings(EnvSettings):
    episodes: PositiveCount = 64
    """How many run side by side."""
    gamma: Share = 1.0
    """Discount for each environment step."""
    note_size: Count = 0
    """Numbers in each decision's note, which come back with its transition. A learner has its own size."""
    teacher: str | None = None
    """A POLICY that labels the decisions."""


@dataclass(frozen=True)
class EpisodeCopy:
    """One episode at one step. It fits any place of the environment that it was taken from."""

    owner: UUID
    state: dict[str, Any]
    assembler: dict[str, Any]
    asked: tuple[np.ndarray, np.ndarray, np.ndarray]  # The handles, observations and masks of its decisions.
    labels: np.ndarray | None


class VectorEnv:
    """Many episodes side by side, with arrays in and out. It needs no torch.

    A suite gives training episodes, never those of `evaluate`. A file keeps its map and timetable, and gets
    new breakdowns. `observation=policy.builder` takes the observation and control of a loaded policy.

    Attributes:
        size: Values in an observation.
        action_count: Actions that a train has.
        action_names: Their names.
        episodes: How many run side by side.
        most_trains: In any one episode.
        parts: The observation's named parts.
        builder: The control with the observation.
    """

    @takes(VectorEnvSettings)
    def __init__(self, **arguments: Any) -> None:
        """Call `reset` next."""
        env = self._env = make_env(arguments)
        self.episodes, self.most_trains, self.builder = env.num_envs, env.max_trains, env.builder
        self.size, self.action_count, self.parts = (
            env.builder.size,
            env.builder.action_count,
            env.builder.parts,
        )
        self.action_names = env.builder.control.action_names
        self._id = uuid4()

    def reset(self, seed: int | None = None) -> Decisions:
        """Start every episode anew, and run them until the first train is asked."""
        decisions = self._handed_out(restart(self._env, seed))
        while not len(decisions.slot) and not self._env.idle:
            decisions = self.step(decisions.slot).decisions
        return decisions

    def step(self, actions: Any, notes: np.ndarray | None = None) -> StepResult:
        """One step of every episode. `actions` has one for each row of the latest decisions.

        Returns `decisions`, `transitions` and `outcomes`. There is an outcome for each episode that has just
        ended, with `score`, `arrived`, `deadlocked`, `punctuality`, `stops_served`, `steps`, `trains`,
        `test` and `episode`. Those episodes start anew in the next step.
        """
        if self._env.decisions is None:
            raise KitError("There are no decisions to answer yet. Call reset() first.")
        actions = np.asarray(actions.cpu() if hasattr(actions, "cpu") else actions)
        if notes is not None and np.shape(notes) != (len(self._env.decisions.slot), self._env.note_size):
            raise KitError(
                f"notes must have a row for each decision, and note_size={self._env.note_size} columns."
            )
        self._env.start_idle()
        result = self._env.step(
            actions if actions.size else actions.astype(np.int64), self._notes if notes is None else notes
        )
        if result.outcomes and self.builder.mask:
            self.builder.mask.report_once(self.builder.control)
        return result._replace(decisions=self._handed_out(result.decisions))

    def _handed_out(self, decisions: Decisions) -> Decisions:
        """With room for notes, and as copies, so that changing them in place spoils no transition."""
        self._notes = (
            np.zeros((len(decisions.slot), self._env.note_size), np.float32) if self._env.note_size else None
        )
        return decisions._replace(
            observation=decisions.observation.copy(), mask=decisions.mask.copy(), note=self._notes
        )

    @property
    def train_steps(self) -> int:
        """The running total."""
        return self._env.train_steps

    def view(self, episode: int) -> View:
        """The whole episode as the kernels see it now, in read-only arrays."""
        return self._env.view(episode)

    @property
    def trains(self) -> np.ndarray:
        """[episode, handle]: a record for every train, as it is now."""
        return train_records(self._env)

    @property
    def label_counts(self) -> dict[str, int]:
        """What became of the teacher's answers."""
        return dict(self._env.teacher.counts) if self._env.teacher else {}

    def copy_episode(self, episode: int) -> EpisodeCopy:
        """One episode as it is now, for `restore_episode`."""
        env_index, decisions = self._checked(episode)
        rows = decisions.episode == env_index
        asked = decisions.handle[rows], decisions.observation[rows], decisions.mask[rows]
        states = copy.deepcopy(
            (self._env.env_state(env_index), self._env.assembler.state(self._env.slots_of(env_index)))
        )
        return EpisodeCopy(
            self._id, *states, asked, None if decisions.label is None else decisions.label[rows]
        )

    def restore_episode(self, episode: int, copy: EpisodeCopy, seed: int | None = None) -> Decisions:
        """Put the copy in any episode's place. Returns the decisions to answer now.

        With a `seed` it gets other breakdowns, and without one it repeats the original's.
        """
        if not isinstance(copy, EpisodeCopy) or copy.owner != self._id:
            raise KitError("That is no copy from this environment. Take one with copy_episode().")
        if seed is not None and not isinstance(self._env.engine, CompiledEngine):
            raise KitError("A stock environment cannot be given other breakdowns. Leave out the seed.")
        (env_index, old), random = self._checked(episode), None if seed is None else _generator(seed)
        self._env.stop(env_index)
        self._env.restore_env(env_index, copy.state)
        self._env.assembler.restore(copy.assembler, self._env.slots_of(env_index))
        if self._env.episode(env_index).clock[0].over:
            self._env.stop(env_index)
        if random:
            self._env.episode(env_index).clock["random"] = random.integers(2**32)

        # The other episodes keep their decisions, labels and notes.
        before, after, notes = old.episode < env_index, old.episode > env_index, self._notes
        handles, *values = copy.asked
        kept = [[column[rows] for column in old[:3]] for rows in (before, after)]
        new = self._env.set_decisions(
            [kept[0], [handles + env_index * self._env.max_trains, *values], kept[1]]
        )
        if old.label is not None and copy.labels is not None:
            new.label = np.concatenate([old.label[before], copy.labels, old.label[after]])
        new = self._handed_out(new)
        if notes is not None and new.note is not None:
            new.note[new.episode != env_index] = notes[before | after]
        return new

    def _checked(self, episode: int) -> tuple[int, Decisions]:
        if self._env.decisions is None or episode not in range(self._env.num_envs):
            raise KitError(
                f"There is no episode {episode}. After reset(), there are 0 to {self._env.num_envs - 1}."
            )
        return int(episode), self._env.decisions


def make_env(arguments: dict[str, Any]) -> TrainingEnv:
    given = arguments.pop("observation") if isinstance(arguments.get("observation"), Builder) else None
    settings = VectorEnvSettings.from_arguments(arguments)
    if given and given.observation.dtype is object:
        raise KitError("The planner has no observation to learn from. Use teacher='planner'.")
    sources = settings.sources()
    builder = builder_for(given.layout() if given else Policy, "This policy", settings, first_case(sources))
    defaults = reward_defaults(builder.control.name)
    settings = settings.replace(
        **{name: defaults[name] for name in defaults.keys() - settings.model_fields_set}
    )
    if settings.episodes * max(source.train_count for source in sources) > MOST_SLOTS:
        raise KitError(f"At most {MOST_SLOTS:,} trains run side by side. Ask for fewer episodes.")
    learning = settings.seed, settings.gamma, settings.note_size, settings.teacher
    env = assemble_env(settings, builder, sources, settings.episodes, *learning)
    prepare_episodes(settings, builder, sources)
    return env


def restart(env: TrainingEnv, seed: int | None) -> Decisions:
    """Start every episode anew."""
    if seed is not None:
        env.sampler.random = _generator(seed)
    for env_index in range(env.num_envs):
        env.stop(env_index)
    env.idle.sort()
    env.start_idle()
    return env.observe()


def train_records(env: TrainingEnv) -> np.ndarray:
    rows = np.zeros((env.num_envs, env.max_trains), TRAIN_VIEW)
    if env.decisions is not None:
        copy_trains(env.engine.episodes.typed, 0, env.builder.control.signs(range(env.num_envs)), rows)
    rows.flags.writeable = False
    return rows.view(np.recarray)


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(EnvSettings.parse({"seed": seed}).seed)
