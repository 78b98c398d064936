from dataclasses import dataclass
from pathlib import Path

from reinforcement_learning.cli.flags import parse
from reinforcement_learning.scenarios.evaluator_folder import write_test_folder
from reinforcement_learning.scenarios.selection import EvaluationChoice


@dataclass(kw_only=True)
class Options(EvaluationChoice):
    """Write episodes as a test folder for the official Redis evaluator."""

    out: Path
    """A new or empty folder."""


def main(arguments: list[str]) -> None:
    options = parse(Options, "generate", arguments)
    cases = options.cases()
    write_test_folder(cases, options.out)
    print(f"Wrote {len(cases)} episodes and metadata.csv to {options.out}.")
