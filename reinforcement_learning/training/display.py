"""Progress on the terminal: a live bar, or plain lines where the output is not a terminal."""

from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from reinforcement_learning.training.schedules import Totals

_PLAIN_LINES = 20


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
            disable=not self._console.is_terminal,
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
            text = (
                f"score {latest['training/score']:.3f}  arrived {latest['training/completion']:.0%}  {text}"
            )
        self._bar.update(self._task, completed=fraction, description=text)
        if not self._console.is_terminal and int(fraction * _PLAIN_LINES) > self._lines:
            self._lines = int(fraction * _PLAIN_LINES)
            self.say(f"{fraction:4.0%}  {text}")

    def show_evaluation(self, totals: Totals, metrics: dict[str, float], is_best: bool) -> None:
        self.say(
            f"{totals.seconds:4.0f} s  evaluation: score {metrics['evaluation/scores_mean']:.3f}  "
            f"arrived {metrics['evaluation/completions_mean']:.0%}  "
            f"deadlocked {metrics['evaluation/deadlocked_mean']:.1%}{'  (best)' if is_best else ''}"
        )

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)
