"""A hook for MkDocs, which turns links to .md files into links to pages everywhere but in a notebook."""

import re
from typing import Any


def on_page_content(html: str, page: Any, **_: Any) -> str:
    is_notebook = page.file.src_uri.endswith(".ipynb")
    return re.sub(r'(href="[\w/-]+)\.md', r"\1.html", html) if is_notebook else html
