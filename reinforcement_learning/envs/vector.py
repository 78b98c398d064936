"""The one vector environment. Training, validation, evaluation and submissions all drive it."""

from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from reinforcement_learning.common.batches import Decisions
from reinforcement_learning.common.stopwatch import Stopwatch
from reinforcement_learning.envs.engines import Engine, StockEngine, fastest_engine
from reinforcement_learning.errors import KitError
from reinforcement_learning.kernels.threads import Threads, useful_threads
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.railway.episode import Episode
from reinforcement_learning.railway.outcome import Outcome, outcome_of
from reinforcement_learning.railway.view import View
from reinforcement_learning.scenarios.sources import EpisodeKey, Source


class BaseVectorEnv:
    """Episodes side by side, stepped together. Each runs in an *env*, which has an index.

    To play given episodes, `start` each, `observe` once, and `advance` until all have ended.
    """

    def __init__(
        self,
        builder: Builder,
        sources: list[Source],
        rewards: str,
        num_envs: int,
        engine: type[Engine] | None = None,
        threads: int | None = 1,
    ) -> None:
        """It has room for any episode of the `sources`. By default it takes the fastest engine for them."""
        self.builder, self.num_envs = builder, num_envs
        self.engine = (engine or fastest_engine(sources, builder, rewards))(rewards, self._follow_stock_env)
        self.max_trains = max(source.train_count for source in sources)
        self.idle = list(range(num_envs))  # The envs without a running episode.
        self.decisions: Decisions | None = None
        self.train_steps = self._running_trains = self._asked_count = 0
        self.stopwatch = Stopwatch()
        self.steps = np.zeros(num_envs, np.int64)  # That each episode has taken.
        self._sources, self._layout = [sources[0]] * num_envs, builder.layout()
        threads = threads or useful_threads(num_envs * fmean(source.train_count for source in sources))
        self.threads = Threads(num_envs, 1 if isinstance(self.engine, StockEngine) else threads)
        builder.open(self.engine.episodes, self.threads.shares, self.max_trains)

    def split(self, shares: int) -> None:
        """Into so many shares for the threads, before the first episode."""
        self.threads = Threads(self.num_envs, self.threads.count, shares)
        self.builder.open(self.engine.episodes, self.threads.shares, self.max_trains)

    def episode(self, env_index: int) -> Episode:
        return self.engine.episodes.items[env_index]

    def slots_of(self, env_index: int) -> slice:
        return slice(env_index * self.max_trains, (env_index + 1) * self.max_trains)

    def start(self, env_index: int, source: Source, key: EpisodeKey) -> None:
        episode = self.engine.start(env_index, source, key)
        self.builder.start(env_index, key.draw, self.engine.env(env_index))
        self.idle.remove(env_index)
        self._running_trains += len(episode.trains)
        self.steps[env_index], self._sources[env_index] = episode.clock["step"][0], source

    def _follow_stock_env(self, env_index: int, has_changed: bool) -> None:
        self.stopwatch.lap("step")
        self.builder.follow(env_index, has_changed)
        self.stopwatch.lap("preproc")

    def stop(self, env_index: int) -> None:
        if env_index not in self.idle:
            self.idle.append(env_index)
            self._running_trains -= len(self.episode(env_index).trains)

    def observe(self) -> Decisions:
        self.steps[:] = [episode.clock["step"][0] for episode in self.engine.episodes.items]
        return self._ask(self.threads.map(self.builder.observe))

    def command(self, actions: np.ndarray) -> None:
        """The first half of `advance`, for an environment that somebody else steps."""
        assert self.decisions is not None
        self.builder.choose(self.decisions.slot, actions, self.decisions.mask)
        self.threads.map(self.builder.command)

    def advance(self, actions: np.ndarray) -> tuple[Decisions, list[Outcome]]:
        """One step. `actions` answer the latest decisions. Returns the next, and the episodes that ended."""
        assert self.decisions is not None
        self.builder.choose(self.decisions.slot, actions, self.decisions.mask)
        return self._advance()

    def _advance(self) -> tuple[Decisions, list[Outcome]]:
        ended, asked = zip(*self.threads.map(self._advance_share), strict=True)
        self.train_steps += self._running_trains
        self.steps += 1
        decisions = self._ask(asked)
        outcomes = [self._finish(env_index) for share in ended for env_index in share]
        self.stopwatch.lap("reset")
        return decisions, outcomes

    def note_burst(self, steps: np.ndarray, asked: list[np.ndarray]) -> list[Outcome]:
        """After a kernel has played so many steps in each env, and has asked those trains."""
        episodes = self.engine.episodes.items
        self.train_steps += int(steps @ [len(episode.trains) for episode in episodes])
        self.steps += steps
        self.set_decisions([asked])
        played = np.flatnonzero(steps).tolist()
        return [self._finish(index) for index in played if episodes[index].clock["over"][0]]

    def _advance_share(self, env_indices: range) -> tuple[list[int], Decisions]:
        """One thread's part of a step. The first thread's times stand for all."""
        lap = self.stopwatch.lap if env_indices.start == 0 else lambda _: None
        self.builder.command(env_indices)
        lap("inference")
        ended = self._step_engine(env_indices)
        lap("step")
        return ended, self.builder.observe(env_indices)

    def _step_engine(self, env_indices: range) -> list[int]:
        return self.engine.step(env_indices)

    def _ask(self, parts: Any) -> Decisions:
        decisions = self.set_decisions(parts)
        self.stopwatch.lap("preproc")
        return decisions

    def set_decisions(self, parts: Any) -> Decisions:
        """Each part has slots, observations and masks. Their trains have been asked already."""
        columns = (np.concatenate([part[item] for part in parts]) for item in range(3))
        decisions = self.decisions = Decisions(*(parts[0][:3] if len(parts) == 1 else columns))
        decisions.episode, decisions.handle = np.divmod(decisions.slot, self.max_trains)
        decisions.step = self.steps.take(decisions.episode)
        self._asked_count += 1
        decisions.view, decisions.layout = partial(self._view_when, self._asked_count), self._layout
        return decisions

    def view(self, episode: int) -> View:
        """As the kernels see it now, in read-only arrays."""
        if self.decisions is None or episode not in range(self.num_envs):
            raise KitError(
                f"There is no episode {episode}. After reset(), there are 0 to {self.num_envs - 1}."
            )
        return self.builder.view(int(episode))

    def _view_when(self, asked_count: int, episode: int) -> View:
        if asked_count != self._asked_count:
            raise KitError(
                "The episodes have gone on since these decisions. Take their views before the step."
            )
        return self.view(episode)

    def _finish(self, env_index: int) -> Outcome:
        self.stop(env_index)
        source, waits = self._sources[env_index], self.builder.control.explain(env_index)
        outcome = outcome_of(self.engine.episodes, env_index, waits, source.name)
        # Flatland's rewards measure lateness. Without deadlines, they can be full with no arrival.
        score = outcome.score if source.has_deadlines else None
        return outcome._replace(score=self.engine.score(env_index, score))
