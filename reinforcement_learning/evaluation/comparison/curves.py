"""Learning curves of groups of runs, as a chart and as rows."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from reinforcement_learning.evaluation.rendering import chart, colours, short
from reinforcement_learning.formats.run_folder import RunFolder

XAxis = Literal["seconds", "decisions", "train_steps", "episodes"]
_TAGS = {"evaluation": "evaluation/scores_mean", "training": "training/score"}
_TITLES = {"evaluation": "score on selection episodes", "training": "score of training episodes"}


@dataclass
class Curves:
    kind: str  # Of the lines of metrics that they come from.
    x_axis: XAxis
    groups: dict[str, list[np.ndarray]]  # For each run: [x or score, point].
    rules: dict[str, float] = field(default_factory=dict)

    def add_start(self, title: str, run: int, score: float) -> None:
        self.groups[title][run] = np.column_stack([(0, score), self.groups[title][run]])

    def chart(self) -> Axes:
        with chart(f"{self.x_axis.replace('_', '-')} of training", _TITLES[self.kind]) as axes:
            own_colours = iter(colours(len(self.groups) + len(self.rules)))
            for (title, own), colour in zip(self.groups.items(), own_colours, strict=False):
                x, scores = on_common_axis(own)
                starts = [0] if len(x) and x[0] == 0 else []
                line = {"marker": "o", "ms": 4, "markevery": starts, "clip_on": False}
                axes.plot(x, scores.mean(axis=0), color=colour, label=short(title), **line)  # type: ignore[arg-type]
                axes.fill_between(x, scores.min(axis=0), scores.max(axis=0), color=colour, alpha=0.15, lw=0)
            for (title, score), colour in zip(self.rules.items(), own_colours, strict=True):
                axes.axhline(score, color=colour, ls="--", lw=1, label=short(title))
            axes.set_xlim(left=0)
            return axes

    def rows(self) -> list[dict[str, Any]]:
        """Every measured point. A rule has one, without a place on the axis."""
        points = [
            (title, number, x, score)
            for title, own in self.groups.items()
            for number, curve in enumerate(own)
            for x, score in curve.T.tolist()
        ]
        lines = [(title, None, None, score) for title, score in self.rules.items()]
        return [
            dict(zip(("group", "run", self.x_axis, "score"), row, strict=True)) for row in (*points, *lines)
        ]


def learning_curves(groups: dict[str, list[RunFolder]], x_axis: XAxis) -> Curves | None:
    """From the evaluations during training if every run made two, or else from the training episodes."""
    for kind in _TAGS:
        curves = {title: [_curve(run, kind, x_axis) for run in runs] for title, runs in groups.items()}
        if groups and all(curve.shape[1] >= 2 for own in curves.values() for curve in own):
            return Curves(kind, x_axis, curves)
    return None


def on_common_axis(curves: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Only where every run has a score, so that nothing is extrapolated."""
    first, last = max(curve[0, 0] for curve in curves), min(curve[0, -1] for curve in curves)
    x = np.linspace(first, last, 60 if first <= last else 0)
    return x, np.array([np.interp(x, *curve) for curve in curves])


def _curve(run: RunFolder, kind: str, x_axis: XAxis) -> np.ndarray:
    lines = [line for line in run.read_metrics(kind) if line.get(_TAGS[kind]) is not None]
    return np.array([[line[x_axis] for line in lines], [line[_TAGS[kind]] for line in lines]], float)
