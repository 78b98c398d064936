from dataclasses import make_dataclass
from typing import NoReturn

from reinforcement_learning.api.training import run_training
from reinforcement_learning.cli.flags import asks_for_help, show_help
from reinforcement_learning.cli.starter_flags import read_train_flags
from reinforcement_learning.learners.hyperparameters import Hyperparameters
from reinforcement_learning.training.config import RunConfig
from reinforcement_learning.training.run_settings import Places, read_settings


def main(arguments: list[str]) -> None:
    flags = read_train_flags([word for word in arguments if not asks_for_help([word])])
    config, learner_config, folder = read_settings(flags)
    if asks_for_help(arguments):
        _show_help(RunConfig(policy=config.policy, **learner_config.run_defaults), learner_config)
    run_training(config, learner_config, folder)


def _show_help(run: RunConfig, learner: Hyperparameters) -> NoReturn:
    parts = [("run", RunConfig), ("learner", type(learner))]
    own = {"__doc__": Places.__doc__, "__post_init__": lambda _: None}  # Its parts are checked already.
    schema = make_dataclass("Options", parts, bases=(Places,), kw_only=True, namespace=own)
    show_help(schema, "train", schema(run=run, learner=learner))
