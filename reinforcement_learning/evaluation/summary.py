"""Means and intervals over episodes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from reinforcement_learning.evaluation.results import EpisodeResult, PolicyResult

LEAST_ARRIVED = 0.25
FEWEST_FOR_INTERVAL = 3
# As tables and pages show them.
ENGINE_PLACES = {
    "compiled": "on the compiled twin",
    "stock": "in the stock environment",
    "mixed": "on both engines",
}
FATE_LABELS = {
    "impossible": "could not have arrived",
    "stayed_by_choice": "never departed, by choice",
    "stayed_by_mask": "never departed, masked",
    "stayed_for_room": "never departed, no room",
    "jammed": "jammed",
    "deadlocked": "deadlocked",
    "under_way": "still under way",
}


class Stop(NamedTuple):
    test: str
    arrived: float
    score: float  # Summed up to there.
    whole_score: float

    def sentence(self) -> str:
        whole = "" if self.score == self.whole_score else f" and not {self.whole_score:.2f}"
        return (
            f"a competition would have stopped after {self.test}, where {self.arrived:.0%} arrived, "
            f"with a sum of {self.score:.2f}{whole}."
        )


def mean_of(episodes: list[EpisodeResult], field: str) -> float:
    return float(np.mean([getattr(episode, field) for episode in episodes]))


def margin(values: Sequence[float], tests: Sequence[str]) -> float | None:
    """Half the width of the 95% Student interval of the mean.

    The tests are fixed and only their episodes are drawn, so only the spread within each test counts.
    """
    groups = [np.array(values)[np.array(tests) == test] for test in dict.fromkeys(tests)]
    if min(map(len, groups)) < 2:
        groups = [np.array(values)]
    if len(values) < FEWEST_FOR_INTERVAL:
        return None
    shares = np.array([len(group) * group.var(ddof=1) / len(values) ** 2 for group in groups])
    if shares.sum() == 0:
        return 0.0
    freedom = shares.sum() ** 2 / (shares**2 / [len(group) - 1 for group in groups]).sum()  # Welch's
    return float(stdtrit(freedom, 0.975) * np.sqrt(shares.sum()))


def interval_text(mean: float, half_width: float | None, style: str, lowest: float = 0.0) -> str:
    """To follow the mean. One that would reach beyond 1, or below `lowest`, is cut there and spelled out."""
    if half_width is None:
        return ""
    low, high = mean - half_width, mean + half_width
    if (lowest <= low and high <= 1) or not lowest <= mean <= 1:  # Rewards of one's own may pay any amount.
        return f"±{half_width:{style.lstrip('+')}}"
    return f"{max(low, lowest):{style}}\N{EN DASH}{min(high, 1):{style}}"


def _margin_of(episodes: list[EpisodeResult], field: str) -> float | None:
    return margin([getattr(episode, field) for episode in episodes], [episode.test for episode in episodes])


def by_test(episodes: list[EpisodeResult]) -> dict[str, list[EpisodeResult]]:
    return {test: [e for e in episodes if e.test == test] for test in dict.fromkeys(e.test for e in episodes)}


def mean_fates(episodes: list[EpisodeResult]) -> dict[str, float]:
    return {fate: float(np.mean([episode.fates[fate] for episode in episodes])) for fate in episodes[0].fates}


def engines_sentence(results: list[PolicyResult]) -> str:
    """Where the episodes were played."""
    names = {
        place: [r.name for r in results if r.engine == engine] for engine, place in ENGINE_PLACES.items()
    }
    used = {place: own for place, own in names.items() if own}
    return ", and ".join(
        place + (f" ({', '.join(own)})" if len(used) > 1 else "") for place, own in used.items()
    )


def summarise(episodes: list[EpisodeResult]) -> dict[str, float | None]:
    summary: dict[str, float | None] = {}
    for field in ("score", "arrived", "deadlocked", "punctuality"):
        summary |= {field: mean_of(episodes, field), f"{field}_margin": _margin_of(episodes, field)}
    seconds = sum(episode.seconds_per_step * episode.steps for episode in episodes)
    return {**summary, "seconds_per_step": seconds / sum(episode.steps for episode in episodes)}


def competition_stop(episodes: list[EpisodeResult]) -> Stop | None:
    """Both competitions end an evaluation after a test in which too few trains arrive."""
    score = 0.0
    for test, own in _competition_rounds(episodes).items():
        score += sum(episode.score for episode in own)
        if (arrived := mean_of(own, "arrived")) < LEAST_ARRIVED:
            return Stop(test, arrived, score, sum(episode.score for episode in episodes))
    return None


def _competition_rounds(episodes: list[EpisodeResult]) -> dict[str, list[EpisodeResult]]:
    """The tests. Files that are named as ECML's are grouped by their level instead."""
    rounds: dict[str, list[EpisodeResult]] = {}
    for episode in episodes:
        level = re.search(r"(level_\d+)_scenario_\d+$", episode.episode)
        rounds.setdefault(level[1] if level else episode.test, []).append(episode)
    return rounds
