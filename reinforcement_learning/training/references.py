"""What a learning curve is read against: its run's start, and rules, on the episodes of its evaluations."""

import tempfile
from pathlib import Path

import numpy as np

from reinforcement_learning.errors import KitError, logger
from reinforcement_learning.evaluation.comparison.curves import Curves
from reinforcement_learning.formats.run_folder import RunFolder
from reinforcement_learning.observations.registry import make_builder
from reinforcement_learning.policies.abilities import for_evaluation
from reinforcement_learning.policies.loading import load
from reinforcement_learning.policies.player import Player
from reinforcement_learning.policies.spec import best_rule, parse_policy
from reinforcement_learning.scenarios.sources import Case
from reinforcement_learning.training.setup import read_setup
from reinforcement_learning.training.trainer import Trainer
from reinforcement_learning.training.validation import selection_cases


def add_references(
    curves: Curves, groups: dict[str, list[RunFolder]], rules: dict[str, str], trusted: bool
) -> None:
    """`rules` are POLICY names by their titles. Without any, the best rule gets a line."""
    episodes: dict[str, tuple[list[Case], str]] = {}
    for title, folders in groups.items():
        for number, folder in enumerate(folders):
            try:
                start, cases, rewards = _start_of(folder, curves.kind, trusted)
            except KitError as error:
                logger.warning(f"The curve of {folder.path} has no point for its start. {error}")
                continue
            curves.add_start(title, number, _score(start, cases, rewards))
            episodes[repr([rewards, *(source.identity(key) for source, key in cases)])] = cases, rewards
            rules = rules or {(rule := best_rule(start.builder.control.name)): rule}
    if len(episodes) > 1:
        logger.warning(
            "The runs were evaluated on different episodes, so the curves have no line for a rule."
        )
    elif episodes:
        (common,) = episodes.values()
        curves.rules = {title: _score(load(parse_policy(name)), *common) for title, name in rules.items()}


def _start_of(folder: RunFolder, kind: str, trusted: bool) -> tuple[Player, list[Case], str]:
    """A run's seed gives its first weights again."""
    with tempfile.TemporaryDirectory() as unused:
        here = {"workers": 0, "stragglers": 0, "ray": None, "worker_device": "cpu", "trust_files": trusted}
        setup = read_setup({"resume": folder.path, "trust_files": trusted})
        trainer = Trainer(
            setup._replace(
                run=setup.run.replace(**here, restore_replay_buffer=None),
                recipe=setup.recipe.on_device("cpu"),
                folder=RunFolder(Path(unused)),
            )
        )
    sources = trainer.split.selection if kind == "evaluation" else trainer.sources
    player = Player(
        for_evaluation(trainer.policy), make_builder(layout=trainer.builder.layout()), reseeds=False
    )
    return player, selection_cases(sources, setup.run.n_evaluation_episodes), setup.run.reward_name


def _score(player: Player, cases: list[Case], rewards: str) -> float:
    return float(np.mean([outcome.score or 0 for outcome in player.play_quickly(cases, rewards)]))
