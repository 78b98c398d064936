"""Score against thinking time, beside the planner of the last release, on the same episodes.

python -m utils.benchmark_planner --policies quick normal ppo-dispatch --tests 14
"""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
import tyro

from reinforcement_learning.evaluation.result_files import csv_text, result_rows
from reinforcement_learning.evaluation.results import EpisodeResult, PolicyResult
from reinforcement_learning.evaluation.scoring import evaluate
from reinforcement_learning.evaluation.summary import interval_text, margin
from reinforcement_learning.planning.effort import EFFORTS, EffortName
from reinforcement_learning.policies.choice import PolicyChoice
from reinforcement_learning.scenarios.selection import EvaluationChoice
from reinforcement_learning.storage import write_text
from utils.released_planner import COMMIT

COLUMNS = "Policy", "Score", "Arrived", "Paired lead", "Seconds", "Ratio", "First step, s", "Later step, s"


@dataclass(kw_only=True)
class Options(EvaluationChoice):
    policies: tuple[str, ...] = tuple(EFFORTS)
    """The planner's efforts, or any other POLICY."""
    processes: int | None = None
    csv: Path | None = None
    """Write a row for each episode here."""


def thinking(episodes: list[EpisodeResult]) -> float:
    return float(np.mean([episode.seconds_per_step * episode.steps for episode in episodes]))


def row(name: str, episodes: list[EpisodeResult], released: list[EpisodeResult]) -> list[str]:
    def mean_text(values: list[float], style: str) -> str:
        mean, half_width = float(np.mean(values)), margin(values, [episode.test for episode in episodes])
        return f"{mean:{style}} {interval_text(mean, half_width, style, lowest=-1)}"

    return [
        name,
        mean_text([episode.score for episode in episodes], ".4f"),
        mean_text([episode.arrived for episode in episodes], ".1%"),
        mean_text([new.score - old.score for new, old in zip(episodes, released, strict=True)], "+.4f"),
        f"{thinking(episodes):.1f}",
        f"{thinking(episodes) / thinking(released):.2f}",
        f"{max(episode.first_step_seconds for episode in episodes):.1f}",
        f"{max(episode.slowest_step_seconds for episode in episodes):.1f}",
    ]


def main(options: Options) -> None:
    choices = {COMMIT: PolicyChoice("utils.released_planner:ReleasedPlanner")}
    choices |= {name: PolicyChoice(name) for name in options.policies}
    for effort in get_args(EffortName):
        if effort in choices:
            choices[effort] = PolicyChoice("planner", effort=effort)
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    results: list[PolicyResult] = []
    for name, choice in choices.items():
        (result,) = evaluate([choice], options.cases(), options.reward_name, options.processes)
        results.append(PolicyResult(name, result.episodes, result.engine))
        print("|", " | ".join(row(name, result.episodes, results[0].episodes)), "|", flush=True)
    if options.csv:
        write_text(options.csv, csv_text(result_rows(results)))


if __name__ == "__main__":
    main(tyro.cli(Options))
