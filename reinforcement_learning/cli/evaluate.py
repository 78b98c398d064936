from dataclasses import dataclass
from pathlib import Path

import tyro
from rich.console import Console

from reinforcement_learning.cli.flags import parse
from reinforcement_learning.cli.policy_flags import PolicyFlags
from reinforcement_learning.errors import KitError
from reinforcement_learning.evaluation.scoring import evaluate, evaluation_cases
from reinforcement_learning.evaluation.summary import results_json, results_table
from reinforcement_learning.railway.selection import EpisodeChoice
from reinforcement_learning.storage import check_writable, write_text


@dataclass(kw_only=True)
class Options(PolicyFlags, EpisodeChoice):
    """Score policies on the same episodes, in the stock environment."""

    positive = ("levels", "processes")

    policies: tyro.conf.Positional[tuple[str, ...]] = ()
    """planner, shortest-path, random, shipped checkpoints' names, files, run folders, or module:Class."""
    levels: int | None = None
    """Episodes of each test. By default the suite's own number."""
    seed: int = 0
    """Another number gives other episodes of a suite."""
    processes: int | None = None
    """By default one for each core."""
    json: Path | None = None
    """Write every episode's result here."""


def main(arguments: list[str]) -> None:
    options = parse(Options, "evaluate", arguments)
    if not options.policies:
        raise KitError("No policy is named. Try: flatland-kit evaluate shortest-path random --suite quick")
    if options.json:
        check_writable(options.json)
    choices = [options.choice(name) for name in options.policies]
    cases = evaluation_cases(options.sources(), options.levels, options.seed)
    results = evaluate(choices, cases, options.reward_name, options.processes)
    Console().print(results_table(results))
    if options.json:
        write_text(options.json, results_json(results))
