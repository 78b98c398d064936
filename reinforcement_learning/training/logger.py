"""Metrics go to metrics.jsonl, to TensorBoard and to the terminal."""

import contextlib
import json
import math
from dataclasses import asdict, replace

from torch.utils.tensorboard import SummaryWriter

from reinforcement_learning.errors import KitError
from reinforcement_learning.formats.run_folder import RunFolder
from reinforcement_learning.training.display import Display
from reinforcement_learning.training.schedules import Totals

LOG_SECONDS = 2.0


class Logger:
    def __init__(self, folder: RunFolder, display: Display, totals: Totals) -> None:
        self._file, self._display, self._logged = folder.metrics, display, replace(totals)
        self._board = SummaryWriter(str(folder.path), purge_step=totals.decisions + 1, flush_secs=10)

    def is_due(self, totals: Totals) -> bool:
        return totals.seconds - self._logged.seconds >= LOG_SECONDS

    def log_training(self, totals: Totals, fraction: float, metrics: dict[str, float]) -> None:
        before, self._logged = self._logged, replace(totals)
        seconds = max(totals.seconds - before.seconds, 1e-9)
        metrics = metrics | {
            "throughput/train_steps": (totals.train_steps - before.train_steps) / seconds,
            "throughput/decisions": (totals.decisions - before.decisions) / seconds,
        }
        self._write("training", totals, metrics)
        self._display.show_training(fraction, metrics)

    def log_evaluation(self, totals: Totals, metrics: dict[str, float], is_best: bool) -> None:
        self._write("evaluation", totals, metrics)
        self._display.show_evaluation(totals, metrics, is_best)

    def _write(self, kind: str, totals: Totals, metrics: dict[str, float]) -> None:
        finite = {tag: value if math.isfinite(value) else None for tag, value in metrics.items()}
        try:
            with self._file.open("a") as file:
                file.write(json.dumps({"kind": kind, **asdict(totals), **finite}) + "\n")
            for tag, value in metrics.items():
                self._board.add_scalar(tag, value, totals.decisions)
        except OSError as error:
            raise KitError(
                f"Cannot write {self._file}: {error.strerror}. Free space, then --resume."
            ) from error

    def close(self) -> None:
        with contextlib.suppress(OSError):  # A full disk has been reported already.
            self._board.close()
