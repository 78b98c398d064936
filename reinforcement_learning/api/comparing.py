"""Comparing runs over their training seeds."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from rich.table import Table

from reinforcement_learning.api.global_state import callers_state_kept
from reinforcement_learning.api.notebooks import Rows, chart_html, tables_html
from reinforcement_learning.api.signatures import takes
from reinforcement_learning.common.files import plain_key, write_bytes, write_text
from reinforcement_learning.common.kept_code import offer_code
from reinforcement_learning.common.processes import Helpers
from reinforcement_learning.common.settings import flag
from reinforcement_learning.errors import KitError, suggestion
from reinforcement_learning.evaluation.comparison import table
from reinforcement_learning.evaluation.comparison.curves import Curves, XAxis, learning_curves
from reinforcement_learning.evaluation.comparison.runs import (
    Run,
    code_differences,
    find_runs,
    group_runs,
    note_mixed,
)
from reinforcement_learning.evaluation.journal import Journal
from reinforcement_learning.evaluation.rendering import data_url, data_urls, picture_of, render
from reinforcement_learning.evaluation.results import csv_text, engines_sentence
from reinforcement_learning.evaluation.scoring import evaluate_with
from reinforcement_learning.evaluation.settings import ScoringSettings
from reinforcement_learning.evaluation.tables import cells_table
from reinforcement_learning.policies.shared_flags import share_out_flags
from reinforcement_learning.policies.spec import parse_policy
from reinforcement_learning.scenarios.selection import EpisodeSettings
from reinforcement_learning.scenarios.sources import Case, FileSource
from reinforcement_learning.training.held_out import split_sources
from reinforcement_learning.training.references import add_references
from reinforcement_learning.training.settings import RunSettings

_OUTPUTS = ("markdown", "latex", "csv", "report", "curves")


class CompareSettings(ScoringSettings):
    group_by: str | None = None
    """Settings, such as policy,learning_rate. By default all that differ, except the seed."""
    against: str | None = None
    """The title of the group that differences are taken from. By default the first."""
    checkpoint: Literal["best", "last"] = "best"
    """Which of each run's checkpoints plays."""
    x_axis: XAxis = "seconds"
    """Of the learning curves."""
    markdown: Path | None = None
    """Write the table, and one by test, here."""
    latex: Path | None = None
    """Write the table here, with the file's name as its label."""
    by_test: bool = False
    """Let the LaTeX table have a row for each test."""
    csv: Path | None = None
    """Write a row for each group here."""
    report: Path | None = None
    """Write a page with the tables and the learning curves here."""
    curves: Path | None = None
    """Write the learning curves here, as .svg, .pdf or .csv."""


@takes(CompareSettings)
def compare(runs: str | Path | Sequence[str | Path] | Mapping[str, str | Path], **flags: Any) -> Rows:
    """Compare runs over their training seeds. Returns a dict for each group of runs, as `csv` has them.

    `runs` are run folders, or folders of them. Any other POLICY, such as fixed-rule, gets a row too.
    A dict gives each a title of your own, and makes all runs in a folder one group.
    """
    names = [runs] if isinstance(runs, str | Path) else runs
    titled = {str(name): title for title, name in runs.items()} if isinstance(runs, Mapping) else {}
    with callers_state_kept():
        return run_comparison(
            titled or dict.fromkeys(map(str, names), ""), CompareSettings.from_arguments(flags)
        )


def run_comparison(
    names: dict[str, str], options: CompareSettings, show: Callable[[Table], None] = lambda _: None
) -> Rows:
    """`names` are folders or policies, each with the title that the user has chosen, if any."""
    if options.curves and options.curves.suffix.lower() not in (".svg", ".pdf", ".csv"):
        raise KitError(f"Cannot tell what to write to {options.curves}. End it with .svg, .pdf or .csv.")
    if options.by_test and not options.latex:
        raise KitError("--by-test is for --latex. Add that, or leave it out.")
    grouped = _grouped(
        {name: title for name, title in names.items() if Path(name).is_dir()}, options.group_by
    )
    runs = [run for own in grouped.values() for run in own]
    rules = {
        title or name + " (given)" * (name in grouped): name
        for name, title in names.items()
        if not Path(name).is_dir()
    }
    folders = {title: [run.folder for run in own] for title, own in grouped.items()}
    policies = {
        title: [str(getattr(run, options.checkpoint)) for run in own] for title, own in folders.items()
    }
    policies |= {title: [name] for title, name in rules.items()}
    reference = options.against or next(iter(policies))
    if reference not in policies:
        hint = suggestion(reference, policies) or f" Choose from: {'; '.join(policies)}."
        raise KitError(f"There is no group {reference!r}.{hint}")
    curves = learning_curves(folders, options.x_axis)
    if options.curves and curves is None:
        raise KitError("Some runs logged fewer than two scores, so there are no curves. Leave out --curves.")

    is_chosen = bool(options.suite or options.envs or options.is_own_test)
    options = options if is_chosen else _with_episodes_of(runs, options)
    plays_own_files = options.envs and not is_chosen
    cases, held_out = _held_out_cases(runs, options) if plays_own_files else (options.cases(), "")
    specs = [parse_policy(name, options) for own in policies.values() for name in own]
    options.check_outputs(_OUTPUTS, specs)
    options = options.with_rewards_of(specs)
    journal = Journal(share_out_flags(specs, cases[0]), cases, options.reward_name, options.resume)
    with Helpers(options.processes, len(specs) * len(cases)) as helpers, journal:
        results = evaluate_with(helpers, journal, options.engine, options.episode_seconds)
    by_name = {result.name: result for result in results}
    groups = {
        title: table.Group(title, [by_name[name] for name in own], title in grouped)
        for title, own in policies.items()
    }
    rows = table.compare(list(groups.values()), groups[reference])
    caption = (
        f"Scores of {options.checkpoint}.pt on {len(cases)} episodes ({options.description()}) "
        f"{engines_sentence(results)}. {held_out}Intervals are 95%, over seeds and episodes. "
        f"IQM is the interquartile mean. Differences in the mean are paired, and from {reference}."
    )
    caption = " ".join([caption, *code_differences(runs)])
    summary, by_test = table.summary_cells(rows), table.by_test_cells(list(groups.values()))
    shown, lines = cells_table(summary, caption), table.comparison_rows(rows)
    show(shown)
    if options.markdown:
        write_text(options.markdown, table.markdown([summary, by_test], caption))
    if options.latex:
        cells, note = (by_test, "Score and share arrived. ") if options.by_test else (summary, "")
        write_text(options.latex, table.latex(cells, note + caption, options.latex.stem))
    if options.csv:
        write_text(options.csv, csv_text(lines))
    if curves and (options.curves or options.report):
        add_references(curves, folders, rules, options.trust_files)
    if options.curves and curves:
        kind = options.curves.suffix[1:].lower()
        write_bytes(
            options.curves,
            csv_text(curves.rows()).encode() if kind == "csv" else picture_of(curves.chart(), kind),
        )
    if options.report:
        each_run = table.each_run_cells(list(groups.values()))
        tables = {"summary": summary, "by_test": by_test, "runs": each_run}
        page = render(
            "comparison.html", caption=caption, curves=curves and data_urls(curves.chart()), **tables
        )
        write_text(options.report, page)
    return Rows(lines, partial(_as_html, shown, curves))


def _grouped(folders: dict[str, str], group_by: str | None) -> dict[str, list[Run]]:
    """The runs in a folder that has a title are one group. The others are grouped by their settings."""
    grouped: dict[str, list[Run]] = {}
    taken = set()
    for folder, title in sorted(folders.items(), key=lambda item: not item[1]):
        runs = [run for run in find_runs(Path(folder)) if run.folder.path.resolve() not in taken]
        taken |= {run.folder.path.resolve() for run in runs}
        grouped.setdefault(title, []).extend(runs)
    others, keys = grouped.pop("", []), [plain_key(key) for key in group_by.split(",")] if group_by else None
    for title, runs in grouped.items():
        note_mixed(title, runs)
    grouped |= group_runs(others, RunSettings.flags(), keys) if others else {}
    if not any(grouped.values()):
        raise KitError(
            "No finished run is named. Finish one with train --resume, or try: flatland-kit compare runs"
        )
    return {title: runs for title, runs in grouped.items() if runs}


def _as_html(shown: Table, curves: Curves | None) -> str:
    return tables_html(shown) + (chart_html(data_url(curves.chart())) if curves else "")


def _with_episodes_of(runs: list[Run], options: CompareSettings) -> CompareSettings:
    """Those of the runs' own evaluations."""
    given = options.plain()
    for run in runs:
        offer_code(run.folder.config, [run.settings.get("rewards", "")], options.trust_files)
    agreed: dict[str, Any] = {}
    for name in (name for name in EpisodeSettings.flags() if name != "trust_files"):
        values = {run.settings.get(name) for run in runs}
        if name == "tests":
            values = {run.settings.get("evaluation_tests", run.settings.get(name)) for run in runs}
        if name not in given and len(values) > 1:
            way_out = flag(name) if name.startswith("breakdown") else "--suite or --envs"
            raise KitError(f"The runs differ in {name}, so say what they should play with {way_out}.")
        agreed[name] = given.get(name, values.pop())
    return options.parse(vars(options) | agreed)


def _held_out_cases(runs: list[Run], options: CompareSettings) -> tuple[list[Case], str]:
    """The files of the runs' closing tables, and a sentence on them."""
    names = ("envs", "tests", "evaluation_tests", "evaluations", "held_out", "breakdown_interval")
    kinds = {tuple((name, run.settings[name]) for name in names if name in run.settings) for run in runs}
    splits = [split_sources(RunSettings.parse(dict(kind, trust_files=options.trust_files))) for kind in kinds]
    if not splits[0].sentence:  # A metadata.csv without files generates its episodes, as a suite does.
        return options.cases(), ""
    held_out = [{own.digest for own in split.closing if isinstance(own, FileSource)} for split in splits]
    cases = [
        (source, key)
        for source, key in options.replace(levels=None, seed=0).cases()
        if isinstance(source, FileSource) and all(source.digest in own for own in held_out)
    ]
    if not cases:
        raise KitError(
            "No such file was held out from all of these runs. Say what they should play with --envs."
        )
    sentences = {split.sentence for split in splits}
    sentence = sentences.pop() if len(sentences) == 1 else "The runs differ in the files that they held out."
    return options.with_draws(cases), f"{sentence} "
