"""The comparison as rows, and those as Markdown, LaTeX and CSV."""

import re
from dataclasses import dataclass
from typing import Any

import flatland
import numpy as np

from reinforcement_learning.errors import printable
from reinforcement_learning.evaluation.comparison.intervals import (
    Estimate,
    interquartile_mean,
    mean,
)
from reinforcement_learning.evaluation.results import (
    PolicyResult,
    by_test,
    mean_of,
    ranked_by,
    score_text,
    stops_served,
)

LEAST_SEEDS = 3  # With fewer, the luck of a seed cannot be told from a real difference.
Cells = list[list[str]]  # The first row is the header.


@dataclass
class Group:
    title: str
    results: list[PolicyResult]
    is_trained: bool  # If not, it is one given POLICY, and has no seeds.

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
        if (served := stops_served([own for result in group.results for own in result.episodes])) is not None:
            estimates["stops_served"] = Estimate(served, None, None)
        if field == "score":
            estimates |= {
                "mean": _cut(mean(tests, scores)),
                "iqm": _cut(interquartile_mean(tests, scores)),
            }
        verdict = "reference"
        if group is not reference:
            difference = estimates["difference"] = mean(tests, scores, reference.values(field))
            if any(side.is_trained and len(side.results) < LEAST_SEEDS for side in (group, reference)):
                verdict = "too few seeds"
            else:
                verdict = (
                    ("better" if difference.value > 0 else "worse")
                    if difference.excludes_zero
                    else "not clear"
                )
        rows.append(Row(group, estimates, verdict))
    return rows


def _cut(share: Estimate) -> Estimate:
    """At 0 and 1, unless it lies beyond them, as a score by rewards of one's own may."""
    value, low, high = share
    return (
        share
        if low is None or high is None or not 0 <= value <= 1
        else Estimate(value, max(low, 0), min(high, 1))
    )


def summary_cells(rows: list[Row]) -> Cells:
    def text(row: Row, name: str, style: str) -> str:
        if name not in row.estimates:
            return ""
        value, low, high = row.estimates[name]
        return f"{value:{style}}" + ("" if low is None else f" [{low:{style}}, {high:{style}}]")

    has_stops = "stops_served" in rows[0].estimates
    return [
        ["Group", "Seeds", "Mean", "IQM", "Arrived", *["Stops served"] * has_stops, "Difference", "Verdict"],
        *(
            [
                row.group.title,
                str(len(row.group.results)) if row.group.is_trained else "",
                text(row, "mean", ".3f"),
                text(row, "iqm", ".3f"),
                text(row, "arrived", ".0%"),
                *[text(row, "stops_served", ".0%")] * has_stops,
                text(row, "difference", "+.3f"),
                row.verdict,
            ]
            for row in rows
        ),
    ]


def by_test_cells(groups: list[Group]) -> Cells:
    """Score and share arrived."""
    columns = [
        by_test([episode for result in group.results for episode in result.episodes]) for group in groups
    ]
    return [
        ["Test", *(group.title for group in groups)],
        *(
            [
                test,
                *(f"{score_text(own[test])} / {mean_of(own[test], 'arrived'):.0%}" for own in columns),
            ]
            for test in columns[0]
        ),
    ]


def each_run_cells(groups: list[Group]) -> Cells:
    return [
        ["Checkpoint", "Group", "Score", "Arrived"],
        *(
            [
                r.name,
                group.title,
                score_text(r.episodes),
                f"{mean_of(r.episodes, 'arrived'):.0%}",
            ]
            for group in groups
            for r in group.results
        ),
    ]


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
)


def latex(cells: Cells, caption: str) -> str:
    header, *body = (" & ".join(printable(cell).translate(_LATEX) for cell in row) + r" \\" for row in cells)
    lines = [
        "% Needs \\usepackage{booktabs}.",
        r"\begin{table}",
        r"\centering\footnotesize",
        rf"\caption{{{printable(caption).translate(_LATEX)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 2)}l}}",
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
        lines.append(
            line
            | {
                "verdict": row.verdict,
                "stops_served": row.estimates.get("stops_served", (None,))[0],
                "rewards": row.group.results[0].rewards,
                "flatland": flatland.__version__,
            }
        )
    return lines
