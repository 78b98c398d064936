"""Write episodes as a test folder for the official Redis evaluator."""

from pathlib import Path

from reinforcement_learning.cli.flags import parse
from reinforcement_learning.errors import KitError
from reinforcement_learning.scenarios.evaluator_folder import write_test_folder
from reinforcement_learning.scenarios.selection import EvaluationEpisodes


class Options(EvaluationEpisodes):
    out: Path
    """A new or empty folder."""


def main(arguments: list[str]) -> None:
    options, _ = parse("generate", __doc__, Options, arguments)
    if options.rewards:
        raise KitError(
            "Environment files do not hold their rewards. Leave out --rewards, and give it to evaluate."
        )
    cases = options.cases()
    write_test_folder(cases, options.out)
    print(f"Wrote {len(cases)} episodes and metadata.csv to {options.out}.")
