"""The one collector. It runs episodes side by side, and turns them into each train's transitions."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.policies.player import decide
from reinforcement_learning.policy import Decisions, Policy, Transitions
from reinforcement_learning.railway.engines import CompiledEngine, Engine, StockEngine
from reinforcement_learning.railway.outcome import outcome_of
from reinforcement_learning.railway.sources import Purpose, Source, Ticket
from reinforcement_learning.railway.tariffs import is_modelled, new_rewards
from reinforcement_learning.training.config import RunConfig
from reinforcement_learning.training.ledger import Ledger, Shaping
from reinforcement_learning.training.schedules import Conditions, Totals
from reinforcement_learning.training.tally import Tally

_MOST_STOCK_LANES = 4


def stock_only_features(config: RunConfig, sources: list[Source], builder: Builder) -> list[str]:
    """The reasons, if any, why this run cannot use the compiled simulator."""
    features = [feature for source in sources for feature in source.unmodelled_features()]
    if not is_modelled(new_rewards(config.reward_name)):
        features.append(f"the reward class {config.reward_name}")
    if builder.needs_stock_env:
        features.append(f"the observation builder {builder.name}")
    return list(dict.fromkeys(features))


def new_engine(config: RunConfig, sources: list[Source], builder: Builder) -> Engine:
    engine_class = StockEngine if stock_only_features(config, sources, builder) else CompiledEngine
    return engine_class(config.reward_name)


def map_for_lane(lane: int, lanes: int, offset: int, maps: int) -> int:
    """Each lane has its part of the pool. Neighbours then share a map, and with it the processor's cache."""
    return (lane * maps + offset) // lanes


class Collector:
    def __init__(
        self,
        config: RunConfig,
        gamma: float,
        sources: list[Source],
        policy: Policy,
        builder: Builder,
        seed: Any,
        lanes: int | None = None,
    ) -> None:
        self.sources, self.policy, self.builder = sources, policy, builder
        self.engine = new_engine(config, sources, builder)
        self.lanes = lanes or self._lane_count(config)
        self.tally = Tally(np.zeros(builder.action_count, np.int64))

        stride = max(source.train_count for source in sources)
        builder.open(self.engine.episodes, self.lanes, stride)
        self._ledger = Ledger(self.lanes, stride, builder.size, builder.action_count, policy.note_size)
        shaping = (
            gamma,
            config.penalty_weight,
            config.arrival_bonus,
            config.deadlock_penalty,
            config.track_toll,
        )
        self._shaping = Shaping(*map(float, shaping))
        self._maps = config.maps
        self._random = np.random.default_rng(seed)
        self._draws: dict[int, tuple[int, int, int]] = {}  # By lane: source, map and seed.
        self._idle = list(range(self.lanes))
        self._train_counts = [0] * self.lanes
        self._decisions: Decisions | None = None

    def _lane_count(self, config: RunConfig) -> int:
        if not self.policy.works_in_batches:
            return 1
        lanes = max(
            round(config.concurrent_trains / np.mean([source.train_count for source in self.sources])), 1
        )
        if config.n_episodes:  # Or the budget would be spent in one go, before anything is learned.
            lanes = min(lanes, max(config.n_episodes // 20, 1))
        return min(lanes, _MOST_STOCK_LANES) if isinstance(self.engine, StockEngine) else lanes

    def collect(self, totals: Totals, conditions: Conditions, deliver: Callable[[Transitions], None]) -> None:
        """One step of every episode. A policy that works train by train gets one whole episode."""
        self._step(totals, conditions, deliver)
        while not self.policy.works_in_batches and not self._idle:
            self._step(totals, conditions, deliver)

    def _step(self, totals: Totals, conditions: Conditions, deliver: Callable[[Transitions], None]) -> None:
        tally, now = self.tally, time.perf_counter()
        limits = (conditions.sources_in_play, self._maps, 2**32)
        draws = self._random.integers(limits, size=(len(self._idle), 3)).tolist()
        for lane, (source, offset, draw) in zip(self._idle, draws, strict=True):
            self._start(lane, source, map_for_lane(lane, self.lanes, offset, self._maps), draw)
            self.policy.release_slots(slice(lane * self.builder.stride, (lane + 1) * self.builder.stride))
        decisions = self._decisions or self.builder.observe()
        now = tally.lap("reset", now)

        decisions = decisions._replace(
            note=np.zeros((len(decisions.slot), self.policy.note_size), np.float32)
        )
        chosen = decide(self.policy, self.builder, decisions, train=True, eps=conditions.eps)
        actions = chosen.astype(np.int64, copy=False)
        self._ledger.open(decisions, actions)
        tally.actions += np.bincount(actions, minlength=len(tally.actions))
        tally.masked_actions += len(actions) - np.count_nonzero(
            decisions.mask[np.arange(len(actions)), actions]
        )
        now = tally.lap("inference", now)

        self._idle = self.engine.step()
        self._ledger.book_step(self.engine.episodes.typed, self._shaping)
        now = tally.lap("step", now)

        self._decisions = self.builder.observe()
        transitions = self._ledger.close(self._decisions)
        now = tally.lap("preproc", now)

        deliver(transitions)  # Even if empty: learners under torchrun must be called equally often.
        now = tally.lap("learn", now)

        for lane in self._idle:
            self._finish(lane)
        tally.lap("reset", now)
        totals.train_steps += sum(self._train_counts)
        totals.decisions += len(actions)
        totals.episodes += len(self._idle)

    def _start(self, lane: int, source: int, level: int, draw: int) -> None:
        self._draws[lane] = (source, level, draw)
        episode = self.engine.start(lane, self.sources[source], Ticket(Purpose.TRAINING, level, draw))
        self.builder.start(lane, draw, self.engine.env(lane))
        self._ledger.start_episode(lane)
        self._train_counts[lane] = len(episode.trains)
        if not self.policy.works_in_batches:
            self.policy.reset(self.engine.env(lane))
            self.policy.start_episode(train=True)

    def _finish(self, lane: int) -> None:
        episode, trains = self.engine.episodes.items[lane], self._train_counts[lane]
        self.tally.outcomes.append(outcome_of(episode))
        self.tally.raw_rewards.append(episode.penalties.sum() / trains)
        self.tally.shaped_rewards.append(self._ledger.journey_rewards(lane, trains).sum() / trains)
        if not self.policy.works_in_batches:
            self.policy.end_episode(train=True)

    def take_tally(self) -> Tally:
        tally, self.tally = self.tally, Tally(np.zeros_like(self.tally.actions))
        return tally

    def state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"random": self._random.bit_generator.state}
        if self._decisions and self.policy.works_in_batches:  # Otherwise no episode is under way.
            state["lanes"] = [
                {
                    "draw": draw,
                    "engine": self.engine.lane_state(lane),
                    "builder": self.builder.lane_state(lane),
                }
                for lane, draw in self._draws.items()
            ]
            state |= {
                "idle": self._idle,
                "decisions": self._decisions._asdict(),
                "ledger": self._ledger.state(),
            }
        return state

    def restore(self, state: dict[str, Any]) -> None:
        self._random.bit_generator.state = state["random"]
        if "lanes" not in state:
            return
        for lane, saved in enumerate(state["lanes"]):
            self._start(lane, *saved["draw"])
            self.engine.restore_lane(lane, saved["engine"])
            self.builder.restore_lane(lane, saved["builder"])
        self._idle, self._decisions = state["idle"], Decisions(**state["decisions"])
        self._ledger.restore(state["ledger"])

    def close(self) -> None:
        """There are no processes to end."""
