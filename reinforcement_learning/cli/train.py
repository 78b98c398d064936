import shlex

from rich.console import Console

from reinforcement_learning.cli.train_settings import read_settings
from reinforcement_learning.errors import KitError
from reinforcement_learning.evaluation.tables import fates_table, results_table
from reinforcement_learning.formats.config_file import read_config
from reinforcement_learning.formats.run_folder import RunFolder
from reinforcement_learning.learners import distributed
from reinforcement_learning.training import torchrun
from reinforcement_learning.training.closing_table import ClosingTable
from reinforcement_learning.training.config import BUDGETS, RunConfig
from reinforcement_learning.training.schedules import Totals, progress
from reinforcement_learning.training.trainer import Trainer


def main(arguments: list[str]) -> None:
    config, learner_config, folder = read_settings(arguments)
    with ClosingTable(config) as closing_table:
        with torchrun.joined():
            trainer = Trainer(config, learner_config, folder)
            if progress(config, trainer.totals) == 1:
                _refuse_spent_budget(config, trainer.totals, folder)
            if distributed.rank() > 0:
                trainer.run()
                return
            builder = trainer.builder
            print(
                f"Training {config.policy} on {builder.name} under {builder.control.name}, in {folder.path}.",
                flush=True,
            )
            finished = trainer.run(closing_table.begin)
        if not finished:
            print(f"Saved. To go on: flatland-kit train --resume {shlex.quote(str(folder.path))}")
        elif config.final_levels:
            print("Scoring the best checkpoint.", flush=True)
            results = closing_table.finish(folder.best)
            Console().print(results_table(results, each_test=False), fates_table(results))


def _refuse_spent_budget(config: RunConfig, used: Totals, folder: RunFolder) -> None:
    recorded = read_config(folder.config)
    if any(recorded.get(name) != getattr(config, name) for name in BUDGETS):
        raise KitError(
            f"A budget is the run's total, and it has used {used.seconds / 60:.1f} minutes, "
            f"{used.decisions} decisions and {used.episodes} episodes. Give a larger one."
        )
