from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import tyro
from rich.console import Console

from reinforcement_learning.cli.flags import parse
from reinforcement_learning.errors import KitError, suggestion
from reinforcement_learning.evaluation.charts import data_url, svg_of
from reinforcement_learning.evaluation.comparison import table
from reinforcement_learning.evaluation.comparison.curves import XAxis, learning_curves
from reinforcement_learning.evaluation.comparison.groups import Run, find_runs, group_runs
from reinforcement_learning.evaluation.flags import ScoringFlags
from reinforcement_learning.evaluation.scoring import evaluate
from reinforcement_learning.evaluation.summary import engines_sentence
from reinforcement_learning.evaluation.tables import comparison_table
from reinforcement_learning.evaluation.templating import render
from reinforcement_learning.policies.resolve import share_out_flags
from reinforcement_learning.settings import flag
from reinforcement_learning.storage import check_outputs, write_text
from reinforcement_learning.text_files import plain_key

_OUTPUTS = ("markdown", "latex", "csv", "report", "curves")


@dataclass(kw_only=True)
class Options(ScoringFlags):
    """Compare runs over their training seeds. By default they play the tests that they were evaluated on."""

    runs: tyro.conf.Positional[tuple[str, ...]] = ()
    """Run folders, or folders of them. Any other POLICY, such as shortest-path, gets a row of its own."""
    group_by: str | None = None
    """Settings, such as policy,learning_rate. By default all that differ, except the seed."""
    against: str | None = None
    """The label of the group that differences are taken from. By default the first."""
    checkpoint: Literal["best", "last"] = "best"
    """Which of each run's checkpoints plays."""
    x_axis: XAxis = "seconds"
    """Of the learning curves."""
    markdown: Path | None = None
    """Write the table, and one by test, here."""
    latex: Path | None = None
    """Write the table here."""
    csv: Path | None = None
    """Write a row for each group here."""
    report: Path | None = None
    """Write a page with the tables and the learning curves here."""
    curves: Path | None = None
    """Write the learning curves here, as an SVG file."""


def main(arguments: list[str]) -> None:
    options = parse(Options, "compare", arguments)
    _check_outputs(options)
    found = (run for name in options.runs if Path(name).is_dir() for run in find_runs(Path(name)))
    runs = list({run.folder.path.resolve(): run for run in found}.values())
    if not runs:
        raise KitError("No run folder is named. Try: flatland-kit compare runs")
    keys = [plain_key(key) for key in options.group_by.split(",")] if options.group_by else None
    grouped = group_runs(runs, keys)
    policies = {
        label: [str(getattr(run.folder, options.checkpoint)) for run in own] for label, own in grouped.items()
    }
    for name in (name for name in options.runs if not Path(name).is_dir()):
        policies[f"{name} (given)" if name in grouped else name] = [name]
    reference = options.against or next(iter(policies))
    if reference not in policies:
        hint = suggestion(reference, policies) or f" Choose from: {'; '.join(policies)}."
        raise KitError(f"There is no group {reference!r}.{hint}")
    curves = learning_curves(grouped, options.x_axis)
    if options.curves and curves is None:
        raise KitError("Some runs logged fewer than two scores, so there are no curves. Leave out --curves.")

    options = _with_episodes_of(runs, options)
    choices, cases = [options.choice(name) for own in policies.values() for name in own], options.cases()
    results = evaluate(
        share_out_flags(choices),
        cases,
        options.reward_name,
        options.processes,
        options.engine,
        options.episode_seconds,
    )
    by_name = {result.name: result for result in results}
    groups = {
        label: table.Group(label, [by_name[name] for name in own], label in grouped)
        for label, own in policies.items()
    }
    rows = table.compare(list(groups.values()), groups[reference])
    caption = (
        f"Scores of {options.checkpoint}.pt on {len(cases)} episodes ({options.description()}) "
        f"{engines_sentence(results)}. Brackets hold 95% bootstrap intervals over seeds and episodes. "
        f"IQM is the interquartile mean. Differences in the mean are paired, and from {reference}."
    )
    summary, by_test = table.summary_cells(rows), table.by_test_cells(list(groups.values()))
    Console().print(comparison_table(summary, caption))
    if options.markdown:
        write_text(options.markdown, table.markdown([summary, by_test], caption))
    if options.latex:
        write_text(options.latex, table.latex(summary, caption))
    if options.csv:
        write_text(options.csv, table.comparison_csv(rows))
    if options.curves and curves:
        write_text(options.curves, svg_of(curves).decode())
    if options.report:
        each_run = table.each_run_cells(list(groups.values()))
        tables = {"summary": summary, "by_test": by_test, "runs": each_run}
        write_text(
            options.report,
            render("comparison.html", caption=caption, curves=curves and data_url(curves), **tables),
        )


def _check_outputs(options: Options) -> None:
    if options.curves and options.curves.suffix.lower() != ".svg":
        raise KitError(f"--curves writes SVG, so end the name {options.curves} with .svg.")
    if options.x_axis != Options.x_axis and not (options.curves or options.report):
        raise KitError("--x-axis is for the learning curves. Add --curves or --report.")
    check_outputs({flag(name): getattr(options, name) for name in _OUTPUTS})


def _with_episodes_of(runs: list[Run], options: Options) -> Options:
    """Unless the flags choose episodes, those of the runs' own evaluations."""
    if options.suite or options.envs or options.is_own_test:
        return options
    given = options.plain()
    agreed: dict[str, Any] = {}
    for name in ("suite", "envs", "ecml_folder", "rewards", "tests", "trains", "size", "cities", "scene"):
        values = {run.settings.get(name) for run in runs}
        if name == "tests":
            values = {run.settings.get("evaluation_tests", run.settings.get(name)) for run in runs}
        if name not in given and len(values) > 1:
            raise KitError(f"The runs differ in {name}, so say what they should play with --suite or --envs.")
        agreed[name] = given.get(name, values.pop())
    return replace(options, **agreed)
