"""Compare runs over their training seeds. By default they play the tests that they were evaluated on."""

from rich.console import Console

from reinforcement_learning.api.comparing import CompareSettings, run_comparison
from reinforcement_learning.cli.flags import Positional, parse
from reinforcement_learning.errors import KitError

RUN = Positional(
    "RUN",
    "Run folders, or folders of them. Any other POLICY, such as shortest-path, gets a row of its own.",
    many=True,
)


def main(arguments: list[str]) -> None:
    options, names = parse("compare", __doc__, CompareSettings, arguments, RUN)
    if options.x_axis != "seconds" and not (options.curves or options.report):
        raise KitError("--x-axis is for the learning curves. Add --curves or --report.")
    run_comparison(names, options, Console().print)
