"""Evaluation during training: quick, and on seeds that are kept apart for choosing the best checkpoint."""

import math
import time
from collections.abc import Callable

import numpy as np

from reinforcement_learning.common.interrupts import OutOfTime
from reinforcement_learning.formats.layout import Layout
from reinforcement_learning.observations.registry import make_builder
from reinforcement_learning.policies.abilities import for_evaluation
from reinforcement_learning.policies.player import Player
from reinforcement_learning.policy import Policy
from reinforcement_learning.railway.outcome import Outcome
from reinforcement_learning.scenarios.sources import Case, EpisodeKey, Purpose, Source
from reinforcement_learning.training.settings import RunSettings

SELECTION_MAPS = 10


class Validator:
    def __init__(self, config: RunSettings, layout: Layout, sources: list[Source]) -> None:
        self._config, self._layout = config, layout
        self.cases = selection_cases(sources, config.n_evaluation_episodes) if config.evaluations else []
        self._seconds = 0.0

    def worth(self, metrics: dict[str, float]) -> float:
        """What the best checkpoint is chosen by."""
        score = metrics["evaluation/scores_mean"]
        return metrics["evaluation/completions_mean"] if math.isnan(score) else score

    def is_due(self, fraction_before: float, fraction: float, training_seconds: float) -> bool:
        count = self._config.evaluations
        # Against the clock, evaluations must not crowd out the training.
        affordable = not self._config.minutes or self._seconds < 0.1 * training_seconds or fraction == 1
        return int(fraction * count) > int(fraction_before * count) and affordable

    def validate(self, policy: Policy, must_stop: Callable[[], bool]) -> dict[str, float] | None:
        """Its metrics, or None if it had to stop."""

        def watch(*_: object) -> None:
            if must_stop():
                raise OutOfTime

        began = time.perf_counter()
        player = Player(for_evaluation(policy), make_builder(layout=self._layout), reseeds=False)
        try:
            outcomes = player.play_quickly(self.cases, self._config.reward_name, watch)
        except OutOfTime:
            player.finish()
            return None
        seconds = time.perf_counter() - began
        self._seconds += seconds
        return {**_metrics_of(outcomes), "timer/evaluation": seconds}


def selection_cases(
    sources: list[Source], count: int, maps: int = SELECTION_MAPS, draw: int = 0
) -> list[Case]:
    """The same episodes every time, spread evenly over the sources. Another `draw` has other timetables."""
    levels = math.ceil(count / len(sources))
    cases = [
        (
            source,
            EpisodeKey(Purpose.SELECTION, index % maps, 7919 * (index * len(sources) + number) + draw),
        )
        for index in range(levels)
        for number, source in enumerate(sources)
    ]
    return [cases[index] for index in np.linspace(0, len(cases) - 1, count).round().astype(int)]


def _metrics_of(outcomes: list[Outcome]) -> dict[str, float]:
    metrics = {"evaluation/deadlocked_mean": float(np.mean([outcome.deadlocked for outcome in outcomes]))}
    for name, values in (
        ("scores", [math.nan if o.score is None else o.score for o in outcomes]),
        ("completions", [o.arrived for o in outcomes]),
    ):
        for statistic in ("mean", "min", "max", "std"):
            metrics[f"evaluation/{name}_{statistic}"] = float(getattr(np, statistic)(values))
    return metrics
