"""Programs written for a release keep working, and the files that it wrote keep opening."""

import importlib.util
import json
import pickle
import shutil
import tomllib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from reinforcement_learning import DDDQNPolicy
from reinforcement_learning.common.user_code import unpinned
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.formats.migrations import old_pickles
from reinforcement_learning.learners.hyperparameters import DDDQNConfig, Exploration
from reinforcement_learning.observations.registry import make_builder
from reinforcement_learning.training.trainer import Trainer
from tests.helpers import require, settings_of, setup_of
from tests.release.program import FLAGS, run_program
from tests.release.record import BUILDERS, DECISIONS, EPISODES, ending_of, resumed, scores_of, trace_of

RELEASES = Path(__file__).parent
FIRST = RELEASES / "f5ce22d"
EXPECTED = {path.parent.name: json.loads(path.read_text()) for path in RELEASES.glob("*/expected.json")}
SCORES = {
    f"{release}/{name}": own
    for release in sorted(EXPECTED)
    for name, own in EXPECTED[release]["scores"].items()
}
RUNS = sorted(path.parent.relative_to(RELEASES).as_posix() for path in RELEASES.glob("*/*/last.pt"))


@pytest.mark.parametrize("name", SCORES)
def test_its_files_play_to_the_same_scores(name):
    require(not name.endswith(".onnx") or importlib.util.find_spec("onnxruntime"), "needs the extra: onnx")
    path = RELEASES / name / "last.pt" if name in RUNS else RELEASES / name
    np.testing.assert_allclose(scores_of(path), SCORES[name], rtol=0, atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_its_runs_resume(name):
    before, ending = ending_of(RELEASES / name), resumed(RELEASES / name)
    assert ending["totals"][1] >= before["totals"][1] + DECISIONS
    assert len(ending["weights"]) == len(before["weights"])
    assert ending["weights"] != before["weights"]


def assert_holds(restored, stored, place=""):
    """Today's state may have more fields than the stored one."""
    if isinstance(stored, dict) or getattr(getattr(stored, "dtype", None), "names", None):
        for key in stored if isinstance(stored, dict) else stored.dtype.names:
            assert_holds(restored[key], stored[key], f"{place}/{key}")
    elif isinstance(stored, list | tuple):
        for index, pair in enumerate(zip(restored, stored, strict=True)):
            assert_holds(*pair, f"{place}/{index}")
    elif np.size(stored):
        np.testing.assert_array_equal(restored, stored, place)


@pytest.mark.parametrize("name", RUNS)
def test_a_resume_takes_up_all_that_its_runs_stored(name, tmp_path):
    """Weights, optimisers, buffers, generators and the episodes under way."""
    folder = shutil.copytree(RELEASES / name, tmp_path / "run")
    trainer, last = Trainer(setup_of("--resume", folder)), Checkpoint.read(folder / "last.pt")
    with closing(trainer.collector):
        trainer.collector.restore(Checkpoint.read(folder / "last.pt").training["collector"])
        assert_holds(trainer.collector.state(), last.training["collector"])
    assert_holds(trainer.policy.training_state(), last.training["policy"])
    assert vars(trainer.totals) == last.totals
    if not name.endswith(("own-policy", "own-wrapper")):  # Their weights are pickles, whose bytes change.
        assert_holds(trainer.policy.weights(), last.weights)


@pytest.mark.parametrize("name", RUNS)
def test_its_configs_are_read_whole(name):
    path = RELEASES / name / "config.toml"
    setup, stored = setup_of("--config", path), tomllib.loads(path.read_text())
    gone = ["format_version", "mix_rollouts"]
    if name.endswith("own-wrapper"):  # It takes no in_parameters, so it never saw these.
        gone += DDDQNConfig.flags().keys() - Exploration.flags().keys()
    if name.endswith("versions"):
        gone += ["route_version", "signals_version"]
        assert (setup.run.observation, setup.run.control) == ("route-v1", "signals-v2")
    read = {key: unpinned(own) if isinstance(own, str) else own for key, own in setup.plain().items()}
    assert {key: value for key, value in stored.items() if key not in gone}.items() <= read.items()


@pytest.mark.parametrize("name", RUNS)
def test_its_run_folders_are_described(kit, name):
    assert "Best evaluation" in kit("inspect", RELEASES / name)


def test_its_replay_buffer_opens_whole():
    policy = DDDQNPolicy(78, 3, type("Flags", (), {"buffer_size": 500, "batch_size": 32}))
    policy.load_replay_buffer(FIRST / "dddqn" / "replay_buffer.pt")
    assert len(policy.memory) == 150
    assert policy.memory.sample()[0].abs().sum(dim=1).min() > 0


def test_a_policy_that_a_program_pickled_whole_acts_and_learns():
    with old_pickles():
        policy = pickle.loads((FIRST / "whole-policy.pickle").read_bytes())
    assert [policy.act(0, state) for state in np.eye(78)[:12]] == EXPECTED[FIRST.name]["program"]["files"][1:]
    loss = policy.loss
    for _ in range(FLAGS.batch_size):
        policy.step(0, np.ones(78), 0, 1.0, np.ones(78), False)
    assert policy.loss != loss


def test_a_program_on_its_public_names_works(tmp_path):
    seen, expected = run_program(tmp_path), EXPECTED[FIRST.name]["program"]
    for part in ("sizes", "submission", "hooks", "batch hooks"):
        assert seen[part] == expected[part], part
    # The weights that a seed gives may change, and with them all that a learner does.
    for part in ("files", "parts", "batches"):
        assert (seen[part][0], len(seen[part])) == (expected[part][0], len(expected[part])), part
    for part in ("dddqn", "ppo", "batches"):
        assert seen[part][-1] != 0, f"{part} has a loss"


@pytest.mark.parametrize("episode", EPISODES)
@pytest.mark.parametrize("builder", BUILDERS)
def test_its_builders_give_the_same_values_masks_and_actions(builder, episode):
    with np.load(FIRST / f"{builder}-{episode}.npz") as expected:
        assert expected["asked"].sum() > 20
        for name, found in trace_of(builder, episode).items():
            np.testing.assert_array_equal(found, expected[name], name)


def test_its_config_for_the_tree_trains_on_the_same_values_and_control_again():
    run, _, _ = settings_of(["--config", str(FIRST / "dddqn-prioritised-tree/config.toml")])
    assert make_builder(run).layout() == Checkpoint.read(FIRST / "dddqn-prioritised-tree/last.pt").layout
    assert run.standing_cost == 0
