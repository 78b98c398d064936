"""Means over training seeds, with stratified bootstrap intervals (Agarwal et al. 2021, arXiv 2108.13264).

Scores are arrays of [run, episode]. Each resample draws episodes within each test, and whole runs. The
paper draws runs anew for each task; but here one run plays every test, and its luck carries over.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 4000

# From the scores of each test, as [..., run, episode], to one number for each leading index.
Statistic = Callable[[list[np.ndarray]], np.ndarray]


class Estimate(NamedTuple):
    value: float
    low: float | None  # Of the 95% interval. None if there is nothing to resample.
    high: float | None

    @property
    def excludes_zero(self) -> bool:
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)


def mean(tests: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(tests, axis=-1).mean(axis=(-2, -1))


def interquartile_mean(tests: list[np.ndarray]) -> np.ndarray:
    """Of the middle half of all runs' means on all tests."""
    return stats.trim_mean(np.concatenate([test.mean(axis=-1) for test in tests], axis=-1), 0.25, axis=-1)


def estimate(
    statistic: Statistic, tests: Sequence[str], scores: np.ndarray, minus: np.ndarray | None = None
) -> Estimate:
    """With `minus`, the difference from those runs, which is paired: both get the same episodes."""
    groups = [scores] if minus is None else [scores, minus]
    strata = [np.flatnonzero(np.array(tests) == test) for test in dict.fromkeys(tests)]
    # With one episode of a test, only the spread between tests can show that of the episodes.
    pools = [np.arange(len(tests))] if min(map(len, strata)) < 2 else strata
    samples = [*(np.arange(len(group)) for group in groups), *pools]
    varying = [index for index, sample in enumerate(samples) if len(sample) > 1]

    def resampled(*drawn: np.ndarray, axis: int = -1) -> np.ndarray:
        indices = list(samples)
        for index, sample in zip(varying, drawn, strict=True):
            indices[index] = sample.astype(int)
        episodes = indices[len(groups) :]
        if len(episodes) < len(strata):
            episodes = [episodes[0][..., stratum] for stratum in strata]
        values = [
            statistic([group[runs[..., :, None], test[..., None, :]] for test in episodes])
            for group, runs in zip(groups, indices, strict=False)
        ]
        return values[0] if minus is None else values[0] - values[1]

    data = [samples[index] for index in varying]
    value = float(resampled(*data))
    if not data:
        return Estimate(value, None, None)
    result = stats.bootstrap(
        data, resampled, n_resamples=RESAMPLES, batch=200, method="percentile", rng=np.random.default_rng(0)
    )
    return Estimate(value, *map(float, result.confidence_interval))
