"""Metrics: gathering them, and writing them to metrics.jsonl, to TensorBoard and to the terminal."""

import contextlib
import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from torch.utils.tensorboard import SummaryWriter

from reinforcement_learning.errors import KitError
from reinforcement_learning.formats.run_folder import RunFolder
from reinforcement_learning.railway.episode import PENALTY_NAMES
from reinforcement_learning.railway.fates import FATE_NAMES
from reinforcement_learning.railway.outcome import Outcome
from reinforcement_learning.training.schedules import Totals

_PLAIN_LINES = 20
_STEP_PHASES = dict.fromkeys(("inference", "step", "preproc"), 0.0)  # A burst does not time them apart.
LOG_SECONDS = 2.0
Callback = Callable[[dict[str, Any]], object]


@dataclass
class Stats:
    actions: np.ndarray  # How often each was chosen.
    masked_actions: int = 0
    outcomes: list[Outcome] = field(default_factory=list)
    raw_rewards: list[float] = field(default_factory=list)  # The mean over an episode's trains.
    shaped_rewards: list[float] = field(default_factory=list)
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    counts: Counter[str] = field(default_factory=Counter)  # By tag.

    def count_actions(self, actions: np.ndarray, masks: np.ndarray) -> None:
        self.actions += np.bincount(actions, minlength=len(self.actions))
        self.masked_actions += len(actions) - np.count_nonzero(masks[np.arange(len(actions)), actions])

    def absorb(self, other: "Stats") -> None:
        self.actions += other.actions
        self.masked_actions += other.masked_actions
        self.outcomes += other.outcomes
        self.raw_rewards += other.raw_rewards
        self.shaped_rewards += other.shaped_rewards
        self.add_seconds(other.seconds)
        self.counts.update(other.counts)

    def add_seconds(self, by_phase: dict[str, float]) -> None:
        for phase, seconds in by_phase.items():
            self.seconds[phase] += seconds

    def metrics(self, action_names: tuple[str, ...]) -> dict[str, float]:
        decisions = max(int(self.actions.sum()), 1)
        chosen = zip(action_names, self.actions, strict=True)
        values = {f"actions/{name}": count / decisions for name, count in chosen}
        values["actions/masked"] = self.masked_actions / decisions
        values |= {f"timer/{phase}": own for phase, own in (_STEP_PHASES | self.seconds).items()}
        values |= self.counts
        if self.outcomes:
            if served := [own.stops_served for own in self.outcomes if own.stops_served is not None]:
                values["training/stops_served"] = np.mean(served)
            fates = [outcome.fates for outcome in self.outcomes]
            weights = np.concatenate([np.full(len(own), 1 / len(own) / len(fates)) for own in fates])
            shares = np.bincount(np.concatenate(fates), weights, len(FATE_NAMES))
            values |= {
                "training/score": self._mean("score"),
                "training/completion": self._mean("arrived"),
                "training/deadlocked": self._mean("deadlocked"),
                "training/punctuality": self._mean("punctuality"),
                "training/nb_steps": self._mean("steps"),
                "training/raw_reward": np.mean(self.raw_rewards),
                "training/shaped_reward": np.mean(self.shaped_rewards),
            }
            penalties = zip(PENALTY_NAMES, self._mean("penalties"), strict=True)
            values |= {f"penalties/{name}": lost for name, lost in penalties}
            values |= {f"fates/{name}": share for name, share in zip(FATE_NAMES[1:], shares[1:], strict=True)}
        return {name: float(value) for name, value in values.items()}

    def _mean(self, name: str) -> Any:
        """Over the outcomes. None counts as NaN."""
        return np.array([getattr(outcome, name) for outcome in self.outcomes], float).mean(axis=0)


class Display:
    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False)
        self._bar = Progress(
            BarColumn(bar_width=16),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}"),
            console=self._console,
            refresh_per_second=2,
            disable=not (self._console.is_terminal or self._console.is_jupyter),
        )
        self._task = self._bar.add_task("starting", total=1.0)
        self._latest: dict[str, float] = {}
        self._lines = 0

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def show_training(self, fraction: float, metrics: dict[str, float]) -> None:
        latest = self._latest = self._latest | metrics
        text = f"{latest['throughput/train_steps']:,.0f} train-steps/s"
        if "training/score" in latest:
            text = f"{_result_text(latest['training/score'], latest['training/completion'])}  {text}"
        self._bar.update(self._task, completed=fraction, description=text)
        if self._bar.disable and int(fraction * _PLAIN_LINES) > self._lines:
            self._lines = int(fraction * _PLAIN_LINES)
            self.say(f"{fraction:4.0%}  {text}")

    def show_evaluation(self, totals: Totals, metrics: dict[str, float], is_best: bool) -> None:
        result = _result_text(metrics["evaluation/scores_mean"], metrics["evaluation/completions_mean"])
        self.say(
            f"{totals.seconds:4.0f} s  evaluation: {result}  "
            f"deadlocked {metrics['evaluation/deadlocked_mean']:.1%}{'  (best)' if is_best else ''}"
        )

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)


def _result_text(score: float, arrived: float) -> str:
    return ("" if math.isnan(score) else f"score {score:.3f}  ") + f"arrived {arrived:.0%}"


class MetricsLog:
    def __init__(
        self, folder: RunFolder, display: Display, totals: Totals, callback: Callback | None
    ) -> None:
        self._callback = callback
        self.asks_to_stop = False  # The callback has returned True, or raised `error`.
        self.error: BaseException | None = None
        self._file, self._display, self._logged = folder.metrics, display, replace(totals)
        self._board = SummaryWriter(str(folder.path), purge_step=totals.decisions + 1, flush_secs=10)

    def is_due(self, totals: Totals) -> bool:
        return totals.seconds - self._logged.seconds >= LOG_SECONDS

    def log_training(self, totals: Totals, fraction: float, metrics: dict[str, float]) -> dict[str, float]:
        """Returns what it has logged."""
        before, self._logged = self._logged, replace(totals)
        seconds = totals.seconds - before.seconds or math.inf  # A run may end before its clock starts.
        metrics = metrics | {
            "throughput/train_steps": (totals.train_steps - before.train_steps) / seconds,
            "throughput/decisions": (totals.decisions - before.decisions) / seconds,
        }
        self._write("training", totals, metrics)
        self._display.show_training(fraction, metrics)
        return metrics

    def log_evaluation(self, totals: Totals, metrics: dict[str, float], is_best: bool) -> None:
        self._write("evaluation", totals, metrics)
        self._display.show_evaluation(totals, metrics, is_best)

    def _write(self, kind: str, totals: Totals, metrics: dict[str, float]) -> None:
        finite = {tag: value if math.isfinite(value) else None for tag, value in metrics.items()}
        line = {"kind": kind, **asdict(totals), **finite}
        try:
            with self._file.open("a") as file:
                file.write(json.dumps(line) + "\n")
            for tag, value in metrics.items():
                self._board.add_scalar(tag, value, totals.decisions)
        except OSError as error:
            raise KitError(
                f"Cannot write {self._file}: {error.strerror}. Free space, then --resume."
            ) from error
        if self._callback and not self.asks_to_stop:
            try:
                answer = self._callback(line)
            except BaseException as error:  # It is raised again once the run is saved.
                answer, self.error = True, error
            # Not any true value: a callback may pass on what `file.write` returns.
            self.asks_to_stop = answer is True or answer is np.True_

    def close(self) -> None:
        with contextlib.suppress(OSError):  # A full disk has been reported already.
            self._board.close()
