"""The examples for other libraries, against the real ones. `make test-all` installs those."""

import importlib
import importlib.util

import pytest

from reinforcement_learning import train
from reinforcement_learning.api.single_episode import SingleEpisode
from tests.helpers import PIN, SMALL_FLAGS, metrics_of, require, same_weights, twin_score

pytestmark = pytest.mark.slow

# Tests with different numbers of trains.
EPISODES = {"tests": "0-1", "maps": 2, "seed": 0}


def example(library, name):
    require(importlib.util.find_spec(library), "needs the extra: trainers")
    return importlib.import_module(f"docs.examples.{name}")


@pytest.fixture
def scores(monkeypatch):
    """Of the episodes that the kit has ended."""
    ended, advance = [], SingleEpisode.advance

    def advance_and_note(self, answers):
        advance(self, answers)
        ended.extend([self.outcome.score] if self.outcome else [])

    monkeypatch.setattr(SingleEpisode, "advance", advance_and_note)
    return ended


def test_maskable_ppo_learns_and_the_kit_evaluates_and_bundles_it(kit, tmp_path, monkeypatch):
    module, policy = example("sb3_contrib", "with_sb3"), "docs.examples.with_sb3:Trained"
    monkeypatch.chdir(tmp_path)
    module.main(minutes=60, steps=60_000)
    assert twin_score(policy, suite="quick") > twin_score("random", suite="quick") + 0.05
    kit("bundle", policy, *PIN, "--out", "bundle")
    assert (tmp_path / "bundle" / module.MODEL).exists()
    assert "sb3-contrib==" in (tmp_path / "bundle/requirements.txt").read_text()


def test_torchrl_counts_the_kits_episodes(scores):
    assert example("torchrl", "with_torchrl").main(1000, **EPISODES) == pytest.approx(scores)
    assert len(scores) >= 3


def test_rllib_counts_the_kits_episodes(scores):
    assert example("ray.rllib", "with_rllib").main(2, **EPISODES) == len(scores) >= 3


def test_supersuit_counts_the_kits_episodes(scores, monkeypatch):
    module, ends = example("supersuit", "with_supersuit"), []

    def count(self, infos, dones):
        ends.extend(infos[first]["score"] for first in (0, len(dones) // 2) if dones[first])

    monkeypatch.setattr(module.PPO, "_update_info_buffer", count)
    module.main(16_000, **EPISODES)
    assert ends == scores
    assert len(scores) >= 3


def test_optuna_prunes_a_trial_and_leaves_the_others_as_they_would_be(tmp_path):
    flags = SMALL_FLAGS | {"decisions": 12_000, "rollout_size": 1024, "evaluations": 3}
    flags |= {"tests": 2, "n_evaluation_episodes": 12}  # Or the trials tie, and a tie prunes nobody.
    del flags["final_levels"]
    trials = example("optuna", "with_optuna").main(tmp_path, trials=8, **flags).trials
    pruned, whole = (next(t for t in trials if t.state.name == state) for state in ("PRUNED", "COMPLETE"))
    assert metrics_of(tmp_path / f"trial-{pruned.number}", "evaluation")[0]["decisions"] < 12_000
    assert (tmp_path / f"trial-{pruned.number}/last.pt").exists()
    plain = train(**flags, **whole.params, final_levels=0, out=tmp_path / "plain")
    assert same_weights(plain, tmp_path / f"trial-{whole.number}")


def test_wandb_keeps_the_metrics_offline(tmp_path, monkeypatch):
    module = example("wandb", "with_wandb")
    monkeypatch.chdir(tmp_path)
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    summary = module.main(**SMALL_FLAGS, minutes=0.05, evaluations=1, out="run")
    (evaluation,) = metrics_of(tmp_path / "run", "evaluation")
    assert summary["evaluation/scores_mean"] == evaluation["evaluation/scores_mean"]
    assert list(tmp_path.glob("wandb/offline-run-*/*.wandb"))
