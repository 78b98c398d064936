"""All that a run shows and leaves behind: metrics, evaluations and checkpoints. Only rank 0 has one."""

import random
import time
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from reinforcement_learning.observations.registry import builder_for
from reinforcement_learning.policies.checkpoint import Checkpoint
from reinforcement_learning.railway.engines import CompiledEngine
from reinforcement_learning.storage import write_text
from reinforcement_learning.training import schedules
from reinforcement_learning.training.collector import new_engine
from reinforcement_learning.training.display import Display
from reinforcement_learning.training.validation import evaluation_metrics, play_cases

if TYPE_CHECKING:
    from reinforcement_learning.training.trainer import Trainer

LOG_SECONDS = 2.0
MOST_EVALUATION_LANES = 256


class Recorder:
    def __init__(self, trainer: "Trainer", display: Display, state: dict[str, Any] | None) -> None:
        """`state` is the training section of the checkpoint that the run goes on from."""
        self._trainer, self._display = trainer, display
        self._config, self._totals, self._folder = trainer.config, trainer.totals, trainer.folder
        self._best_score: float | None = state["best_score"] if state else None
        self._fraction = schedules.progress(self._config, self._totals)
        self._logged, self._saved_at = replace(self._totals), self._totals.seconds
        self._saved_episodes, self._evaluation_seconds = self._totals.episodes, 0.0
        self._folder.open_logs(state["metrics_bytes"] if state else 0, self._totals)
        if state:
            _restore_global_generators(state["generators"])

    def after_collection(self, eps: float, stopping: bool) -> None:
        config, totals = self._config, self._totals
        before, self._fraction = self._fraction, schedules.progress(config, totals)
        if totals.seconds - self._logged.seconds >= LOG_SECONDS or stopping:
            self._log_training(eps)
        # Against the clock, evaluations must not crowd out the training.
        affordable = (
            not config.minutes or self._evaluation_seconds < 0.1 * totals.seconds or self._fraction == 1
        )
        if int(self._fraction * config.evaluations) > int(before * config.evaluations) and affordable:
            self._evaluate()
        by_clock = 0 < config.checkpoint_seconds <= totals.seconds - self._saved_at
        by_episodes = 0 < config.checkpoint_interval <= totals.episodes - self._saved_episodes
        if stopping or by_clock or by_episodes:
            self._saved_episodes = totals.episodes
            began = time.perf_counter()
            self._save(keep=config.keep_checkpoints and not stopping)
            self._saved_at = totals.seconds + time.perf_counter() - began

    def _log_training(self, eps: float) -> None:
        trainer, totals, before = self._trainer, self._totals, self._logged
        seconds = max(totals.seconds - before.seconds, 1e-9)
        metrics = {
            **trainer.collector.take_tally().metrics(trainer.builder.action_names),
            **{f"training/{name}": float(value) for name, value in trainer.policy.metrics().items()},
            "training/epsilon": eps,
            "throughput/train_steps": (totals.train_steps - before.train_steps) / seconds,
            "throughput/decisions": (totals.decisions - before.decisions) / seconds,
        }
        self._folder.log("training", totals, metrics)
        self._display.show_training(self._fraction, metrics)
        self._logged = replace(totals)

    def _evaluate(self) -> None:
        trainer, began = self._trainer, time.perf_counter()
        builder = builder_for(trainer.builder.layout(), "This run")
        engine = new_engine(self._config, [source for source, _ in trainer.selection_cases], builder)
        side_by_side = trainer.policy.works_in_batches and isinstance(engine, CompiledEngine)
        lanes = min(len(trainer.selection_cases), MOST_EVALUATION_LANES) if side_by_side else 1
        outcomes = play_cases(
            trainer.policy.for_evaluation(), builder, engine, trainer.selection_cases, lanes
        )
        metrics = evaluation_metrics(outcomes)
        is_best = self._best_score is None or metrics["evaluation/scores_mean"] > self._best_score
        if is_best:
            self._best_score = metrics["evaluation/scores_mean"]
            self._checkpoint().write(self._folder.best)
        seconds = time.perf_counter() - began
        self._evaluation_seconds += seconds
        self._folder.log("evaluation", self._totals, {**metrics, "timer/evaluation": seconds})
        self._display.show_evaluation(self._totals, metrics, is_best)

    def _checkpoint(self) -> Checkpoint:
        trainer = self._trainer
        config = {**self._config.plain(), **trainer.learner_config.plain()}
        return Checkpoint(
            self._config.policy,
            trainer.builder.layout(),
            config,
            trainer.policy.weights(),
            asdict(self._totals),
        )

    def _save(self, keep: bool) -> None:
        checkpoint = self._checkpoint()
        if keep:
            checkpoint.write(self._folder.snapshot(self._totals))
        if self._best_score is None:  # With no evaluation yet, the latest is the best that we know.
            checkpoint.write(self._folder.best)
        checkpoint.training = {
            "policy": self._trainer.policy.training_state(),
            "collector": self._trainer.collector.state(),
            "best_score": self._best_score,
            "metrics_bytes": self._folder.metrics_bytes(),
            "generators": _global_generators(),
        }
        checkpoint.write(self._folder.last)
        if not self._folder.saved_mark.exists():
            write_text(self._folder.saved_mark, "")
        if self._config.save_replay_buffer:
            self._trainer.policy.save_replay_buffer(self._folder.path / "replay_buffer.pt")  # type: ignore[attr-defined]


def _global_generators() -> dict[str, Any]:
    """A user's policy is likely to draw from these."""
    return {"python": random.getstate(), "numpy": np.random.get_state(), "torch": torch.get_rng_state()}


def _restore_global_generators(state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
