"""The research guide's examples, with small budgets."""

import ast
import re
from functools import partial

import pytest

from docs.examples import imitate, single_file_ppo, sweep
from reinforcement_learning import VectorEnv, train
from tests.helpers import EXAMPLES, OWN_CODE, PIN, SMALL_RUN, metrics_of, twin_score


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_each_is_short_and_uses_only_public_names(path):
    assert len(path.read_text().splitlines()) < 150
    modules = [
        node.module for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)
    ]
    assert not [module for module in modules if module.startswith("reinforcement_learning.")]


@pytest.mark.slow
def test_the_single_file_ppo_beats_shortest_path(monkeypatch):
    monkeypatch.setattr(single_file_ppo, "VectorEnv", partial(VectorEnv, maps=6))
    scores = single_file_ppo.main(updates=35, levels=6)
    assert scores["Agent"] > scores["shortest-path"]


@pytest.mark.slow
def test_the_network_the_features_and_the_reward_term_train_together(kit, tmp_path):
    kit("train", *SMALL_RUN, *OWN_CODE, "--decisions", 3000, "--rollout-size", 1024, "--out", tmp_path)
    assert metrics_of(tmp_path)[-1]["training/kl"] > 0
    assert "All" in kit("evaluate", tmp_path / "best.pt", "--suite", "quick", "--levels", 1, "--processes", 1)


@pytest.mark.slow
def test_the_clone_and_its_fine_tuning_are_far_above_random(tmp_path, monkeypatch):
    monkeypatch.setattr(imitate, "train", partial(train, maps=3, n_evaluation_episodes=3))
    assert set(imitate.main(tmp_path, tests="3", decisions=50_000)) == {"clone", "tuned", "shortest-path"}
    scores = [twin_score(tmp_path / name / "best.pt", tests="3") for name in ("clone", "tuned")]
    assert min(scores) > twin_score("random", tests="3") + 0.05


@pytest.mark.slow
def test_the_sweep_ends_in_a_table(tmp_path):
    sweep.main(tmp_path, tests="0", decisions=100)
    table = (tmp_path / "table.md").read_text()
    assert re.findall(r"toll=(\d)\.0 +\| +3 ", table) == ["0", "4"]
    assert (tmp_path / "table.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "decisions"),
    [("graph_network:GraphPolicy", 45_000), ("mappo:MAPPO", 50_000), ("vdn:VDN", 100_000)],
)
def test_a_worked_example_learns_resumes_and_bundles(kit, tmp_path, name, decisions):
    policy, run = f"docs.examples.{name}", tmp_path / "run"
    flags = ("--suite", "quick", "--maps", 6, "--evaluations", 0, "--final-levels", 0)
    kit("train", "--policy", policy, *flags, "--decisions", decisions, "--out", run)
    kit("train", "--resume", run, "--decisions", decisions + 3000)
    trained, untrained = (twin_score(own, 30, suite="quick") for own in (run / "last.pt", policy))
    assert trained > max(untrained, twin_score("random", 30, suite="quick") + 0.05)
    kit("bundle", run, *PIN, "--out", tmp_path / "bundle")
    assert (tmp_path / "bundle/docs/examples" / f"{name.partition(':')[0]}.py").exists()
