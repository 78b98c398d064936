"""The one trainer: it spends the budget, and evaluates, logs and saves along the way."""

import random
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reinforcement_learning.errors import KitError, notify
from reinforcement_learning.observations.registry import builder_for
from reinforcement_learning.parallel import run_jobs
from reinforcement_learning.policies import resolve
from reinforcement_learning.policies.checkpoint import Checkpoint
from reinforcement_learning.policies.hyperparameters import Hyperparameters
from reinforcement_learning.policies.player import seed_global_generators
from reinforcement_learning.railway.engines import CompiledEngine
from reinforcement_learning.railway.map_pool import cache_path, load_or_generate
from reinforcement_learning.railway.sources import Purpose, Ticket
from reinforcement_learning.storage import write_text
from reinforcement_learning.training import schedules
from reinforcement_learning.training.collector import Collector, new_engine, stock_only_features
from reinforcement_learning.training.config import RunConfig, config_text
from reinforcement_learning.training.display import Display
from reinforcement_learning.training.run_folder import RunFolder
from reinforcement_learning.training.schedules import Totals
from reinforcement_learning.training.validation import evaluation_metrics, play_cases, selection_cases

LOG_SECONDS = 2.0


class Trainer:
    def __init__(self, config: RunConfig, learner_config: Hyperparameters, folder: RunFolder) -> None:
        """Goes on from the folder's last.pt, if there is one."""
        self.config, self.learner_config, self.folder = config, learner_config, folder
        self.totals = Totals()
        self._best_score: float | None = None
        self._evaluated_at = 0.0  # Share of the budget.
        self._metrics_bytes = 0
        self._interrupted = False

        torch.set_num_threads(config.num_threads)
        self.sources = config.sources()
        self._cases = (
            selection_cases(self.sources, config.n_evaluation_episodes) if config.evaluations else []
        )
        self._create_policy()
        self.collector = Collector(
            config, learner_config.gamma, self.sources, self.policy, self.builder, config.seed
        )

    def _create_policy(self) -> None:
        config = self.config
        policy_class = resolve.find_class(config.policy, resolve.LEARNERS)
        origin = self.folder.last if self.folder.last.exists() else starting_checkpoint(config.load_policy)
        self._start = Checkpoint.read(origin) if origin else None
        if self._start and origin:
            self.builder = resolve.checkpoint_builder(
                self._start, origin, config.observation, config.max_depth
            )
        else:
            self.builder = resolve.default_builder(policy_class, config.observation, config.max_depth)
        seed_global_generators(config.seed % 2**32)
        most_trains = max(source.train_count for source in self.sources)
        self.policy = resolve.construct(policy_class, self.builder, self.learner_config, False, most_trains)
        if self._start and origin:
            self._start.load_into(self.policy, origin)

    def run(self) -> bool:
        """False if Ctrl-C ended it early."""
        self.folder.claim()
        try:
            write_text(self.folder.config, config_text(self.config, self.learner_config))
            if features := stock_only_features(self.config, self.sources, self.builder):
                notify(f"Training on the stock environment, which is much slower, for {', '.join(features)}.")
            else:
                self._fill_map_pool()
            if self.folder.last.exists():
                self._restore()
            self.folder.open_logs(self._metrics_bytes, self.totals)
            with self._catching_interrupts(), Display() as display:
                self._spend_budget(display)
        finally:
            self.folder.close()
        return not self._interrupted

    def _fill_map_pool(self) -> None:
        wanted = [
            source.map_for(Ticket(Purpose.TRAINING, level))
            for source in self.sources
            for level in range(self.config.maps)
        ]
        wanted += [source.map_for(ticket) for source, ticket in self._cases]
        missing = [entry for entry in dict.fromkeys(wanted) if entry and not cache_path(*entry).exists()]
        if missing:
            notify(f"Generating {len(missing)} maps. They are cached for later runs.")
            list(run_jobs(load_or_generate, missing, processes=None if len(missing) > 40 else 1))

    def _spend_budget(self, display: Display) -> None:
        config, totals = self.config, self.totals
        logged, saved_at, began = replace(totals), totals.seconds, None
        fraction = schedules.progress(config, totals)
        while fraction < 1 and not self._interrupted:
            eps = schedules.epsilon(self.learner_config, fraction, totals.episodes)
            self.policy.set_progress(fraction)
            self.collector.sources_in_play = schedules.sources_in_play(config, fraction, len(self.sources))
            self.collector.collect(totals, eps, self.policy.step_batch)
            # The clock starts after the first step, which may have had to compile.
            began = began or time.perf_counter() - totals.seconds
            totals.seconds = time.perf_counter() - began
            fraction = schedules.progress(config, totals)

            if totals.seconds - logged.seconds >= LOG_SECONDS or fraction == 1 or self._interrupted:
                display.show_training(fraction, self._log_training(logged, eps))
                logged = replace(totals)
            if int(fraction * config.evaluations) > int(self._evaluated_at * config.evaluations):
                self._evaluate(display)
            self._evaluated_at = fraction
            if 0 < config.checkpoint_seconds <= totals.seconds - saved_at:
                self._save(keep=config.keep_checkpoints)
                saved_at = time.perf_counter() - began
        self._save(keep=False)

    def _log_training(self, before: Totals, eps: float) -> dict[str, float]:
        seconds = max(self.totals.seconds - before.seconds, 1e-9)
        metrics = {
            **self.collector.take_tally().metrics(self.builder.action_names),
            **{f"training/{name}": float(value) for name, value in self.policy.metrics().items()},
            "training/epsilon": eps,
            "throughput/train_steps": (self.totals.train_steps - before.train_steps) / seconds,
            "throughput/decisions": (self.totals.decisions - before.decisions) / seconds,
        }
        self.folder.log("training", self.totals, metrics)
        return metrics

    def _evaluate(self, display: Display) -> None:
        began = time.perf_counter()
        builder = builder_for(self.builder.layout(), "This run")
        engine = new_engine(self.config, self.sources, builder)
        side_by_side = self.policy.works_in_batches and isinstance(engine, CompiledEngine)
        lanes = min(len(self._cases), 256) if side_by_side else 1
        metrics = evaluation_metrics(
            play_cases(self.policy.for_evaluation(), builder, engine, self._cases, lanes)
        )
        score = metrics["evaluation/scores_mean"]
        is_best = self._best_score is None or score > self._best_score
        if is_best:
            self._best_score = score
            self._checkpoint().write(self.folder.best)
        self.folder.log(
            "evaluation", self.totals, {**metrics, "timer/evaluation": time.perf_counter() - began}
        )
        display.show_evaluation(self.totals, metrics, is_best)

    def _checkpoint(self) -> Checkpoint:
        config = {**self.config.plain(), **self.learner_config.plain()}
        return Checkpoint(
            self.config.policy, self.builder.layout(), config, self.policy.weights(), asdict(self.totals)
        )

    def _save(self, keep: bool) -> None:
        checkpoint = self._checkpoint()
        if keep:
            checkpoint.write(self.folder.snapshot(self.totals))
        if self._best_score is None:  # With no evaluation yet, the latest is the best that we know.
            checkpoint.write(self.folder.best)
        checkpoint.training = {
            "policy": self.policy.training_state(),
            "collector": self.collector.state(),
            "best_score": self._best_score,
            "metrics_bytes": self.folder.metrics_bytes(),
            "generators": _global_generators(),
        }
        checkpoint.write(self.folder.last)

    def _restore(self) -> None:
        if not (self._start and self._start.training and self._start.totals):
            raise KitError(f"{self.folder.last} holds only weights. Start from them with --load-policy.")
        state, self.totals = self._start.training, Totals(**self._start.totals)
        self.policy.load_training_state(state["policy"])
        self.collector.restore(state["collector"])
        self._best_score, self._metrics_bytes = state["best_score"], state["metrics_bytes"]
        self._evaluated_at = schedules.progress(self.config, self.totals)
        _restore_global_generators(state["generators"])
        self._start = None

    @contextmanager
    def _catching_interrupts(self) -> Iterator[None]:
        """Stop at the end of a step, where the state is whole. A second Ctrl-C stops at once."""

        def interrupt(number: int, _: Any) -> None:
            self._interrupted = True
            signal.signal(number, previous[number])

        previous: dict[int, Any] = {
            number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)
        }
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


def starting_checkpoint(name: str | None) -> Path | None:
    if name is None:
        return None
    if path := resolve.checkpoint_path(str(name)):
        return path
    raise KitError(f"--load-policy {name} is no checkpoint. Give a checkpoint file or a run folder.")


def _global_generators() -> dict[str, Any]:
    """A user's policy is likely to draw from these."""
    return {"python": random.getstate(), "numpy": np.random.get_state(), "torch": torch.get_rng_state()}


def _restore_global_generators(state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
