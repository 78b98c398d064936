"""What an evaluation finds: results, their means and intervals, and those as JSON and CSV."""

import csv
import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import flatland
import numpy as np

from reinforcement_learning.common.settings import flag
from reinforcement_learning.common.user_code import names_code, with_colon
from reinforcement_learning.railway.episode import NEVER
from reinforcement_learning.railway.waits import MASK_NAMES

LEAST_ARRIVED = 0.25
FEWEST_FOR_INTERVAL = 3
MOST_DELAYED = 3
SEED_SPREAD = 0.01  # About how far apart runs lie that differ only in their seed.
NO_SCORE = "none"
# As tables and pages show them.
ENGINE_PLACES = {
    "compiled": "on the compiled twin",
    "stock": "in the stock environment",
    "mixed": "on both engines",
}
# One vocabulary for all tables and pages: each word, and what it means.
FATES = {
    "impossible": ("could not have arrived", "Its track, timetable or a breakdown left it no chance."),
    "stayed_by_choice": ("never departed, by choice", "The policy kept it at home."),
    "stayed_by_mask": ("never departed, masked", "A mask forbade it to depart, as that could end in a jam."),
    "stayed_for_room": ("never departed, no room", "Its first cell was taken, or it could book no path."),
    "jammed": ("departed, jammed", "It stands in or behind a circle of trains that wait for each other."),
    "deadlocked": ("departed, deadlocked", "It can never move again, whatever the policy does."),
    "under_way": ("departed, still under way", "It could still move when the episode ended."),
}
PENALTIES = {
    "collision": ("stopped by force", "It ran into another train, or made a move that was not possible."),
    "late": ("arrived late", "It reached its target after the deadline."),
    "cancelled": ("never departed", "Whatever the cause."),
    "not_arrived": ("departed, did not arrive", "It was jammed, deadlocked or still under way."),
    "stop_missed": ("missed a stop", "It did not halt there."),
    "stop_late": ("reached a stop late", "After its latest arrival there."),
    "stop_early": ("left a stop early", "Before its earliest departure there."),
    "other": ("other penalties", "Of a reward class that does not itemise them."),
}
FATE_TEXTS = {fate: words for fate, (words, _) in FATES.items()}


@dataclass
class EpisodeResult:
    test: str
    episode: str
    trains: int
    steps: int
    score: float | None  # None without deadlines, or by some reward classes.
    arrived: float
    deadlocked: float
    penalties: dict[str, float]  # The score lost to each kind.
    seconds_per_step: float  # The policy's and its builder's, without the environment's.
    first_step_seconds: float
    slowest_step_seconds: float  # After the first.
    punctuality: float
    fates: dict[str, float]  # Of those that did not arrive, as shares of all trains.
    stops_served: float | None = None  # None without stops.
    # With a mask of the user's: the decisions that it narrowed, and those in which it left no action.
    mask_acted: int | None = None
    mask_ignored: int | None = None
    # The fate stayed_by_mask, by each mask's flag.
    kept_home_by: dict[str, float] = field(default_factory=dict)
    arrivals: list[int] = field(default_factory=list)  # By train: its step, or NEVER.
    without_script: "EpisodeResult | None" = None  # The same draws, but none of --breakdown.

    def breakdown_cost(self) -> float | None:
        """In score, or in arrivals where there is none."""
        if not (plain := self.without_script):
            return None
        return (
            plain.arrived - self.arrived
            if self.score is None or plain.score is None
            else plain.score - self.score
        )

    def delays(self) -> list[tuple[int, int | None]]:
        """The trains that arrive later for --breakdown, with their steps. None, for never, comes first."""
        pairs = zip(self.arrivals, self.without_script.arrivals, strict=True) if self.without_script else ()
        late = [
            (own, None if now == NEVER else now - then) for own, (now, then) in enumerate(pairs) if now > then
        ]
        return sorted(late, key=lambda pair: -(pair[1] or NEVER))

    def plain(self) -> dict[str, Any]:
        """As files have it."""
        values = {
            name: value for name, value in vars(self).items() if name not in ("arrivals", "without_script")
        }
        if not self.without_script:
            return values
        delayed = ", ".join(f"{handle}: {steps or 'lost'}" for handle, steps in self.delays())
        return values | {"breakdown_cost": self.breakdown_cost(), "delayed": delayed}


@dataclass
class PolicyResult:
    name: str
    episodes: list[EpisodeResult]
    engine: str  # compiled, stock, or mixed.
    rewards: str = "default"
    # For the checkpoints of a run folder.
    run: str | None = None
    training_seconds: float = 0.0
    is_snapshot: bool = False  # One from along the way, and not the run's best.


class Stop(NamedTuple):
    test: str
    arrived: float
    score: float  # Summed up to there.
    whole_score: float

    def sentence(self) -> str:
        whole = "" if np.isclose(self.score, self.whole_score) else f" and not {self.whole_score:.2f}"
        return (
            f"a competition would have stopped after {self.test}, where {self.arrived:.0%} arrived, "
            f"with a sum of {self.score:.2f}{whole}."
        )


def ranked_by(results: list[PolicyResult]) -> str:
    """The field by which these are compared: the score, or the arrivals where an episode has none."""
    return "score" if all(have_scores(result.episodes) for result in results) else "arrived"


def have_scores(episodes: list[EpisodeResult]) -> bool:
    return all(episode.score is not None for episode in episodes)


def has_deadlines(results: list[PolicyResult]) -> bool:
    """If so, punctuality says something. Where a reward class gives no score, that is taken to hold."""
    return ranked_by(results) == "score" or names_code(with_colon(results[0].rewards))


def stops_served(episodes: list[EpisodeResult]) -> float | None:
    """The mean over those that have stops."""
    shares = [episode.stops_served for episode in episodes if episode.stops_served is not None]
    return float(np.mean(shares)) if shares else None


def stops_text(episodes: list[EpisodeResult]) -> str:
    return "" if (share := stops_served(episodes)) is None else f"{share:.1%}"


def mean_of(episodes: list[EpisodeResult], name: str) -> float:
    return float(np.mean([getattr(episode, name) for episode in episodes]))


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
    from scipy.special import stdtrit  # It is slow to import.

    freedom = shares.sum() ** 2 / (shares**2 / [len(group) - 1 for group in groups]).sum()  # Welch's
    return float(stdtrit(freedom, 0.975) * np.sqrt(shares.sum()))


def with_margin(mean: float, half_width: float | None, style: str) -> str:
    """The one form of an interval, in the terminal and on pages."""
    return f"{mean:{style}}" + ("" if half_width is None else f" ±{half_width:{style.lstrip('+')}}")


def score_text(episodes: list[EpisodeResult]) -> str:
    return f"{mean_of(episodes, 'score'):.3f}" if have_scores(episodes) else NO_SCORE


def by_test(episodes: list[EpisodeResult]) -> dict[str, list[EpisodeResult]]:
    return {test: [e for e in episodes if e.test == test] for test in dict.fromkeys(e.test for e in episodes)}


def mean_fates(episodes: list[EpisodeResult]) -> dict[str, float]:
    return {fate: float(np.mean([episode.fates[fate] for episode in episodes])) for fate in episodes[0].fates}


def masks_sentence(result: PolicyResult) -> str:
    """Which masks kept its trains at home, if any did."""
    shares = {
        mask: np.mean([own.kept_home_by.get(mask, 0) for own in result.episodes]) for mask in MASK_NAMES
    }
    named = [f"{share:.1%} by {flag(mask)}" for mask, share in shares.items() if share]
    return f"Kept at home under {result.name}: {', '.join(named)}." if named else ""


def breakdown_sentence(result: PolicyResult) -> str:
    """What the scripted breakdowns cost, if there were any."""
    costs = [cost for episode in result.episodes if (cost := episode.breakdown_cost()) is not None]
    if not costs:
        return ""
    mean = with_margin(float(np.mean(costs)), margin(costs, [own.test for own in result.episodes]), ".3f")
    delays = [(own.episode, *delay) for own in result.episodes for delay in own.delays()]
    most = [
        f"train {handle} of {episode} " + (f"by {steps} steps" if steps else "no longer arrives")
        for episode, handle, steps in sorted(delays, key=lambda delay: -(delay[2] or NEVER))[:MOST_DELAYED]
    ]
    trains = f"Of {len(delays)} delayed, the worst: {', '.join(most)}." if most else "No train arrives later."
    what = "score" if have_scores(result.episodes) else "arrivals"
    return f"--breakdown costs {result.name} {mean} in {what}, against the same draws without it. {trains}"


def paired_difference(first: PolicyResult, second: PolicyResult) -> dict[str, Any]:
    value = attrgetter(ranked_by([first, second]))
    gains = [value(one) - value(other) for one, other in zip(first.episodes, second.episodes, strict=True)]
    mean, half_width = float(np.mean(gains)), margin(gains, [episode.test for episode in first.episodes])
    return {
        "first": first.name,
        "second": second.name,
        "mean": mean,
        "margin": half_width,
        "is_clear": half_width is not None and abs(mean) > half_width,
        "better": sum(gain > 0 for gain in gains),
        "equal": gains.count(0),
        "worse": sum(gain < 0 for gain in gains),
    }


def finding_of(difference: dict[str, Any]) -> str:
    finding = ("better" if difference["mean"] > 0 else "worse") if difference["is_clear"] else "not clear"
    return f"{finding}, at {with_margin(difference['mean'], difference['margin'], '+.3f')}"


def engines_sentence(results: list[PolicyResult]) -> str:
    """Where the episodes were played, and by which rules they were scored."""
    names = {engine: [r.name for r in results if r.engine == engine] for engine in ENGINE_PLACES}
    used = {ENGINE_PLACES[engine]: ", ".join(own) for engine, own in names.items() if own}
    places = ", and ".join(f"{place} ({own})" if len(used) > 1 else place for place, own in used.items())
    cause = "which give" if has_deadlines(results) else "no deadlines, so"
    unscored = "" if ranked_by(results) == "score" else f" ({cause} no score: arrivals are compared)"
    return f"{places}, {rules_text(results[0].rewards)}{unscored}"


def rules_text(rewards: str) -> str:
    return f"with the {rewards} rewards of flatland-rl {flatland.__version__}"


def summarise(episodes: list[EpisodeResult]) -> dict[str, float | None]:
    summary: dict[str, float | None] = {"score": None, "score_margin": None}
    tests = [episode.test for episode in episodes]
    for name in ("score",) * have_scores(episodes) + ("arrived", "deadlocked", "punctuality"):
        values = [getattr(episode, name) for episode in episodes]
        summary |= {name: float(np.mean(values)), f"{name}_margin": margin(values, tests)}
    steps = sum(episode.steps for episode in episodes)
    seconds = sum(episode.seconds_per_step * episode.steps for episode in episodes)
    summary["stops_served"] = stops_served(episodes)
    return {**summary, "steps": steps / len(episodes), "seconds_per_step": seconds / steps}


def competition_stop(episodes: list[EpisodeResult]) -> Stop | None:
    """Both competitions end an evaluation after a test in which too few trains arrive."""
    score = 0.0
    for test, own in _competition_rounds(episodes).items() if have_scores(episodes) else ():
        score += len(own) * mean_of(own, "score")
        if (arrived := mean_of(own, "arrived")) < LEAST_ARRIVED:
            return Stop(test, arrived, score, len(episodes) * mean_of(episodes, "score"))
    return None


def _competition_rounds(episodes: list[EpisodeResult]) -> dict[str, list[EpisodeResult]]:
    """The tests. Files that are named as ECML's are grouped by their level instead."""
    rounds: dict[str, list[EpisodeResult]] = {}
    for episode in episodes:
        level = re.search(r"(level_\d+)_scenario_\d+(/Draw_\d+)?$", episode.episode)
        rounds.setdefault(level[1] if level else episode.test, []).append(episode)
    return rounds


def results_json(results: list[PolicyResult], is_complete: bool) -> str:
    policies = [
        {
            "name": result.name,
            "engine": result.engine,
            "rewards": result.rewards,
            "flatland": flatland.__version__,
            **({"training_seconds": result.training_seconds} if result.run else {}),
            **_summary(result.episodes),
            "competition_stop": (stop := competition_stop(result.episodes)) and stop._asdict(),
            "tests": [
                {"test": test, **_summary(episodes)} for test, episodes in by_test(result.episodes).items()
            ],
            "episodes": [episode.plain() for episode in result.episodes],
        }
        for result in results
    ]
    return json.dumps({"format_version": 1, "complete": is_complete, "policies": policies}, indent=1) + "\n"


def _summary(episodes: list[EpisodeResult]) -> dict[str, Any]:
    return {**summarise(episodes), "fates": mean_fates(episodes)}


def result_rows(results: list[PolicyResult]) -> list[dict[str, Any]]:
    rows = []
    for result in results:
        for episode in result.episodes:
            row = {"policy": result.name, **episode.plain()}
            row |= {f"lost_to_{kind}": lost for kind, lost in row.pop("penalties").items()}
            row |= {f"fate_{fate}": share for fate, share in row.pop("fates").items()}
            kept = row.pop("kept_home_by")
            row |= {"rewards": result.rewards, "flatland": flatland.__version__}
            rows.append(row | {f"kept_home_by_{mask}": kept.get(mask, 0.0) for mask in MASK_NAMES})
    return rows


def csv_text(rows: list[dict[str, Any]]) -> str:
    file = io.StringIO()
    table = csv.DictWriter(file, list(rows[0]))
    table.writeheader()
    table.writerows({column: _as_text(value) for column, value in row.items()} for row in rows)
    return file.getvalue()


def _as_text(value: object) -> object:
    """A spreadsheet would run a name such as =SUM(A1) as a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value
