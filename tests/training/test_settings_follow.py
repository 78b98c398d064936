"""What the user chose stays, and what the kit derived follows a new run."""

import tomllib
from pathlib import Path

import pytest

from reinforcement_learning import VectorEnv
from reinforcement_learning.cli.main import main
from reinforcement_learning.cli.train import MOST_NEEDED
from reinforcement_learning.common.settings import flag
from reinforcement_learning.formats.config_file import config_text, read_config_file
from tests.helpers import setup_of

BRIEF = ("--suite", "quick", "--maps", 2, "--decisions", 1500, "--evaluations", 0, "--final-levels", 0)
SIZES = ("rollout_size", "batch_size", "concurrent_trains", "epochs", "gae_lambda")
RELEASED = Path(__file__).parent.parent / "release" / "a120496"


@pytest.fixture(scope="module")
def short_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("short")
    main([str(word) for word in ("train", *BRIEF, "--clip", 0.3, "--hidden-size", 16, "--out", folder)])
    return folder


def sizes(*flags):
    return {name: setup_of(*flags).plain()[name] for name in SIZES}


def config_of(path, *flags):
    setup = setup_of(*flags)
    path.write_text(config_text(setup.plain(), setup.derived))
    return path


@pytest.mark.parametrize("source", ["--load-policy", "--config"])
def test_a_short_runs_sizes_do_not_stay_for_a_long_one(short_run, source):
    start = (source, short_run if source == "--load-policy" else short_run / "config.toml")
    assert sizes(*start, "--minutes", 30) == sizes("--minutes", 30) != sizes(*BRIEF)
    config = setup_of(*start, "--minutes", 30).recipe.config
    assert (config.clip, config.hidden_size) == (0.3, 16)


def test_a_shipped_checkpoints_sizes_do_not_stay_for_a_short_run():
    assert sizes("--load-policy", "ppg", *BRIEF) == sizes(*BRIEF)


def test_a_chosen_size_stays_although_it_equals_the_derived_one(tmp_path):
    size = sizes(*BRIEF)["rollout_size"]
    path = config_of(tmp_path / "c.toml", *BRIEF, "--rollout-size", size)
    assert sizes("--config", path, "--minutes", 30) == sizes("--minutes", 30) | {"rollout_size": size}


@pytest.mark.parametrize(
    ("first", "then"),
    [
        (("--observation", "tree"), ("--observation", "route")),
        ((), ("--observation", "tree")),
        ((), ("--control", "dispatch")),
        (("--control", "dispatch"), ("--control", "signals")),
        ((), ("--policy", "dddqn")),
    ],
)
def test_a_config_takes_the_defaults_of_another_control_or_learner(tmp_path, first, then):
    path = config_of(tmp_path / "c.toml", *first)
    assert setup_of("--config", path, *then).plain() == setup_of(*then).plain()


def test_a_config_repeats_its_run_and_an_edited_value_counts_as_chosen(short_run, tmp_path):
    text = (short_run / "config.toml").read_text()
    stored = {name: value for name, value in tomllib.loads(text).items() if name != "derived"}
    assert {"format_version": 4} | setup_of("--config", short_run / "config.toml").plain() == stored
    (tmp_path / "c.toml").write_text(text.replace("batch_size = 128", "batch_size = 77", 1))
    assert sizes("--config", tmp_path / "c.toml", "--minutes", 30)["batch_size"] == 77


def test_a_resume_keeps_the_derived_values_and_that_they_were_derived(kit, tmp_path):
    kit("train", *BRIEF, "--out", tmp_path)
    before = read_config_file(tmp_path / "config.toml")
    assert sizes("--resume", tmp_path, "--minutes", 30) == sizes(*BRIEF)
    kit("train", "--resume", tmp_path, "--decisions", 3000)
    assert read_config_file(tmp_path / "config.toml") == (before.values | {"decisions": 3000}, before.derived)


@pytest.mark.parametrize("source", ["--load-policy", "--config"])
def test_in_an_earlier_releases_files_a_defaults_value_counts_as_derived(source):
    path = RELEASED / "tree" / ("last.pt" if source == "--load-policy" else "config.toml")
    config = setup_of(source, path, "--minutes", 30).recipe.config
    assert (config.update_every, config.batch_size, config.buffer_size) == (256, 32, 60)


@pytest.mark.parametrize(
    "flags",
    [
        "--policy dddqn --priority-exponent 0.5",
        "--policy dddqn --priority-correction 0.5",
        "--policy dddqn --layer-sizes 8,8 --hidden-size 9",
        "--eps-fraction 0.3",
        "--eps-decay 0.9",
        "--policy dddqn --eps-start 0.1 --eps-end 0.1 --eps-schedule linear",
        "--policy bc --teacher-share 0 --teacher-fraction 0.2",
    ],
)
def test_a_flag_that_would_not_act_is_refused(refusal, flags):
    assert f"{flags.split()[-2]} does nothing" in refusal("train", *flags.split())


def test_a_setting_in_a_file_that_would_not_act_is_named(tmp_path, caplog):
    (tmp_path / "c.toml").write_text('policy = "dddqn"\npriority_exponent = 0.5')
    setup_of("--config", tmp_path / "c.toml")
    assert "--priority-exponent does nothing without --prioritised" in caplog.text


def test_the_help_leads_with_a_dozen_flags(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--help"])
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line.startswith("  --")]
    assert listed[:12] == [flag(name) for name in MOST_NEEDED]
    assert len(set(listed)) == len(listed) > 80


def test_under_dispatch_a_users_class_is_paid_as_in_a_vector_env():
    run = setup_of("--policy", "tests.training.test_defaults:Particular", "--control", "dispatch").run
    weights = VectorEnv(suite="quick", maps=1, episodes=1, control="dispatch")._env.assembler.weights
    assert weights[1:] == tuple(getattr(run, name) for name in weights._fields[1:])
    assert (run.standing_cost, run.blame) == (0, 0)
