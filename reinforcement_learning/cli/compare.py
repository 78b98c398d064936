"""Compare runs over their training seeds. By default they play the tests that they were evaluated on."""

from pathlib import Path

from reinforcement_learning.api.comparing import CompareSettings, run_comparison
from reinforcement_learning.cli.flags import Positional, parse
from reinforcement_learning.errors import KitError
from reinforcement_learning.evaluation.tables import print_fitted

RUN = Positional(
    "RUN",
    "Run folders, or folders of them. Any other POLICY, such as fixed-rule, gets a row of its own. "
    "TITLE=RUN makes one group of that, with your title.",
    many=True,
)


def main(arguments: list[str]) -> None:
    options, names = parse("compare", __doc__, CompareSettings, arguments, RUN)
    if options.x_axis != "seconds" and not (options.curves or options.report):
        raise KitError("--x-axis is for the learning curves. Add --curves or --report.")
    run_comparison(dict(map(_with_title, names)), options, print_fitted)


def _with_title(word: str) -> tuple[str, str]:
    """A folder's own name may hold an equals sign, and so may a title."""
    splits = [(word[at + 1 :], word[:at]) for at, letter in enumerate(word) if letter == "="]
    return next((own for own in [(word, ""), *splits] if Path(own[0]).exists()), (splits or [(word, "")])[-1])
