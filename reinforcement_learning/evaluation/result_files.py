"""Results as JSON and CSV."""

import csv
import io
import json
from dataclasses import asdict
from typing import Any

from reinforcement_learning.evaluation.results import EpisodeResult, PolicyResult
from reinforcement_learning.evaluation.summary import by_test, competition_stop, mean_fates, summarise


def results_json(results: list[PolicyResult], is_complete: bool) -> str:
    policies = [
        {
            "name": result.name,
            "engine": result.engine,
            **({"training_seconds": result.training_seconds} if result.run else {}),
            **_summary(result.episodes),
            "competition_stop": (stop := competition_stop(result.episodes)) and stop._asdict(),
            "tests": [
                {"test": test, **_summary(episodes)} for test, episodes in by_test(result.episodes).items()
            ],
            "episodes": [asdict(episode) for episode in result.episodes],
        }
        for result in results
    ]
    return json.dumps({"format_version": 1, "complete": is_complete, "policies": policies}, indent=1) + "\n"


def _summary(episodes: list[EpisodeResult]) -> dict[str, Any]:
    return {**summarise(episodes), "fates": mean_fates(episodes)}


def result_rows(results: list[PolicyResult]) -> list[dict[str, Any]]:
    rows = []
    for result in results:
        for episode in result.episodes:
            row = {"policy": result.name, **asdict(episode)}
            row |= {f"lost_to_{kind}": lost for kind, lost in row.pop("penalties").items()}
            row["punctuality"] = row.pop("punctuality")  # Earlier columns keep their places.
            row |= {f"fate_{fate}": share for fate, share in row.pop("fates").items()}
            rows.append(row)
    return rows


def csv_text(rows: list[dict[str, Any]]) -> str:
    file = io.StringIO()
    table = csv.DictWriter(file, list(rows[0]))
    table.writeheader()
    table.writerows({column: _as_text(value) for column, value in row.items()} for row in rows)
    return file.getvalue()


def _as_text(value: object) -> object:
    """A spreadsheet would run a name such as =SUM(A1) as a formula."""
    return (
        f"'{value}"
        if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        else value
    )
