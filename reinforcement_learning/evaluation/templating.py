"""Filling the HTML pages. Every value is escaped, so names from users' files stay text."""

from pathlib import Path
from typing import Any

import jinja2

_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def render(page: str, **values: Any) -> str:
    return _PAGES.get_template(page).render(**values)
