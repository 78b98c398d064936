"""Whole runs on a graphics card. What they store must play on a machine without one."""

import numpy as np
import pytest
import torch

from reinforcement_learning import Decisions
from tests.helpers import SMALL_RUN, metrics_of, player_of, run_kit

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
RUNS = {
    "ppo": ("--rollout-size", 1024, "--concurrent-trains", 2048),
    "recurrent": ("--rollout-size", 1024, "--recurrent-size", 16),
    "widened": ("--load-policy", "ppo", "--observation", "neighbours", "--network", "attention"),
    "dddqn": ("--policy", "dddqn", "--prioritised", True, "--save-replay-buffer", True),
    "ppg": ("--policy", "ppg", "--rollout-size", 512),
    "dmc": ("--policy", "dmc"),
    "bc": ("--policy", "bc"),
    "workers": ("--rollout-size", 1024, "--workers", 2, "--worker-device", "cuda"),
    "own class": ("--policy", "docs.examples.qr_dqn:QRDQN"),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_on_the_card_and_plays_without_it(name, kit, tmp_path):
    run = tmp_path / "run"
    before = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    kit("train", *SMALL_RUN, *RUNS[name], "--device", "cuda", "--decisions", 10_000, "--out", run)
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > before + 100
    kit("train", "--resume", run, "--decisions", 20_000)
    assert metrics_of(run)[-1]["decisions"] >= 20_000
    one = ("--suite", "quick", "--tests", 0, "--levels", 1)
    played = run_kit("evaluate", run / "best.pt", *one, CUDA_VISIBLE_DEVICES="")
    assert played.returncode == 0, played.stderr


def test_a_run_moves_between_the_card_and_the_cpu(kit, tmp_path):
    kit("train", *SMALL_RUN, "--device", "cuda", "--decisions", 10_000, "--out", tmp_path / "run")
    resume = ("train", "--resume", tmp_path / "run", "--decisions")
    moved = run_kit(*resume, 20_000, "--device", "cpu", CUDA_VISIBLE_DEVICES="")
    assert moved.returncode == 0, moved.stderr
    kit(*resume, 30_000, "--device", "cuda")
    assert metrics_of(tmp_path / "run")[-1]["decisions"] >= 30_000


@pytest.mark.parametrize("name", ["ppo", "ppo-attention", "dddqn", "dmc"])
def test_a_checkpoint_prefers_the_same_on_the_card(name):
    values = []
    for device in ("cpu", "cuda"):
        player = player_of(name, device=device)
        assert player.policy.device.type == device
        observation = np.random.default_rng(0).random((64, player.builder.size), np.float32)
        player.policy.act_batch(Decisions(np.arange(64), observation, np.ones((64, 3), bool)))
        values.append(player.policy.preferences.values)
    np.testing.assert_allclose(*values, atol=1e-3, rtol=1e-3)
