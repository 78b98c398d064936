"""Results as tables, JSON and CSV."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from rich import box
from rich.bar import Bar
from rich.table import Table
from rich.text import Text
from scipy import stats

from reinforcement_learning.errors import printable
from reinforcement_learning.evaluation.scoring import EpisodeResult, PolicyResult


def mean_of(episodes: list[EpisodeResult], field: str) -> float:
    return float(np.mean([getattr(episode, field) for episode in episodes]))


def margin(values: Sequence[float], tests: Sequence[str]) -> float | None:
    """Half the width of the 95% Student interval of the mean.

    The tests are fixed and only their episodes are drawn, so only the spread within each test counts.
    """
    groups = [np.array(values)[np.array(tests) == test] for test in dict.fromkeys(tests)]
    if min(map(len, groups)) < 2:
        groups = [np.array(values)]
    if len(values) < 2:
        return None
    shares = np.array([len(group) * group.var(ddof=1) / len(values) ** 2 for group in groups])
    if shares.sum() == 0:
        return 0.0
    freedom = shares.sum() ** 2 / (shares**2 / [len(group) - 1 for group in groups]).sum()  # Welch's
    return float(stats.t.ppf(0.975, freedom) * np.sqrt(shares.sum()))


def _margin_of(episodes: list[EpisodeResult], field: str) -> float | None:
    return margin([getattr(episode, field) for episode in episodes], [episode.test for episode in episodes])


def by_test(episodes: list[EpisodeResult]) -> dict[str, list[EpisodeResult]]:
    return {test: [e for e in episodes if e.test == test] for test in dict.fromkeys(e.test for e in episodes)}


def summarise(episodes: list[EpisodeResult]) -> dict[str, float | None]:
    summary: dict[str, float | None] = {}
    for field in ("score", "arrived", "deadlocked"):
        summary |= {field: mean_of(episodes, field), f"{field}_margin": _margin_of(episodes, field)}
    seconds = sum(episode.seconds_per_step * episode.steps for episode in episodes)
    return {**summary, "seconds_per_step": seconds / sum(episode.steps for episode in episodes)}


def results_json(results: list[PolicyResult]) -> str:
    policies = [
        {
            "name": result.name,
            **({"training_seconds": result.training_seconds} if result.run else {}),
            **summarise(result.episodes),
            "tests": [
                {"test": test, **summarise(episodes)} for test, episodes in by_test(result.episodes).items()
            ],
            "episodes": [asdict(episode) for episode in result.episodes],
        }
        for result in results
    ]
    return json.dumps({"format_version": 1, "policies": policies}, indent=1) + "\n"


def results_csv(results: list[PolicyResult]) -> str:
    rows = []
    for result in results:
        for episode in result.episodes:
            row = {"policy": result.name, **asdict(episode)}
            row |= {f"lost_to_{kind}": lost for kind, lost in row.pop("penalties").items()}
            rows.append({column: _as_text(value) for column, value in row.items()})
    file = io.StringIO()
    table = csv.DictWriter(file, list(rows[0]))
    table.writeheader()
    table.writerows(rows)
    return file.getvalue()


def _as_text(value: object) -> object:
    """A spreadsheet would run a name such as =SUM(A1) as a formula."""
    return (
        f"'{value}"
        if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        else value
    )


def training_table(results: list[PolicyResult]) -> Table:
    """One run's checkpoints, with a bar for each score."""
    table = Table("Minutes", "Checkpoint", "Score", "Arrived", "", box=box.SIMPLE_HEAD, collapse_padding=True)
    for result in sorted(results, key=lambda result: result.training_seconds):
        score, arrived = mean_of(result.episodes, "score"), mean_of(result.episodes, "arrived")
        name, minutes = Text(Path(result.name).name), f"{result.training_seconds / 60:.1f}"
        table.add_row(minutes, name, f"{score:.3f}", f"{arrived:.1%}", Bar(1, 0, score, width=30))
    return table


def results_table(results: list[PolicyResult], each_test: bool = True) -> Table:
    count = len(results[0].episodes)
    caption = f"{count} episode{'s' * (count != 1)} in the stock environment; ± is a 95% interval."
    table = Table(box=box.SIMPLE_HEAD, caption=caption, caption_justify="left", collapse_padding=True)
    table.add_column("Test", overflow="fold")
    table.add_column("Policy", overflow="fold")
    for heading in ("Score", "Arrived", "Deadlocked", "ms/step"):
        table.add_column(heading, justify="right", no_wrap=True)
    tests = list(by_test(results[0].episodes))
    for test in tests if each_test and len(tests) > 1 else ():
        for index, result in enumerate(results):
            table.add_row(
                Text("" if index else printable(test)), *_cells(result.name, by_test(result.episodes)[test])
            )
    table.add_section()
    for index, result in enumerate(results):
        table.add_row("" if index else "All", *_cells(result.name, result.episodes), style="bold")
    return table


def _cells(name: str, episodes: list[EpisodeResult]) -> list[Text | str]:
    summary = summarise(episodes)

    def with_margin(field: str, style: str) -> str:
        half_width = summary[f"{field}_margin"]
        return f"{summary[field]:{style}}" + ("" if half_width is None else f" ±{half_width:{style}}")

    milliseconds = 1000 * (summary["seconds_per_step"] or 0)
    return [
        Text(printable(name)),
        with_margin("score", ".3f"),
        with_margin("arrived", ".1%"),
        f"{summary['deadlocked']:.1%}",
        f"{milliseconds:.2f}",
    ]
