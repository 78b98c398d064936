import dataclasses
import shlex
import time
from pathlib import Path
from typing import Any

from rich.console import Console

from reinforcement_learning.cli.flags import parse, value_of
from reinforcement_learning.cli.starter_flags import translate
from reinforcement_learning.errors import KitError, notify
from reinforcement_learning.evaluation.scoring import evaluate
from reinforcement_learning.evaluation.summary import results_table
from reinforcement_learning.policies import ranks, resolve
from reinforcement_learning.policies.choice import PolicyChoice
from reinforcement_learning.policies.hyperparameters import Hyperparameters
from reinforcement_learning.railway.selection import evaluation_cases
from reinforcement_learning.settings import flag, refuse_unknown
from reinforcement_learning.training import torchrun
from reinforcement_learning.training.config import BUDGETS, RunConfig, read_config
from reinforcement_learning.training.run_folder import RunFolder
from reinforcement_learning.training.schedules import Totals, progress
from reinforcement_learning.training.trainer import Trainer, starting_checkpoint

MAY_CHANGE_ON_RESUME = (
    "ecml_folder",
    *BUDGETS,
    "device",
    "worker_device",
    "ray",
    "stragglers",
    "num_threads",
    "checkpoint_seconds",
    "keep_checkpoints",
    "final_levels",
)


@dataclasses.dataclass(kw_only=True)
class Places:
    """Train a policy. The learner options shown are those of the --policy given."""

    out: Path | None = None
    """The run's folder. By default a new one under runs/."""
    config: Path | None = None
    """A TOML file of settings, named like the flags. Flags win over it."""
    resume: Path | None = None
    """Go on with the run in this folder, optionally with a larger budget."""


def main(arguments: list[str]) -> None:
    config, learner_config, folder = read_settings(arguments)
    with torchrun.joined():
        trainer = Trainer(config, learner_config, folder)
        if progress(config, trainer.totals) == 1:
            _refuse_spent_budget(config, trainer.totals, folder)
        if ranks.own() > 0:
            trainer.run()
            return
        print(
            f"Training {config.policy} on the {trainer.builder.name} observation, in {folder.path}.",
            flush=True,
        )
        finished = trainer.run()
    if not finished:
        print(f"Saved. To go on: flatland-kit train --resume {shlex.quote(str(folder.path))}")
    elif config.final_levels:
        print("Scoring the best checkpoint in the stock environment.", flush=True)
        choices = [PolicyChoice(name) for name in (str(folder.best), "shortest-path", "random")]
        cases = evaluation_cases(config.evaluation_sources(), config.final_levels)
        Console().print(results_table(evaluate(choices, cases, config.reward_name), each_test=False))


def read_settings(arguments: list[str]) -> tuple[RunConfig, Hyperparameters, RunFolder]:
    """Defaults, overridden in turn by --load-policy, by --config or --resume, and by the flags."""
    arguments = translate(arguments)
    values, origin = _values_from_files(arguments)
    learner_type = resolve.config_type(resolve.find_class(str(values.get("policy", "ppo")), resolve.LEARNERS))
    refuse_unknown(values, [*RunConfig.names(), *learner_type.names()], origin, values.get("policy", "ppo"))
    stored = {
        "run": RunConfig.from_values(values, origin),
        "learner": learner_type.from_values(values, origin),
    }
    schema: Any = dataclasses.make_dataclass(
        "Options", [("run", RunConfig), ("learner", learner_type)], bases=(Places,), kw_only=True
    )
    schema.__doc__ = Places.__doc__
    options = parse(schema, "train", arguments, default=schema(**stored))
    if options.resume:
        _refuse_changes(options, stored)
    options.run.settle()

    new_name = f"{options.run.policy.rpartition(':')[2]}-{time.strftime('%Y%m%d-%H%M%S')}"
    folder = RunFolder(options.resume or options.out or Path("runs") / new_name)
    if folder.holds_a_run() and not options.resume:
        raise KitError(f"{folder.path} already holds a run. Go on with --resume, or choose another --out.")
    if options.resume and not folder.last.exists():
        _check_restart(folder)
    return options.run, options.learner, folder


def _values_from_files(arguments: list[str]) -> tuple[dict[str, Any], str]:
    resume, path = value_of("resume", arguments), value_of("config", arguments)
    if resume:
        path = str(RunFolder(Path(resume)).config)
        if not Path(path).exists():
            raise KitError(f"{resume} holds no run. Start one with --out.")
    values = read_config(Path(path)) if path else {}
    if str(values.get("policy")).lower() in resolve.LEARNERS:
        values["policy"] = values["policy"].lower()
    for name in ("policy", "load_policy"):
        if not resume and (given := value_of(name, arguments)):
            values[name] = given
    if any(value_of(name, arguments) for name in BUDGETS):
        values = {name: value for name, value in values.items() if name not in BUDGETS}
    if not resume and (value_of("suite", arguments) or value_of("envs", arguments)):
        values = {
            name: value
            for name, value in values.items()
            if name not in ("suite", "envs", "tests", "evaluation_tests")
        }
    if not resume and value_of("suite", arguments) == "ecml2026":
        values.pop("rewards", None)
    if not resume and (start := starting_checkpoint(values.get("load_policy"))):
        checkpoint = resolve.read_checkpoint(start)
        names = resolve.config_type(resolve.find_class(checkpoint.algorithm, resolve.LEARNERS)).names()
        inherited = {
            name: value for name, value in checkpoint.config.items() if name in names and name != "device"
        }
        if values.setdefault("policy", checkpoint.algorithm) == checkpoint.algorithm:
            values = {**inherited, **values}
    return values, path or "The command"


def _refuse_spent_budget(config: RunConfig, used: Totals, folder: RunFolder) -> None:
    recorded = read_config(folder.config)
    if any(recorded.get(name) != getattr(config, name) for name in BUDGETS):
        raise KitError(
            f"A budget is the run's total, and it has used {used.seconds / 60:.1f} minutes, "
            f"{used.decisions} decisions and {used.episodes} episodes. Give a larger one."
        )


def _check_restart(folder: RunFolder) -> None:
    if folder.saved_mark.exists():
        raise KitError(f"{folder.last} is gone. Start a new run with --load-policy {folder.best}.")
    notify(f"{folder.path} has no last.pt yet, so the run starts from its beginning.")


def _refuse_changes(options: Any, stored: dict[str, Any]) -> None:
    if options.config or options.out not in (None, options.resume):
        raise KitError("--resume uses the run's own folder and config.toml. Leave out --out and --config.")
    for part, before in stored.items():
        for name in before.names():
            changed = getattr(getattr(options, part), name) != getattr(before, name)
            if changed and name not in MAY_CHANGE_ON_RESUME:
                raise KitError(f"{flag(name)} cannot change on --resume. Start a new run with --load-policy.")
