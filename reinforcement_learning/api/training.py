"""A training run, from its settings to its closing table."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console

from reinforcement_learning.api.global_state import callers_state_kept
from reinforcement_learning.api.inspecting import learning_curve_html
from reinforcement_learning.api.signatures import takes
from reinforcement_learning.common.settings import plain_value
from reinforcement_learning.common.user_code import unpinned
from reinforcement_learning.errors import KitError, printable
from reinforcement_learning.evaluation.tables import fates_table, print_fitted, results_table
from reinforcement_learning.formats.config_file import read_config
from reinforcement_learning.formats.run_folder import RunFolder
from reinforcement_learning.learners import distributed
from reinforcement_learning.learners.hyperparameters import Hyperparameters, network_settings
from reinforcement_learning.learners.registry import ALGORITHMS, learner_class
from reinforcement_learning.training.closing_table import ClosingTable
from reinforcement_learning.training.metrics import Callback
from reinforcement_learning.training.schedules import Totals, progress
from reinforcement_learning.training.settings import BUDGETS, RunSettings
from reinforcement_learning.training.setup import Places, Setup, read_setup
from reinforcement_learning.training.trainer import Trainer
from reinforcement_learning.training.workers import torchrun

_ATTENTION = network_settings("attention", Hyperparameters)


@takes(Places, RunSettings, *(learner_class(name).config_type for name in ALGORITHMS), _ATTENTION)
def train(*, callback: Callable[[dict[str, Any]], object] | None = None, **flags: Any) -> Path:
    """Train a policy. Returns the run's folder. An interrupt saves the run before it is raised.

    `callback` gets each line of metrics.jsonl as a dict. If it returns True or raises, the run is saved and
    stops. Many defaults follow the learner and the budget: `flatland-kit train --help` shows them.
    """
    if not (callback is None or callable(callback)):
        raise KitError(f"callback cannot be {callback!r}. Give a function of one argument.")
    with callers_state_kept() as call_back:
        setup = read_setup({name: plain_value(value) for name, value in flags.items() if value is not None})
        run_training(setup, callback and partial(call_back, callback))
    if Console().is_jupyter:
        from IPython.display import display_html

        display_html(learning_curve_html(setup.folder.path), raw=True)
    return setup.folder.path


def run_training(setup: Setup, callback: Callback | None = None) -> None:
    config, folder = setup.run, setup.folder
    with ExitStack() as stack:
        with torchrun.joined(), closing(folder):
            if folder.path.exists() and distributed.rank() == 0:
                folder.claim()  # Before anything is read, as a run that is ending may still write.
            trainer = Trainer(setup, callback)
            if progress(config, trainer.totals) == 1:
                _refuse_spent_budget(config, trainer.totals, folder)
            if distributed.rank() > 0:
                trainer.run()
                return
            builder, split = trainer.builder, trainer.split
            files = f" It plays {len(split.training)} files, and holds the others out."
            episodes = files if split.has_held_out_files else f" It trains on {config.origin()}."
            what = f"{unpinned(config.policy)} on {unpinned(builder.name)} under {builder.control.name}"
            print(f"Training {what}, in {folder.path}.{episodes}", flush=True)
            closing_table = stack.enter_context(ClosingTable(config, split, builder.control.name))
            trainer.run(closing_table.begin)
        if config.final_levels and not trainer.was_stopped:
            print(f"Scoring the best checkpoint. {split.sentence}".strip(), flush=True)
            results = closing_table.finish(folder.best)
            shown = [replace(results[0], name=folder.best.name), *results[1:]]
            print_fitted(results_table(shown, each_test=False), fates_table(shown))
            print(printable(closing_table.verdict(results, folder.path)))


def _refuse_spent_budget(config: RunSettings, used: Totals, folder: RunFolder) -> None:
    recorded = read_config(folder.config)
    if any(recorded.get(name) != getattr(config, name) for name in BUDGETS):
        raise KitError(
            f"A budget is the run's total, and it has used {used.seconds / 60:.1f} minutes, "
            f"{used.decisions} decisions and {used.episodes} episodes. Give a larger one."
        )
