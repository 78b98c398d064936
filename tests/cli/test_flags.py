import random
import subprocess
import sys
from importlib import import_module

import pytest

from reinforcement_learning import PPOAgent
from reinforcement_learning.api.evaluating import EvaluateSettings
from reinforcement_learning.cli import evaluate
from reinforcement_learning.cli.flags import parse
from reinforcement_learning.cli.main import COMMANDS, main
from reinforcement_learning.common.files import read_text
from reinforcement_learning.common.settings import Settings
from reinforcement_learning.formats.config_file import read_config
from reinforcement_learning.learners.registry import ALGORITHMS, learner_class
from reinforcement_learning.training.settings import RunSettings
from reinforcement_learning.training.setup import Places
from tests.helpers import child_environment, data_path, metrics_of, settings_of


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from reinforcement_learning.cli.main import main; main(['--help']); print(*sys.modules)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=child_environment(), text=True
    ).split()
    assert set(COMMANDS) <= set(printed)
    assert not {"torch", "numba", "numpy", "flatland"} & set(printed)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(capsys, command):
    with pytest.raises(SystemExit) as stop:
        main([command, "--help"])
    assert stop.value.code == 0
    printed = capsys.readouterr().out
    assert f"flatland-kit {command}" in printed
    assert "None" not in printed


def test_every_flag_has_a_description():
    for command in COMMANDS:
        import_module(f"reinforcement_learning.cli.{command}")
    models = [*(learner_class(name).config_type for name in ALGORITHMS), *Settings.__subclasses__()]
    for model in models:
        models += model.__subclasses__()
        if model.__module__.startswith("reinforcement_learning."):
            assert [name for name, field in model.flags().items() if not field.description] == []
    assert {RunSettings, Places, EvaluateSettings} <= set(models)


def test_help_says_where_a_default_comes_from(kit, capsys):
    with pytest.raises(SystemExit):
        kit("train", "--control", "dispatch", "--network", "attention", "--help")
    printed = " ".join(capsys.readouterr().out.split())
    assert "(default: 8, from dispatch; at most 256)" in printed
    assert "--attention-heads" in printed


def test_flags_are_read_in_every_spelling():
    line = "ppo --trust-files random --max_depth=1 --standoff-mask no --tests None --levels 1e1 --json=--x"
    options, names = parse("evaluate", "", EvaluateSettings, line.split(), evaluate.POLICY)
    assert (names, options.trust_files, options.max_depth) == (["ppo", "random"], True, 1)
    assert (options.standoff_mask, options.tests, options.levels) == (False, None, 10)
    assert str(options.json) == "--x"


def test_later_settings_win_and_a_flag_displaces_its_alternatives(tmp_path):
    loaded = PPOAgent(78, 3, in_parameters={"epochs": 7, "gamma": 0.7, "batch_size": 7})
    loaded.config.device = "cuda"
    loaded.save(tmp_path / "start.pt")
    file = tmp_path / "config.toml"
    file.write_text('load_policy = "start.pt"\ngamma = 0.8\nbatch_size = 8\nminutes = 2\ntests = "2"')
    run, learner, _ = settings_of(["--config", str(file), "--batch-size=9", "--decisions=9", "--suite=quick"])
    assert (learner.device, learner.epochs, learner.gamma, learner.batch_size) == ("cpu", 7, 0.8, 9)
    assert (run.minutes, run.decisions, run.tests) == (None, 9, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_in_each_encoding_reads_back_as_it_was_written(tmp_path, encoding):
    generator = random.Random(0)
    for length in (1, 2, 5, 20, 200, 3000) * 20:
        text = "".join(generator.choices('abc,; ="012\n\x1béüß€Ø', k=length)) + "é "
        (tmp_path / "text").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "text") == text


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("trian", "Did you mean 'train'"),
        ("evaluate plannr", "Did you mean 'planner'"),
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
        ("replay random --out replay.mp4", ".html, .gif or .csv"),
        ("replay random --out a.html --episode Test_99/Level_0", "no episode"),
        ("bundle planner", "--out"),
        ("train --policy a2c", "ppo, dddqn, ppg, dmc"),
        ("train --learning-rte 1", "Did you mean '--learning-rate'"),
        ("train --minutes soon", "soon"),
        ("train --minutes -1", "--minutes"),
        ("train --gamma nan", "--gamma"),
        ("train --gamma 1.5", "at most 1"),
        ("train --minutes 1 --decisions 5", "Choose one"),
        ("train --max-depth 9", "1, 2 or 3"),
        ("train --device quantum", "quantum"),
        ("train --resume nowhere", "holds no run"),
        ("train --stragglers 1", "--workers"),
        ("train --use_gpu maybe", "True or False"),
        ("train --minutes", "--minutes: expected one"),
        ("train --decisions 1.000", "whole number"),
        ("train --eps-schedule steep", "'exponential' or 'linear'"),
        ("train ppo", "'ppo' belongs to no flag"),
        ("train --control dispatcher", "signals, decision-points, five-actions"),
        ("train --control five-actions", "needs the control signals"),
        ("train --observation tree --control five-actions --hold-steps 2", "--control signals"),
        ("train --observation route --max-depth 2", "--observation tree"),
        ("train --hold-steps 0", "above 0"),
        ("train --observation state", "planner's own"),
        ("evaluate ppo --control five-actions", "needs the control signals"),
        ("inspect", "PATH is missing"),
        ("inspect ppo dmc", "'dmc' belongs to no flag"),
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
    run, learner, _ = settings_of([*line.split(), "--restore_replay_buffer", ""])
    assert (run.policy, run.n_episodes, run.max_depth, run.save_replay_buffer) == ("dddqn", 7, 2, False)
    assert [source.train_count for source in (*run.sources(), *run.evaluation_sources())] == [10, 20]
    assert (learner.device, learner.learning_rate, learner.eps_decay, learner.update_every) == (
        "cpu",
        5e-5,
        0.99,
        8,
    )
    assert settings_of(["--use_gpu", "True", "--policy", "PPO"])[1].device == "cuda"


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
    run, learner, _ = settings_of(["--config", str(tmp_path / "config.toml"), "--learning-rate", "0.25"])
    assert (run.policy, learner.learning_rate) == ("dddqn", 0.25)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("learning_rat = 1", "Did you mean 'learning_rate'"),
        ("policy = ppo", "line 1"),
        ("seed = 1\nminutes\N{NO-BREAK SPACE}= 5\n", r"in 'minutes\xa0= 5'"),
        ("seed = 1\nminutes =", "in 'minutes ='"),
        ('epochs = "many"', "whole number"),
        ("gamma = nan", "--gamma"),
        ("format_version = 5", "Upgrade"),
        ("", "no settings"),
    ],
)
def test_a_wrong_config_names_its_cause(refusal, tmp_path, content, cause):
    (tmp_path / "config.toml").write_text(content)
    assert cause in refusal("train", "--config", tmp_path / "config.toml", "--out", tmp_path / "run")


def test_inspect(kit, trained_run):
    assert "Best evaluation" in kit("inspect", trained_run)
    assert "route (96 values" in kit("inspect", "ppo")
    described = kit("inspect", data_path("ecml2026/level_0_scenario_1.pkl"))
    assert "35 crossings" in described
    assert "delays at stops" in described
    assert "27 episodes" in kit("inspect", data_path("ecml2026/example_curriculum.zip"))
