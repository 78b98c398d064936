"""Results as one HTML page."""

from collections.abc import Callable
from itertools import combinations
from operator import attrgetter
from typing import Any

import numpy as np

from reinforcement_learning.evaluation.rendering import chart, colours, data_urls, render, short
from reinforcement_learning.evaluation.results import (
    FATES,
    PENALTIES,
    PolicyResult,
    breakdown_sentence,
    by_test,
    competition_stop,
    engines_sentence,
    has_deadlines,
    masks_sentence,
    mean_fates,
    paired_difference,
    ranked_by,
    summarise,
    with_margin,
)
from reinforcement_learning.railway.episode import PENALTY_NAMES

WORST_SHOWN = 3
ReplayCommand = Callable[[str, str, str], str]  # From a policy's name, an episode's, and the file to write.


def report_page(results: list[PolicyResult], episodes: str, replay_command: ReplayCommand) -> str:
    """`episodes` says which were played."""
    field = ranked_by(results)
    policies = [_describe(number, result, field, replay_command) for number, result in enumerate(results)]
    # Of a run's checkpoints, only the one that training chose goes into the comparisons.
    compared = [policy for policy in policies if not policy["result"].is_snapshot]
    for policy, colour in zip(compared, colours(len(compared)), strict=True):
        policy["colour"] = colour
    ranked = sorted(compared, key=lambda policy: -policy["summary"][field])
    pairs = combinations([policy["result"] for policy in ranked], 2)
    kinds = [kind for kind in PENALTY_NAMES if any(policy["lost"][kind] for policy in compared)]
    return render(
        "report.html",
        episode_count=len(results[0].episodes),
        episodes=episodes,
        engines=engines_sentence(results),
        policies=policies,
        compared=compared,
        differences=[paired_difference(*pair) for pair in pairs],
        with_margin=with_margin,
        fates=FATES,
        kinds={kind: PENALTIES[kind] for kind in kinds},
        notes=[note(own["result"]) for note in (masks_sentence, breakdown_sentence) for own in compared],
        largest={kind: max(max(p[kind].values()) for p in compared) or 1 for kind in ("fates", "lost")},
        test_chart=_test_chart(compared, field),
        training_chart=_training_chart(policies, field),
        has_scores=field == "score",
        has_deadlines=has_deadlines(results),
        has_stops=policies[0]["summary"]["stops_served"] is not None,
    )


def _describe(number: int, result: PolicyResult, field: str, replay_command: ReplayCommand) -> dict[str, Any]:
    worst = sorted(result.episodes, key=attrgetter(field))[:WORST_SHOWN]
    return {
        "name": result.name,
        "colour": "#c9d0d9",
        "result": result,
        "summary": summarise(result.episodes),
        "tests": {test: summarise(episodes) for test, episodes in by_test(result.episodes).items()},
        "stop": competition_stop(result.episodes),
        "fates": mean_fates(result.episodes),
        "lost": {kind: np.mean([e.penalties[kind] for e in result.episodes]) for kind in PENALTY_NAMES},
        "worst": [
            (episode, replay_command(result.name, episode.episode, f"replay-{number + 1}-{rank + 1}.html"))
            for rank, episode in enumerate(worst)
        ],
    }


def _test_chart(policies: list[dict[str, Any]], field: str) -> tuple[str, str]:
    with chart("", field) as axes:
        for index, policy in enumerate(policies):
            tests = policy["tests"].values()
            places = np.arange(len(tests)) + 0.5 * ((index + 0.5) / len(policies) - 0.5)
            scores = [test[field] for test in tests]
            margins = [test[f"{field}_margin"] or 0 for test in tests]
            colour, label = policy["colour"], short(policy["name"])
            axes.errorbar(places, scores, margins, fmt="o", ms=5, lw=1, color=colour, label=label)
        names = [short(name) for name in policies[0]["tests"]]
        axes.set_xticks(range(len(names)), names, rotation=60 * (len(names) > 5))
        low, high = axes.get_ylim()
        axes.set(xlim=(-0.5, len(names) - 0.5), ylim=(max(low, -0.02), min(high, 1.02)))
        return data_urls(axes)


def _training_chart(policies: list[dict[str, Any]], field: str) -> tuple[str, str] | None:
    chosen = [policy for policy in policies if policy["result"].run and not policy["result"].is_snapshot]
    if not chosen:
        return None
    with chart("minutes of training", field) as axes:
        for best in chosen:
            run, colour = best["result"].run, best["colour"]
            points = sorted(
                (p["result"].training_seconds / 60, p["summary"][field], p["summary"][f"{field}_margin"] or 0)
                for p in policies
                if p["result"].run == run
            )
            minutes, scores, margins = np.array(points).T
            axes.plot(minutes, scores, "o-", ms=4, color=colour, label=short(run))
            axes.fill_between(minutes, scores - margins, scores + margins, color=colour, alpha=0.12, lw=0)
        axes.set_xlim(left=0)
        axes.set_ylim(max(axes.get_ylim()[0], 0), min(axes.get_ylim()[1], 1))
        return data_urls(axes)
