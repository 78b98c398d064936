"""The comparison as rows, and those as Markdown, LaTeX and CSV."""

import re
from dataclasses import dataclass
from typing import Any

import flatland
import numpy as np

from reinforcement_learning.errors import printable
from reinforcement_learning.evaluation.comparison.intervals import Estimate, interquartile_mean, mean
from reinforcement_learning.evaluation.results import (
    EpisodeResult,
    PolicyResult,
    by_test,
    mean_of,
    ranked_by,
    score_text,
    stops_served,
    with_margin,
)

LEAST_SEEDS = 3  # With fewer, the luck of a seed cannot be told from a real difference.
Cells = list[list[str]]  # The first row is the header.
_STYLES = {"mean": ".3f", "iqm": ".3f", "arrived": ".0%", "stops_served": ".0%", "difference": "+.3f"}


@dataclass
class Group:
    title: str
    results: list[PolicyResult]
    is_trained: bool  # If not, it is one given POLICY, and has no seeds.

    @property
    def episodes(self) -> list[EpisodeResult]:
        return [episode for result in self.results for episode in result.episodes]

    def values(self, field: str) -> np.ndarray:
        return np.array([[getattr(episode, field) for episode in result.episodes] for result in self.results])


@dataclass
class Row:
    group: Group
    estimates: dict[str, Estimate]  # mean, iqm, arrived, and for all but the reference, difference.
    verdict: str


def compare(groups: list[Group], reference: Group) -> list[Row]:
    tests, rows = [episode.test for episode in reference.results[0].episodes], []
    field = ranked_by(reference.results)
    for group in groups:
        scores = group.values(field)
        estimates = {"arrived": _cut(mean(tests, group.values("arrived")))}
        if (served := stops_served(group.episodes)) is not None:
            estimates["stops_served"] = Estimate(served, None, None)
        if field == "score":
            estimates |= {"mean": _cut(mean(tests, scores)), "iqm": _cut(interquartile_mean(tests, scores))}
        verdict = "reference"
        if group is not reference:
            difference = estimates["difference"] = mean(tests, scores, reference.values(field))
            if any(side.is_trained and len(side.results) < LEAST_SEEDS for side in (group, reference)):
                verdict = "too few seeds"
            elif difference.excludes_zero:
                verdict = "better" if difference.value > 0 else "worse"
            else:
                verdict = "not clear"
        rows.append(Row(group, estimates, verdict))
    return rows


def _cut(share: Estimate) -> Estimate:
    """At 0 and 1, unless it lies beyond them, as a score by rewards of one's own may."""
    value, low, high = share
    if low is None or high is None or not 0 <= value <= 1:
        return share
    return Estimate(value, max(low, 0), min(high, 1))


def summary_cells(rows: list[Row]) -> Cells:
    has_stops = "stops_served" in rows[0].estimates
    styles = {name: style for name, style in _STYLES.items() if has_stops or name != "stops_served"}
    headings = ["Mean", "IQM", "Arrived", *["Stops served"] * has_stops, "Difference"]
    cells = [["Group", "Seeds", *headings, "Verdict"]]
    for row in rows:
        seeds = str(len(row.group.results)) if row.group.is_trained else ""
        texts = [_estimate_text(row.estimates.get(name), style) for name, style in styles.items()]
        cells.append([row.group.title, seeds, *texts, row.verdict])
    return cells


def _estimate_text(estimate: Estimate | None, style: str) -> str:
    if estimate is None:
        return ""
    value, low, high = estimate
    return with_margin(value, None if low is None or high is None else max(value - low, high - value), style)


def by_test_cells(groups: list[Group]) -> Cells:
    """Score and share arrived."""
    columns = [by_test(group.episodes) for group in groups]
    cells = [["Test", *(group.title for group in groups)]]
    for test in columns[0]:
        cells.append([test, *(" / ".join(_score_and_arrived(own[test])) for own in columns)])
    return cells


def each_run_cells(groups: list[Group]) -> Cells:
    cells = [["Checkpoint", "Group", "Score", "Arrived"]]
    for group in groups:
        cells += [[run.name, group.title, *_score_and_arrived(run.episodes)] for run in group.results]
    return cells


def _score_and_arrived(episodes: list[EpisodeResult]) -> tuple[str, str]:
    return score_text(episodes), f"{mean_of(episodes, 'arrived'):.0%}"


def markdown(tables: list[Cells], caption: str) -> str:
    def escaped(text: str) -> str:
        # An underscore inside a word, and brackets with no link after them, are plain text already.
        return re.sub(r"[\\`*|<>&~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[])", r"\\\g<0>", printable(text))

    blocks = [escaped(caption)]
    for header, *body in tables:
        lines = [f"| {' | '.join(map(escaped, cells))} |" for cells in (header, *body)]
        blocks.append("\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]))
    return "\n\n".join(blocks) + "\n"


_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"\\": r"\textbackslash{}", "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"±": r"$\pm$"}
)


def latex(cells: Cells, caption: str, label: str) -> str:
    header, *body = (" & ".join(printable(cell).translate(_LATEX) for cell in row) + r" \\" for row in cells)
    lines = [
        "% Needs \\usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering\footnotesize",
        rf"\caption{{{printable(caption).translate(_LATEX)}}}",
        rf"\label{{tab:{re.sub(r'[^A-Za-z0-9]+', '-', label)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def comparison_rows(rows: list[Row]) -> list[dict[str, Any]]:
    lines = []
    for row in rows:
        line: dict[str, Any] = {"group": row.group.title, "runs": len(row.group.results)}
        for name in ("mean", "iqm", "arrived", "difference"):
            columns = (name, f"{name}_low", f"{name}_high")
            line |= zip(columns, row.estimates.get(name, (None,) * 3), strict=True)
        line |= {"verdict": row.verdict, "stops_served": stops_served(row.group.episodes)}
        lines.append(line | {"rewards": row.group.results[0].rewards, "flatland": flatland.__version__})
    return lines
