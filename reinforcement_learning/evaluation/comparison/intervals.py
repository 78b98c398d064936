"""Means over training seeds, with 95% intervals that hold even for two or three seeds.

Scores are arrays of [run, episode]. The seeds of each group, and the episodes, each give a Student interval,
and those add in squares (Banerjee 1961). A bootstrap over so few runs would be far too narrow.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from reinforcement_learning.evaluation.results import margin


class Estimate(NamedTuple):
    value: float
    low: float | None  # None for a single run on too few episodes.
    high: float | None

    @property
    def excludes_zero(self) -> bool:
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)


def mean(tests: Sequence[str], scores: np.ndarray, minus: np.ndarray | None = None) -> Estimate:
    """With `minus`, the difference from those runs, which is paired: both get the same episodes."""
    groups = [scores] if minus is None else [scores, minus]
    by_episode = scores.mean(axis=0) - (0 if minus is None else minus.mean(axis=0))
    return _around(by_episode.mean(), [margin(by_episode, tests), *map(_margin_of_seeds, groups)])


def interquartile_mean(tests: Sequence[str], scores: np.ndarray) -> Estimate:
    """Of the middle half of all runs' means on all tests (Agarwal et al. 2021, arXiv 2108.13264).

    Its interval is that of a mean in which the outer quarters are winsorised.
    """
    _, test_of, counts = np.unique(tests, return_inverse=True, return_counts=True)
    means = np.array([np.bincount(test_of, run) for run in scores]) / counts  # [run, test]
    cut = means.size // 4
    middle = np.sort(means, axis=None)[cut : means.size - cut]
    winsorised = means.clip(middle[0], middle[-1])
    # Each episode's part in the result: its test's, and within the middle half its own deviation too.
    deviations = (scores - means[:, test_of]) * (winsorised == means)[:, test_of]
    weights = len(tests) / (len(counts) * counts[test_of])
    parts = (winsorised[:, test_of] + deviations) * weights * means.size / len(middle)
    return _around(middle.mean(), [margin(parts.mean(axis=0), tests), _margin_of_seeds(parts)])


def _margin_of_seeds(scores: np.ndarray) -> float | None:
    runs = scores.mean(axis=1)
    return stdtrit(len(runs) - 1, 0.975) * runs.std(ddof=1) / len(runs) ** 0.5 if len(runs) > 1 else None


def _around(value: float, margins: list[float | None]) -> Estimate:
    if not (known := [own for own in margins if own is not None]):
        return Estimate(float(value), None, None)
    return Estimate(float(value), float(value - math.hypot(*known)), float(value + math.hypot(*known)))
