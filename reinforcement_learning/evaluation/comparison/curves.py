"""Learning curves: each group's mean over its seeds, in a band from the lowest seed to the highest."""

from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from reinforcement_learning.evaluation.charts import chart, colours, short
from reinforcement_learning.evaluation.comparison.groups import Run

XAxis = Literal["seconds", "decisions", "train_steps", "episodes"]
_TAGS = {"evaluation": "evaluation/scores_mean", "training": "training/score"}
_TITLES = {"evaluation": "score on selection seeds", "training": "score of training episodes"}


def learning_curves(groups: dict[str, list[Run]], x_axis: XAxis) -> Axes | None:
    """From the evaluations during training if every run made two, or else from the training episodes."""
    for kind in _TAGS:
        curves = {label: [_curve(run, kind, x_axis) for run in runs] for label, runs in groups.items()}
        if groups and all(curve.shape[1] >= 2 for own in curves.values() for curve in own):
            break
    else:
        return None
    with chart(f"{x_axis.replace('_', '-')} of training", _TITLES[kind]) as axes:
        for (label, own), colour in zip(curves.items(), colours(len(curves)), strict=True):
            x, scores = on_common_axis(own)
            axes.plot(x, scores.mean(axis=0), color=colour, label=short(label))
            axes.fill_between(x, scores.min(axis=0), scores.max(axis=0), color=colour, alpha=0.15, lw=0)
        axes.set_xlim(left=0)
        return axes


def on_common_axis(curves: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Only where every run has a score, so that nothing is extrapolated."""
    first, last = max(curve[0, 0] for curve in curves), min(curve[0, -1] for curve in curves)
    x = np.linspace(first, last, 60 if first <= last else 0)
    return x, np.array([np.interp(x, *curve) for curve in curves])


def _curve(run: Run, kind: str, x_axis: XAxis) -> np.ndarray:
    lines = [line for line in run.folder.read_metrics(kind) if line.get(_TAGS[kind]) is not None]
    return np.array([[line[x_axis] for line in lines], [line[_TAGS[kind]] for line in lines]], float)
