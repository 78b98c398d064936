"""Results as tables on the terminal."""

from pathlib import Path

from rich import box
from rich.bar import Bar
from rich.console import Console
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from reinforcement_learning.errors import printable
from reinforcement_learning.evaluation.results import (
    NO_SCORE,
    EpisodeResult,
    PolicyResult,
    by_test,
    engines_sentence,
    has_deadlines,
    have_scores,
    masks_sentence,
    mean_fates,
    mean_of,
    ranked_by,
    score_text,
    stops_text,
    summarise,
    with_margin,
)

LONGEST_KEPT = 8  # Letters of a name that is never replaced by a number.
_FATE_HEADINGS = {
    "impossible": "Could\nnot",
    "stayed_by_choice": "Stayed:\nchoice",
    "stayed_by_mask": "Stayed:\nmask",
    "stayed_for_room": "Stayed:\nno room",
    "jammed": "Jammed",
    "deadlocked": "Dead-\nlocked",
    "under_way": "Under\nway",
}


def _captioned_table(caption: str | Text) -> Table:
    return Table(box=box.SIMPLE_HEAD, caption=caption, caption_justify="left", collapse_padding=True)


def fates_table(results: list[PolicyResult]) -> Table:
    caption = "Shares of an episode's trains, averaged over episodes. Stayed means never departed."
    table = _captioned_table(
        Text(printable(" ".join([caption, *filter(None, map(masks_sentence, results))])))
    )
    table.add_column("Why lost", no_wrap=True)
    for heading in _FATE_HEADINGS.values():
        table.add_column(heading, justify="right", no_wrap=True)
    for result in results:
        shares = mean_fates(result.episodes)
        table.add_row(Text(printable(result.name)), *(f"{shares[fate]:.1%}" for fate in _FATE_HEADINGS))
    return table


def cells_table(cells: list[list[str]], caption: str) -> Table:
    """The first row is the header, and the first column has names."""
    header, *body = cells
    table = _captioned_table(Text(printable(caption)))
    for index, heading in enumerate(header):
        table.add_column(Text(heading.replace(" ", "\n")), justify="right" if index else "left", no_wrap=True)
    for row in body:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def print_fitted(*tables: Table, console: Console | None = None) -> None:
    """With one line for each row. Names that are too long for the terminal are listed first, and numbered."""
    console = console or Console()
    columns = (column for table in tables for column in table.columns if column.justify == "left")
    names = [cell for column in columns for cell in column.cells if isinstance(cell, Text)]

    def width() -> int:
        return max(
            Measurement.get(console, console.options.update_width(10_000), own).maximum for own in tables
        )

    longest_first = sorted(dict.fromkeys(cell.plain for cell in names), key=len, reverse=True)
    numbered: list[str] = []
    for name in (name for name in longest_first if len(name) > LONGEST_KEPT and width() > console.width):
        numbered.append(name)
        for cell in (cell for cell in names if cell.plain == name):
            cell.plain = f"({len(numbered)})"
    for number, name in enumerate(numbered, 1):
        console.print(Text(f"({number}) {name}"), soft_wrap=True)
    console.width = max(console.width, width())
    console.print(*tables)


def training_table(results: list[PolicyResult]) -> Table:
    """One run's checkpoints, with a bar for each score."""
    table = Table("Minutes", "Checkpoint", "Score", "Arrived", "", box=box.SIMPLE_HEAD, collapse_padding=True)
    for result in sorted(results, key=lambda result: result.training_seconds):
        worth, arrived = mean_of(result.episodes, ranked_by(results)), mean_of(result.episodes, "arrived")
        name, minutes = Text(Path(result.name).name), f"{result.training_seconds / 60:.1f}"
        bar = Bar(1, 0, worth, width=30)
        table.add_row(minutes, name, score_text(result.episodes), f"{arrived:.1%}", bar)
    return table


def results_table(results: list[PolicyResult], each_test: bool = True) -> Table:
    count, shows_steps = len(results[0].episodes), not has_deadlines(results)
    has_stops = bool(stops_text(results[0].episodes))
    caption = f"{count} episode{'s' * (count != 1)} {engines_sentence(results)}; intervals are 95%."
    table = _captioned_table(Text(printable(caption)))
    table.add_column("Test", no_wrap=True)
    table.add_column("Policy", no_wrap=True)
    timing = "Steps" if shows_steps else "On time"
    for heading in ("Score", "Arrived", *["Stops\nserved"] * has_stops, timing, "ms/step"):
        table.add_column(heading, justify="right", no_wrap=True)
    tests = list(by_test(results[0].episodes))
    for test in tests if each_test and len(tests) > 1 else ():
        for index, result in enumerate(results):
            cells = _cells(result.name, by_test(result.episodes)[test], shows_steps, has_stops)
            table.add_row(Text("" if index else printable(test)), *cells)
    table.add_section()
    for index, result in enumerate(results):
        cells = _cells(result.name, result.episodes, shows_steps, has_stops)
        table.add_row("" if index else "All", *cells, style="bold")
    return table


def _cells(name: str, episodes: list[EpisodeResult], shows_steps: bool, has_stops: bool) -> list[Text | str]:
    summary = summarise(episodes)

    milliseconds = 1000 * (summary["seconds_per_step"] or 0)
    return [
        Text(printable(name)),
        with_margin(mean_of(episodes, "score"), summary["score_margin"], ".3f")
        if have_scores(episodes)
        else NO_SCORE,
        with_margin(mean_of(episodes, "arrived"), summary["arrived_margin"], ".1%"),
        *[stops_text(episodes)] * has_stops,
        f"{summary['steps']:.0f}" if shows_steps else f"{summary['punctuality']:.1%}",
        f"{milliseconds:.2f}",
    ]
