import nbclient
import nbformat
import pytest

from tests.helpers import ROOT, SMALL_FLAGS

FEW = "suite='quick', levels=1, processes=1"
CELLS = (
    f"import sys; sys.path.insert(0, {str(ROOT)!r}); import reinforcement_learning as kit",
    f"run = kit.train(decisions=3000, rollout_size=512, evaluations=2, out='a&b', **{SMALL_FLAGS})",
    f"kit.evaluate([run / 'best.pt', 'random'], {FEW})",
    f"kit.compare([run, 'random'], {FEW})",
    "kit.inspect(run)",
    "kit.replay(kit.load_policy(run), suite='quick')",
)


@pytest.mark.slow
def test_results_show_themselves_in_a_real_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    nbclient.execute(notebook, cwd=tmp_path)
    _, trained, scores, comparison, facts, replay = (
        "".join(output.get("data", {}).get("text/html", "") for output in cell.outputs)
        for cell in notebook.cells
    )
    shown = [output.get("data", {}) for output in notebook.cells[1].outputs]
    assert any("application/vnd.jupyter.widget-view+json" in data for data in shown)  # The progress bar.
    assert "100%" in trained and "Learning curves" in trained
    assert "Arrived" in scores and "a&amp;b" in scores
    assert "IQM" in comparison and "Learning curves" in comparison
    assert "Trained for" in facts and "Learning curves" in facts
    assert replay.startswith("<iframe srcdoc=")
