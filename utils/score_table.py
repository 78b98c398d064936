"""Policies by test on flatland3, in the stock environment, as a Markdown table.

    python -m utils.score_table planner ppo utils.peers:FixedRule --keep runs/scores

The largest tests take most of the time, so they get fewer levels. Every test counts the same in the mean.
Results that the --keep folder already holds are not played again.
"""

import json
from dataclasses import asdict
from pathlib import Path
from urllib.parse import quote

import numpy as np
import tyro
from scipy import stats

from reinforcement_learning.evaluation.scoring import EpisodeResult, evaluate
from reinforcement_learning.evaluation.summary import mean_of
from reinforcement_learning.policies.choice import PolicyChoice
from reinforcement_learning.scenarios.selection import EvaluationChoice
from reinforcement_learning.storage import write_text

TESTS, FIRST_LARGE_TEST = 15, 11


def episodes_of(
    policy: str, test: int, levels: int, keep: Path, processes: int | None
) -> list[EpisodeResult]:
    path = keep / quote(policy, safe="") / f"{test}.json"
    episodes = [EpisodeResult(**fields) for fields in json.loads(path.read_text())] if path.exists() else []
    if cases := EvaluationChoice(tests=str(test), levels=levels).cases()[len(episodes) :]:
        episodes += evaluate([PolicyChoice(policy)], cases, "default", processes)[0].episodes
        write_text(path, json.dumps([asdict(episode) for episode in episodes]))
    return episodes[:levels]


def mean_over_tests(tests: list[list[EpisodeResult]], field: str) -> tuple[float, float]:
    """With half its 95% interval. A test with one episode is given the others' mean variance."""
    values = [np.array([getattr(episode, field) for episode in test]) for test in tests]
    pooled = np.mean([test.var(ddof=1) for test in values if len(test) > 1])
    variance = (
        sum((test.var(ddof=1) if len(test) > 1 else pooled) / len(test) for test in values) / len(values) ** 2
    )
    freedom = sum(len(test) - 1 for test in values)
    return float(np.mean([test.mean() for test in values])), float(
        stats.t.ppf(0.975, freedom) * variance**0.5
    )


def main(
    policies: tyro.conf.Positional[tuple[str, ...]],
    keep: Path,
    levels: int = 3,
    large_levels: int = 1,
    processes: int | None = None,
) -> None:
    counts = [levels] * FIRST_LARGE_TEST + [large_levels] * (TESTS - FIRST_LARGE_TEST)
    results = [
        {
            test: episodes_of(policy, test, count, keep, processes)
            for test, count in enumerate(counts)
            if count
        }
        for policy in policies
    ]
    rows = {
        str(test): [f"{mean_of(r[test], 'score'):.3f} / {mean_of(r[test], 'arrived'):.0%}" for r in results]
        for test in results[0]
    }
    for field, style in (("score", ".3f"), ("arrived", ".1%"), ("deadlocked", ".1%")):
        means = [mean_over_tests(list(result.values()), field) for result in results]
        rows[f"**{field}**"] = [f"{mean:{style}} ±{margin:{style}}" for mean, margin in means]
    last = list(results[0])[-1]
    rows[f"ms a step, Test {last}"] = [f"{1000 * mean_of(r[last], 'seconds_per_step'):.1f}" for r in results]
    print("| |", " | ".join(f"`{policy}`" for policy in policies), "|\n" + "|---" * (len(policies) + 1) + "|")
    for name, cells in rows.items():
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    tyro.cli(main)
