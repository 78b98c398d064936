"""The look of every chart and page."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from reinforcement_learning.errors import printable

PALETTE = ("#2563c9", "#d9772b", "#12966f", "#8b4fd6", "#dc3a3a", "#0e9bb5", "#b8a016", "#647082")
_STYLE = {
    "text.parse_math": False,  # Names may hold dollar signs.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#a3adba",
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#e2e6ec",
    "font.size": 9,
    "legend.frameon": False,
    "svg.hashsalt": "flatland-kit",
}
_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def colours(count: int) -> list[str]:
    """All different, however many."""
    if count <= len(PALETTE):
        return list(PALETTE[:count])
    return [to_hex(matplotlib.colormaps["turbo"]((index + 0.5) / count)) for index in range(count)]


@contextmanager
def chart(x_label: str, y_label: str = "score") -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        axes = Figure(figsize=(10, 3.4), layout="constrained", facecolor="white").add_subplot()
        axes.set(xlabel=x_label, ylabel=y_label)
        yield axes


def picture_of(axes: Axes, kind: str = "svg", is_narrow: bool = False) -> bytes:
    """As SVG or PDF. Text stays text, so the viewer's fonts draw what matplotlib's lack."""
    figure, file = axes.get_figure(root=True), io.BytesIO()
    assert figure is not None
    style: Any = _STYLE | {"svg.fonttype": "none", "pdf.fonttype": 42}
    with warnings.catch_warnings(), matplotlib.rc_context(style):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        lines, labels = axes.get_legend_handles_labels()
        figure.set_size_inches(
            (4.2, 3 + 0.2 * len(labels)) if is_narrow else (7, 3) if kind == "pdf" else (10, 3.4)
        )
        legend = figure.legend(
            lines, labels, loc="outside lower left" if is_narrow else "outside right upper"
        )
        figure.savefig(file, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})
        legend.remove()
    return file.getvalue()


def data_url(axes: Axes, is_narrow: bool = False) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(picture_of(axes, is_narrow=is_narrow)).decode()


def data_urls(axes: Axes) -> tuple[str, str]:
    """For a wide window, and for a phone."""
    return data_url(axes), data_url(axes, is_narrow=True)


def short(name: str) -> str:
    name = printable(name)
    name = f"\N{ZERO WIDTH SPACE}{name}" if name.startswith("_") else name  # A legend would leave it out.
    return name if len(name) <= 32 else f"…{name[-31:]}"


def render(page: str, **values: Any) -> str:
    """Every value is escaped, so names from users' files stay text."""
    return _PAGES.get_template(page).render(**values)
