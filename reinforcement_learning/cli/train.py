"""Train a policy. The learner's settings and the defaults are shown for the other flags given."""

from typing import Any

from reinforcement_learning.cli.flags import Parser, asks_for_help
from reinforcement_learning.cli.starter_flags import SHORT_FLAGS, in_our_terms
from reinforcement_learning.learners.hyperparameters import network_settings
from reinforcement_learning.training.settings import RunSettings
from reinforcement_learning.training.setup import Places, Setup, read_setup


def main(arguments: list[str]) -> None:
    setup = read_setup(read_train_flags([word for word in arguments if not asks_for_help(word)]))
    if any(map(asks_for_help, arguments)):
        _show_help(setup)
    from reinforcement_learning.api.training import run_training  # Slow to import, so after the checks.

    run_training(setup)


def read_train_flags(arguments: list[str]) -> dict[str, Any]:
    parser = Parser("train", __doc__)
    for model in (Places, RunSettings):
        parser.add_settings(model, "settings", {})
    return in_our_terms(parser.read([SHORT_FLAGS.get(word, word) for word in arguments])[0])


def _show_help(setup: Setup) -> None:
    run, learner = setup.run, setup.learner
    defaults = {
        name: f"{value}, from {origin}" if (origin := setup.origins.get(name)) and origin != value else value
        for name, value in (run.plain() | learner.plain()).items()
    }
    parser = Parser("train", __doc__)
    parser.add_settings(Places, "folders", defaults)
    parser.add_settings(RunSettings, "the run", defaults)
    parser.add_settings(type(learner), f"the learner, {run.policy}", defaults)
    parser.add_settings(network_settings(learner.network, type(learner)), "the network", defaults)
    parser.parse_args(["--help"])
