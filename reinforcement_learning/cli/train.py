"""Train a policy. The learner's settings and the defaults are shown for the other flags given."""

from typing import Any

from reinforcement_learning.cli.flags import Parser, asks_for_help
from reinforcement_learning.cli.starter_flags import SHORT_FLAGS, in_our_terms
from reinforcement_learning.envs.shaping import RewardWeights
from reinforcement_learning.observations.registry import BuilderSettings
from reinforcement_learning.scenarios.selection import EpisodeSettings
from reinforcement_learning.training.settings import RunSettings
from reinforcement_learning.training.setup import Places, Setup, flags_of, read_setup

MOST_NEEDED = (
    "policy", "observation", "minutes", "decisions", "suite", "tests", "envs", "seed", "out", "resume",
    "load_policy", "config",
)  # fmt: skip
SPEED = ("concurrent_trains", "threads", "num_threads", "workers", "stragglers", "worker_device", "ray")


def main(arguments: list[str]) -> None:
    setup = read_setup(read_train_flags([word for word in arguments if not asks_for_help(word)]))
    if any(map(asks_for_help, arguments)):
        _show_help(setup)
    from reinforcement_learning.api.training import run_training  # Slow to import, so after the checks.

    run_training(setup)


def read_train_flags(arguments: list[str]) -> dict[str, Any]:
    """A policy's own flags pass as unknown ones, and `read_setup` checks them."""
    parser = Parser("train", __doc__)
    for model in (Places, RunSettings):
        parser.add_flags(model.flags(), "settings", {})
    return in_our_terms(parser.read([SHORT_FLAGS.get(word, word) for word in arguments])[0])


def _show_help(setup: Setup) -> None:
    defaults = {
        name: f"{value}, from {origin}" if (origin := setup.origins.get(name)) and origin != value else value
        for name, value in setup.plain().items()
    }
    policy = setup.run.policy
    offered = flags_of(policy, getattr(setup.recipe.config, "network", None))
    models = Places, RunSettings, offered.config, offered.network, offered.arguments
    left = {name: field for model in models for name, field in model.flags().items()}
    groups = {
        "what most runs need": MOST_NEEDED,
        f"the arguments of {policy}": offered.arguments.flags(),
        f"the learner, {policy}": offered.config.flags(),
        "the network": offered.network.flags(),
        "the episodes": [*EpisodeSettings.flags(), "maps", "curriculum", "n_episodes"],
        "what a train sees, and when it is asked": BuilderSettings.flags(),
        "the reward": [*RewardWeights._fields[1:], "reward_terms", "plays", "team_weight", "team_arrivals"],
        "speed": SPEED,
        "evaluating and saving": list(left),
    }
    parser = Parser("train", __doc__)
    for title, names in groups.items():
        parser.add_flags({name: left.pop(name) for name in names if name in left}, title, defaults)
    parser.parse_args(["--help"])
