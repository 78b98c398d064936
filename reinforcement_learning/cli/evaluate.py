"""Score policies on the same episodes."""

from reinforcement_learning.api.evaluating import EvaluateSettings, run_evaluation
from reinforcement_learning.cli.flags import Positional, parse
from reinforcement_learning.errors import printable
from reinforcement_learning.evaluation.results import PolicyResult, breakdown_sentence, competition_stop
from reinforcement_learning.evaluation.tables import fates_table, print_fitted, results_table, training_table

POLICY = Positional(
    "POLICY",
    "planner, fixed-rule and other rules, shipped checkpoints' names, files, run folders, or module:Class.",
    many=True,
)


def main(arguments: list[str]) -> None:
    options, names = parse("evaluate", __doc__, EvaluateSettings, arguments, POLICY)
    run_evaluation(names, options, _show)


def _show(results: list[PolicyResult]) -> None:
    chosen = [result for result in results if not result.is_snapshot]
    print_fitted(results_table(chosen), fates_table(chosen))
    for result in chosen:
        if sentence := breakdown_sentence(result):
            print(printable(sentence))
        if stop := competition_stop(result.episodes):
            print(printable(f"{result.name}: {stop.sentence()}"))
    for run in dict.fromkeys(result.run for result in results if result.is_snapshot):
        print_fitted(training_table([result for result in results if result.run == run]))
