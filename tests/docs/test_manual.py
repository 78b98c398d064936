import re

import nbclient
import nbformat
import pytest

from tests.helpers import ROOT
from utils import write_reference


def test_the_reference_is_that_of_todays_source():
    for path, text in write_reference.pages().items():
        assert path.read_text(encoding="utf-8") == text, "Run: python -m utils.write_reference"


def test_every_public_member_is_described():
    assert not re.findall(r"^\| `.*` \|  \|$", "\n".join(write_reference.python_page()), re.MULTILINE)


def test_links_from_outside_the_site_lead_somewhere():
    links = [
        link for page in ROOT.glob("*.md") for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())
    ]
    assert len(links) > 10
    assert not [link for link in links if not (ROOT / link).exists()]


@pytest.mark.slow
def test_the_tutorial_runs_to_its_bundle(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(ROOT / "docs/tutorial.ipynb", 4)
    shrink = f"import sys; sys.path.insert(0, {str(ROOT)!r}); from tests.docs.small import shrink; shrink()"
    for cell in notebook.cells:
        cell.get("outputs", []).clear()
    notebook.cells.insert(0, nbformat.v4.new_code_cell(shrink))
    nbclient.execute(notebook, cwd=tmp_path)
    assert "IQM" in str([cell.get("outputs") for cell in notebook.cells])
    assert list(tmp_path.glob("submission/code/*.py"))
