import subprocess
import sys

import pytest

from reinforcement_learning.cli.main import COMMANDS
from reinforcement_learning.cli.train import read_settings
from reinforcement_learning.training.config import read_config
from tests.helpers import child_environment, data_path, metrics_of


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from reinforcement_learning.cli.main import main; main(['--help']); print(*sys.modules)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=child_environment(), text=True
    ).split()
    assert set(COMMANDS) <= set(printed)
    assert not {"torch", "numba", "numpy", "flatland", "tyro"} & set(printed)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(kit, capsys, command):
    with pytest.raises(SystemExit) as stop:
        kit(command, "--help")
    assert stop.value.code == 0
    assert f"flatland-kit {command}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("trian", "Did you mean 'train'"),
        ("evaluate plannr", "planner, shortest-path, random, ppo"),
        ("evaluate", "No policy"),
        ("evaluate nowhere:Policy", "Cannot import"),
        ("evaluate json:JSONDecoder", "subclass"),
        ("evaluate random --tests 3-99", "0 to 14"),
        ("evaluate random --suite flatland", "Did you mean 'flatland3'"),
        ("evaluate random --suite ecml2026", "--ecml-folder"),
        ("evaluate random --levels 0", "--levels"),
        ("evaluate random --rewards best", "default, ecml2026"),
        ("evaluate random --json .", "Cannot write"),
        ("evaluate tests.training.user_classes:Seven --suite quick", "action 7"),
        ("replay random --out replay.mp4", ".html or .gif"),
        ("replay random --out a.html --episode Test_99/Level_0", "no episode"),
        ("bundle planner", "--out"),
        ("train --policy a2c", "ppo, dddqn, ppg, dmc"),
        ("train --learning-rte 1", "Did you mean '--learning-rate'"),
        ("train --minutes soon", "soon"),
        ("train --minutes -1", "--minutes"),
        ("train --gamma nan", "--gamma"),
        ("train --gamma 1.5", "0 to 1"),
        ("train --minutes 1 --decisions 5", "Choose one"),
        ("train --max-depth 9", "1, 2 or 3"),
        ("train --device quantum", "quantum"),
        ("train --resume nowhere", "holds no run"),
        ("train --stragglers 1", "--workers"),
        ("train --use_gpu maybe", "True or False"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing_behind(refusal, tmp_path, monkeypatch, command, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in refusal(*command.split())
    assert not list(tmp_path.iterdir())


def test_the_starter_kits_flags_work_in_its_spelling():
    line = """-n 7 -t 1 -e 2 --n_evaluation_episodes 25 --checkpoint_interval 100 --eps_start 1.0
        --eps_end 0.01 --eps_decay 0.99 --buffer_size 100000 --buffer_min_size 0 --save_replay_buffer False
        --batch_size 128 --gamma 0.99 --tau 1e-3 --learning_rate=5e-5 --hidden_size 128 --update_every 8
        --use_gpu False --num_threads 1 --max_depth 2"""
    run, learner, _ = read_settings([*line.split(), "--restore_replay_buffer", ""])
    assert (run.policy, run.n_episodes, run.max_depth, run.save_replay_buffer) == ("dddqn", 7, 2, False)
    assert [source.train_count for source in (*run.sources(), *run.evaluation_sources())] == [10, 20]
    assert (learner.device, learner.learning_rate, learner.eps_decay, learner.update_every) == (
        "cpu",
        5e-5,
        0.99,
        8,
    )
    assert read_settings(["--use_gpu", "True", "--policy", "PPO"])[1].device == "cuda"


def test_a_starter_kit_run_saves_and_restores_its_replay_buffer(kit, tmp_path):

    common = ("train", "-t", 0, "--maps", 2, "--max_depth", 1, "--evaluations", 0, "--final-levels", 0)
    kit(*common, "-n", 6, "--checkpoint_interval", 2, "--save_replay_buffer", "--out", tmp_path / "one")
    assert len(list((tmp_path / "one" / "checkpoints").iterdir())) == 2
    kit(
        *common,
        "-n",
        1,
        "--restore_replay_buffer",
        tmp_path / "one" / "replay_buffer.pt",
        "--out",
        tmp_path / "two",
    )
    sizes = [metrics_of(tmp_path / name)[-1]["training/buffer_size"] for name in ("one", "two")]
    assert sizes[1] > sizes[0] > 0


@pytest.mark.parametrize(
    "content",
    [
        b'policy = "dddqn"\nlearning_rate = 0.5\n',
        b'\xef\xbb\xbf# mine\r\n\r\nPolicy = "dddqn"\r\n[Learner]\r\nLearning-Rate = 0.5\r\n',
        'policy = "dddqn"\nlearning_rate = 0.5'.encode("utf-16"),
    ],
)
def test_configs_are_read_as_people_save_them_and_flags_win(tmp_path, content):
    (tmp_path / "config.toml").write_bytes(content)
    assert read_config(tmp_path / "config.toml") == {"policy": "dddqn", "learning_rate": 0.5}
    run, learner, _ = read_settings(["--config", str(tmp_path / "config.toml"), "--learning-rate", "0.25"])
    assert (run.policy, learner.learning_rate) == ("dddqn", 0.25)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("learning_rat = 1", "Did you mean 'learning_rate'"),
        ("policy = ppo", "line 1"),
        ('epochs = "many"', "whole number"),
        ("gamma = nan", "--gamma"),
        ("format_version = 2", "Upgrade"),
        ("", "no settings"),
    ],
)
def test_a_wrong_config_names_its_cause(refusal, tmp_path, content, cause):
    (tmp_path / "config.toml").write_text(content)
    assert cause in refusal("train", "--config", tmp_path / "config.toml", "--out", tmp_path / "run")


def test_inspect(kit, trained_run):
    assert "Best evaluation" in kit("inspect", trained_run)
    assert "route (78 values" in kit("inspect", "ppo")
    described = kit("inspect", data_path("ecml2026/level_0_scenario_1.pkl"))
    assert "35 crossings" in described
    assert "delays at stops" in described
    assert "27 episodes" in kit("inspect", data_path("ecml2026/example_curriculum.zip"))
