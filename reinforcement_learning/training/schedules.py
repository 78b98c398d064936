"""What changes over a run, as functions of how far it has come."""

from dataclasses import dataclass
from typing import NamedTuple

from reinforcement_learning.learners.hyperparameters import Exploration
from reinforcement_learning.training.settings import RunSettings


@dataclass
class Totals:
    seconds: float = 0.0
    train_steps: int = 0
    decisions: int = 0
    episodes: int = 0

    def add(self, other: "Totals") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)


class Conditions(NamedTuple):
    """Under which to collect."""

    eps: float
    sources_in_play: int
    progress: float = 0.0


def progress(config: RunSettings, totals: Totals) -> float:
    if config.decisions:
        return min(totals.decisions / config.decisions, 1.0)
    if config.n_episodes:
        return min(totals.episodes / config.n_episodes, 1.0)
    assert config.minutes
    return min(totals.seconds / (60 * config.minutes), 1.0)


def epsilon(config: Exploration, fraction: float, episodes: int) -> float:
    start, end = config.eps_start, config.eps_end
    if config.eps_decay is not None:
        return max(end, start * config.eps_decay**episodes)
    if fraction >= config.eps_fraction:
        return end
    share = fraction / config.eps_fraction
    if config.eps_schedule == "linear" or start == 0:
        return start + (end - start) * share
    return start * (max(end, start / 1000) / start) ** share  # An exponential never reaches 0.


def sources_in_play(config: RunSettings, fraction: float, count: int) -> int:
    """The curriculum: training draws from this many of the first sources."""
    if fraction >= config.curriculum:
        return count
    return 1 + int((count - 1) * fraction / config.curriculum)
