"""Write episodes as a test folder for the official Redis evaluator."""

from reinforcement_learning.api.generating import GenerateSettings, run_generation
from reinforcement_learning.cli.flags import parse


def main(arguments: list[str]) -> None:
    options, _ = parse("generate", __doc__, GenerateSettings, arguments)
    print(f"Wrote {run_generation(options)} episodes and metadata.csv to {options.out}.")
