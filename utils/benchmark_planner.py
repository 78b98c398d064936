"""Score against thinking time, on the same episodes. Leads and ratios are against the first policy.

python -m utils.benchmark_planner quick normal ppo-dispatch --tests 14
"""

import sys
from pathlib import Path

import numpy as np

from reinforcement_learning.cli.flags import Positional, parse
from reinforcement_learning.common.files import write_text
from reinforcement_learning.common.settings import PositiveCount
from reinforcement_learning.evaluation.results import (
    EpisodeResult,
    PolicyResult,
    csv_text,
    margin,
    result_rows,
    with_margin,
)
from reinforcement_learning.evaluation.scoring import evaluate
from reinforcement_learning.planning.effort import EFFORTS
from reinforcement_learning.policies.spec import PolicySettings, parse_policy
from reinforcement_learning.scenarios.selection import EvaluationEpisodes

COLUMNS = "Policy", "Score", "Arrived", "Paired lead", "Seconds", "Ratio", "First step, s", "Later step, s"


class Options(EvaluationEpisodes):
    processes: PositiveCount | None = None
    """By default one for each core."""
    csv: Path | None = None
    """Write a row for each episode here."""


def thinking(episodes: list[EpisodeResult]) -> float:
    return float(np.mean([episode.seconds_per_step * episode.steps for episode in episodes]))


def row(name: str, episodes: list[EpisodeResult], first: list[EpisodeResult]) -> list[str]:
    def mean_text(values: list[float], style: str) -> str:
        mean, half_width = float(np.mean(values)), margin(values, [episode.test for episode in episodes])
        return with_margin(mean, half_width, style)

    scores, firsts = np.array([[episode.score for episode in own] for own in (episodes, first)], float)
    return [
        name,
        mean_text(scores.tolist(), ".4f"),
        mean_text([episode.arrived for episode in episodes], ".1%"),
        mean_text((scores - firsts).tolist(), "+.4f"),
        f"{thinking(episodes):.1f}",
        f"{thinking(episodes) / thinking(first):.2f}",
        f"{max(episode.first_step_seconds for episode in episodes):.1f}",
        f"{max(episode.slowest_step_seconds for episode in episodes):.1f}",
    ]


def main(options: Options, names: list[str]) -> None:
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    results: list[PolicyResult] = []
    for name in names or EFFORTS:
        is_effort = name in EFFORTS
        spec = (
            parse_policy("planner", PolicySettings.parse({"effort": name}))
            if is_effort
            else parse_policy(name)
        )
        (result,) = evaluate([spec], options.cases(), options.reward_name, options.processes)
        results.append(PolicyResult(name, result.episodes, result.engine, result.rewards))
        print("|", " | ".join(row(name, result.episodes, results[0].episodes)), "|", flush=True)
    if options.csv:
        write_text(options.csv, csv_text(result_rows(results)))


if __name__ == "__main__":
    policies = Positional("POLICY", "Or one of the planner's efforts. By default all of those.", many=True)
    main(*parse("benchmark", __doc__, Options, sys.argv[1:], policies))
