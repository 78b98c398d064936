from dataclasses import dataclass

import tyro
from rich.console import Console

from reinforcement_learning.api.evaluating import EvaluationFlags, run_evaluation
from reinforcement_learning.cli.flags import parse
from reinforcement_learning.errors import printable
from reinforcement_learning.evaluation.results import PolicyResult
from reinforcement_learning.evaluation.summary import competition_stop
from reinforcement_learning.evaluation.tables import fates_table, results_table, training_table


@dataclass(kw_only=True)
class Options(EvaluationFlags):
    """Score policies on the same episodes."""

    policies: tyro.conf.Positional[tuple[str, ...]] = ()
    """planner, shortest-path, random, shipped checkpoints' names, files, run folders, or module:Class."""


def main(arguments: list[str]) -> None:
    options = parse(Options, "evaluate", arguments)
    run_evaluation(options.policies, options, _show)


def _show(results: list[PolicyResult]) -> None:
    console = Console()
    chosen = [result for result in results if not result.is_snapshot]
    console.print(results_table(chosen), fates_table(chosen))
    for result in chosen:
        if stop := competition_stop(result.episodes):
            print(printable(f"{result.name}: {stop.sentence()}"))
    for run in dict.fromkeys(result.run for result in results if result.is_snapshot):
        console.print(training_table([result for result in results if result.run == run]))
