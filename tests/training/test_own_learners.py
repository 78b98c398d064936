"""A user's learner is on equal terms with the kit's: flags, resuming, exporting and bundling."""

import importlib.util
import shutil

import pytest
import torch

from docs.examples.qr_dqn import QRDQN
from reinforcement_learning import KitError, ReplayBuffer, VectorEnv, load_policy
from reinforcement_learning.evaluation.comparison.runs import find_runs, group_runs
from tests.helpers import EXAMPLES, PIN, metrics_of, require, same_weights, twin_score

OWN, QR = "tests.training.own_learners", "docs.examples.qr_dqn:QRDQN"
BRIEF = ("--suite", "quick", "--maps", 2, "--concurrent-trains", 32, "--evaluations", 0, "--final-levels", 0)


def test_a_constructors_arguments_are_flags_that_the_checkpoint_keeps(kit, capsys, tmp_path):
    flags = ("--policy", f"{OWN}:Batched", *BRIEF, "--decisions", 200)
    printed = kit("train", *flags, "--width", 5, "--noisy", "False", "--seed", 7, "--out", tmp_path / "a")
    policy = load_policy(tmp_path / "a")
    assert (policy.width, policy.noisy, policy.seed) == (5, False, 3)
    assert "--seed is the trainer's" in printed
    kit("train", *flags, "--width", 6, "--noisy", "False", "--out", tmp_path / "b")
    assert list(group_runs(find_runs(tmp_path), ())) == ["width=5", "width=6"]
    with pytest.raises(SystemExit):
        kit("train", *flags, "--help")
    shown = capsys.readouterr().out
    assert "Of its hidden layer. (default: 8" in shown and "--n-step" not in shown


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--n-step 3", "cannot read --n-step"),
        ("--hidden-size 3", "cannot read --hidden-size"),
        ("--width wide", "--width cannot be 'wide'"),
        ("--widht 4", "--width"),
        ("--network attention", "no use of --network"),
    ],
)
def test_it_is_offered_no_flag_that_it_cannot_read(refusal, flags, words):
    assert words in refusal("train", "--policy", f"{OWN}:Batched", *flags.split())


def test_a_flag_that_it_never_read_from_its_parameters_is_named(kit, tmp_path):
    flags = ("--policy", f"{OWN}:Reading", *BRIEF, "--decisions", 200, "--tau", 0.5, "--n-step", 3)
    assert "never read --n-step from" in kit("train", *flags, "--out", tmp_path)


@pytest.mark.parametrize(
    "flags",
    [
        f"{OWN}:Batched",
        f"{OWN}:Wrapping",
        f"{OWN}:Entropic --target-entropy 0.2",
        f"{QR} --quantiles 5",
        f"{QR} --prioritised --network attention",
    ],
)
def test_it_resumes_bit_for_bit_without_code_for_that(kit, tmp_path, flags):
    flags = ("--policy", *flags.split(), *BRIEF, "--decisions", 1500, "--checkpoint-interval", 4)
    kit("train", *flags, "--out", tmp_path / "whole")
    broken = shutil.copytree(tmp_path / "whole", tmp_path / "broken")
    (broken / "last.pt").unlink()  # So it goes on from the save before.
    assert "cannot keep" not in kit("train", "--resume", broken)
    assert same_weights(tmp_path / "whole", broken)


def test_a_resume_names_what_it_cannot_keep(kit, tmp_path):
    kit("train", "--policy", f"{OWN}:Forgetful", *BRIEF, "--decisions", 200, "--out", tmp_path)
    printed = kit("train", "--resume", tmp_path, "--decisions", 400)
    assert "cannot keep self.rows, self.lock, self.slots of Forgetful" in printed


def test_a_replay_buffer_gives_back_the_discounts_and_masks_of_its_batches():
    env, buffer, rows = (
        VectorEnv(suite="quick", maps=2, episodes=4, gamma=0.9),
        ReplayBuffer(3, 500, 64),
        set(),
    )
    with pytest.raises(KitError, match="add_batch"):
        buffer.sample_batch()
    decisions = env.reset()
    while len(buffer) < 200:
        decisions, new, _ = env.step(decisions.mask.argmax(axis=1))
        buffer.add_batch(new)
        rows |= set(zip(map(bytes, new.observation), new.discount, map(bytes, new.next_mask), strict=True))
    batch = {name: column.numpy() for name, column in buffer.sample_batch().items()}
    drawn = zip(
        map(bytes, batch["observation"]), batch["discount"], map(bytes, batch["next_mask"]), strict=True
    )
    assert set(drawn) <= rows and len(set(batch["discount"])) > 3
    assert [column.shape for column in buffer.sample()] == [(64, 96), (64, 1), (64, 1), (64, 96), (64, 1)]


def test_the_quantile_loss_is_as_worked_by_hand():
    policy = QRDQN(quantiles=2, state_size=1, action_size=2)
    for network, quantiles in ((policy.network, [0.0, 1, 9, 9]), (policy.target_network, [2.0, 4, 7, 7])):
        head = network.quantiles[-2]
        head.weight.data[:], head.bias.data[:] = 0, torch.tensor(quantiles)
    state, legal = torch.zeros(1, 1), torch.tensor([[True, False]])
    batch = {"observation": state, "next_observation": state, "next_mask": legal, "action": torch.tensor([0])}
    loss = policy.loss_of(batch | {"reward": torch.tensor([-0.5]), "discount": torch.tensor([0.5])})
    # The targets are 0.5 and 1.5. Their errors are 0.5 and 1.5 at the level 1/4, and -0.5 and 0.5 at 3/4.
    assert loss.tolist() == [(0.125 + 1) / 4 / 2 + (0.125 / 4 + 0.125 * 3 / 4) / 2]


@pytest.mark.slow
def test_qr_dqn_learns_exports_and_bundles(kit, tmp_path):
    require(importlib.util.find_spec("onnxscript"), "needs the extra: onnx")
    assert len((EXAMPLES / "qr_dqn.py").read_text().splitlines()) < 50
    flags = ("--policy", QR, "--quantiles", 8, "--suite", "quick", "--maps", 3, "--evaluations", 0)
    kit("train", *flags, "--final-levels", 0, "--decisions", 40_000, "--out", tmp_path / "run")
    kit("train", *flags, "--final-levels", 0, "--decisions", 1, "--out", tmp_path / "untrained")
    kit("export", tmp_path / "run", "--onnx", tmp_path / "qr.onnx")
    trained, untrained, exported = (
        twin_score(tmp_path / name, suite="quick") for name in ("run", "untrained", "qr.onnx")
    )
    assert load_policy(tmp_path / "run").quantiles == 8
    assert trained > max(untrained, twin_score("random", suite="quick")) + 0.05
    assert exported == pytest.approx(trained, abs=0.005)
    kit("bundle", tmp_path / "run", *PIN, "--out", tmp_path / "bundle")
    assert list((tmp_path / "bundle").rglob("qr_dqn.py"))


@pytest.mark.slow
def test_a_subclass_trains_with_workers_and_logs_its_own_numbers(kit, tmp_path):
    kit(
        "train", "--policy", f"{OWN}:Entropic", *BRIEF, "--decisions", 1500, "--workers", 1, "--out", tmp_path
    )
    assert 0 < metrics_of(tmp_path)[-1]["training/bonus"] != 1


def test_a_subclass_that_acts_in_its_own_way_is_not_exported(kit, refusal, tmp_path):
    kit("train", "--policy", f"{OWN}:Contrary", *BRIEF, "--decisions", 100, "--out", tmp_path)
    assert "way of its own" in refusal("export", tmp_path, "--onnx", tmp_path / "a.onnx")
    assert not (tmp_path / "a.onnx").exists()
