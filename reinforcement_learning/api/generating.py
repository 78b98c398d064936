"""Writing episodes as files."""

from pathlib import Path
from typing import Any

from reinforcement_learning.api.global_state import callers_state_kept
from reinforcement_learning.api.signatures import takes
from reinforcement_learning.errors import KitError
from reinforcement_learning.scenarios.evaluator_folder import write_test_folder
from reinforcement_learning.scenarios.selection import EvaluationEpisodes


class GenerateSettings(EvaluationEpisodes):
    out: Path
    """A new or empty folder."""


@takes(GenerateSettings, without=["rewards"])
def generate(**flags: Any) -> Path:
    """Write episodes as a test folder for the official Redis evaluator. Returns that folder."""
    options = GenerateSettings.from_arguments(flags)
    with callers_state_kept():
        run_generation(options)
    return options.out


def run_generation(options: GenerateSettings) -> int:
    """Counts the episodes."""
    if options.rewards:
        raise KitError(
            "Environment files do not hold their rewards. Leave out --rewards, and give it to evaluate."
        )
    cases = options.cases()
    write_test_folder(cases, options.out)
    return len(cases)
