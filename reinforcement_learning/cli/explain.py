"""Say where a policy loses against the best rule, which inputs it needs, and whether to train on."""

from reinforcement_learning.api.explaining import ExplainSettings, run_explanation
from reinforcement_learning.cli.flags import Positional, parse
from reinforcement_learning.errors import printable
from reinforcement_learning.evaluation.tables import cells_table, print_fitted
from reinforcement_learning.policies.spec import parse_policy

POLICY = Positional(
    "POLICY", "A run folder, or any other policy. A run plays the tests that it was evaluated on."
)


def main(arguments: list[str]) -> None:
    options, (name,) = parse("explain", __doc__, ExplainSettings, arguments, POLICY)
    for section in run_explanation(parse_policy(name, options), options).sections:
        print(section.question, printable(section.answer), sep="\n")
        for cells in section.tables:
            print_fitted(cells_table(cells, ""))
        print(printable(section.method), end="\n\n")
