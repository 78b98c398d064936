"""What the commands return in Python: plain lists and dicts, which a notebook shows as tables and charts."""

import html
import io
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console
from rich.table import Table

from reinforcement_learning.evaluation.results import EpisodeResult
from reinforcement_learning.evaluation.tables import print_fitted


class Rows(list[dict[str, Any]]):
    """A list with a dict for each row, as `pandas.DataFrame` takes it."""

    def __init__(self, rows: Iterable[dict[str, Any]] = (), as_html: Callable[[], str] | None = None) -> None:
        super().__init__(rows)
        self._as_html = as_html

    def _repr_html_(self) -> str | None:
        return self._as_html() if self._as_html else None


class Facts(dict[str, Any]):
    """A dict by title."""

    def __init__(self, facts: Any = (), curves: str = "") -> None:
        super().__init__(facts)
        self._curves = curves

    def _repr_html_(self) -> str:
        rows = (f"<tr><th>{html.escape(title)}<td>{html.escape(str(fact))}" for title, fact in self.items())
        return f"{self._curves}<table>{''.join(rows)}</table>"


@dataclass
class Replay:
    result: EpisodeResult
    calls: list[dict[str, Any]] = field(repr=False)  # As the rows of a .csv file.
    page: str = field(repr=False)

    def _repr_html_(self) -> str:
        return framed(self.page)


def framed(page: str) -> str:
    """So that its styles and keys do not reach the notebook."""
    style = "width: 100%; height: 720px; border: 0"
    return f'<iframe srcdoc="{html.escape(page)}" sandbox="allow-scripts" style="{style}"></iframe>'


def tables_html(*tables: Table) -> str:
    """As a terminal shows them."""
    console = Console(record=True, file=io.StringIO(), width=110, force_jupyter=False)
    print_fitted(*tables, console=console)
    style = "line-height: normal; white-space: pre; overflow-x: auto"  # Jupyter would wrap the rows.
    return console.export_html(inline_styles=True, code_format=f'<pre style="{style}">{{code}}</pre>')


def chart_html(url: str) -> str:
    return f'<img src="{url}" alt="Learning curves" style="max-width: 100%">'
