"""From flags, and the files that they name, to a run's settings and folder."""

import time
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from reinforcement_learning.common.settings import Settings, flag, plain_value, refuse_unknown_flags
from reinforcement_learning.control.decision_points import DecisionPoints
from reinforcement_learning.envs.engines import stock_only_features
from reinforcement_learning.errors import KitError, logger, suggestion
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.formats.config_file import read_config
from reinforcement_learning.formats.layout import Layout
from reinforcement_learning.formats.run_folder import RunFolder
from reinforcement_learning.learners.hyperparameters import Hyperparameters, network_settings
from reinforcement_learning.learners.registry import ALGORITHMS
from reinforcement_learning.observations.registry import BuilderSettings, make_builder
from reinforcement_learning.policies.loading import config_type, policy_class
from reinforcement_learning.policies.spec import SHIPPED
from reinforcement_learning.scenarios.selection import DENSE, ECML_SUITES, OWN_TEST
from reinforcement_learning.scenarios.sources import EpisodeKey, FileSource, Purpose
from reinforcement_learning.training.defaults import (
    COMPILED,
    DISPATCH_DEFAULTS,
    PER_TRAIN,
    STOCK,
    decision_points_defaults,
    episode_defaults,
    learning_defaults,
)
from reinforcement_learning.training.settings import BUDGETS, PATHS, RunSettings

Values = dict[str, Any]

_EPISODES = ("suite", "envs", "tests", "evaluation_tests", "held_out")
_MAY_CHANGE_ON_RESUME = (
    *BUDGETS, "ecml_folder", "device", "worker_device", "ray", "stragglers", "num_threads", "threads",
    "checkpoint_seconds", "keep_checkpoints", "final_levels",
)  # fmt: skip


class Places(Settings):
    out: Path | None = None
    """The run's folder. By default a new one under runs/."""
    config: Path | None = None
    """A TOML file of settings, named like the flags. Flags win over it."""
    resume: Path | None = None
    """Go on with the run in this folder, optionally with a larger budget."""


class Layer(NamedTuple):
    origin: str
    values: Values


class Setup(NamedTuple):
    run: RunSettings
    learner: Hyperparameters
    folder: RunFolder
    origins: dict[str, str]  # By setting: the layer that its value comes from.


def read_setup(flags: Values) -> Setup:
    places = Places.parse(flags)
    flags = _with_plain_policy({name: value for name, value in flags.items() if name not in Places.flags()})
    learner_type, layers = setting_layers(flags, places)
    values = _merged(layers)
    origins = {name: layer.origin for layer in layers for name in layer.values if name not in flags}
    run, learner = RunSettings.parse(values, origins), learner_type.parse(values, origins)
    if places.resume:
        before = _merged(layers[:-1])
        stored = RunSettings.parse(before).plain() | learner_type.parse(before).plain()
        wanted = run.plain() | learner.plain()
        for name in flags:
            if wanted.get(name) != stored.get(name) and name not in _MAY_CHANGE_ON_RESUME:
                raise KitError(f"{flag(name)} cannot change on --resume. Start a new run with --load-policy.")
    _note_unused(set(flags), run, learner)
    return Setup(run.settled(), learner, _folder(places, run), origins)


def setting_layers(flags: Values, places: Places) -> tuple[type[Hyperparameters], list[Layer]]:
    """The learner's settings model, and every source of a value. Later layers win."""
    path = _config_path(places)
    file = _read_file(path) if path else {}
    displaced = _displaced(flags, file, places)
    file = {name: value for name, value in file.items() if name not in displaced}

    # The algorithm and the network decide which other settings exist.
    chosen = flags | file if places.resume else file | flags
    given = RunSettings.parse(chosen, dict.fromkeys(file.keys() - flags.keys(), str(path)))
    start_path = None if places.resume else given.starting_checkpoint()
    start = Checkpoint.read(start_path) if start_path else None
    algorithm = start.algorithm if start and "policy" not in chosen else given.policy
    learner_type = config_type(algorithm)
    network_name = plain_value(chosen.get("network") or (start and start.config.get("network")) or "mlp")
    network = network_settings(str(network_name), learner_type)
    for clash in network.flags().keys() & {*RunSettings.flags(), *Places.flags()}:
        raise KitError(f"{network_name} has an argument {clash!r}, as the trainer does. Rename it.")

    known = RunSettings.defaults() | learner_type.defaults() | network.defaults()
    refuse_unknown_flags(flags, [*Places.flags(), *(known.keys() - learner_type.stored_only)])
    for name in file.keys() - known.keys():
        hint = suggestion(name, known) or f" Remove it: {algorithm} has no use for it."
        raise KitError(f"{path} has an unknown setting {name!r}.{hint}")

    loaded = learner_type.own(start.config) if start else {}
    loaded.pop("device", None)  # It belongs to the machine, and not to the policy.
    if start and start.algorithm != algorithm:  # Then only what the weights need in order to fit.
        loaded = {name: value for name, value in loaded.items() if name in learner_type.shape_names}
    if start and given.envs and (rewards := start.config.get("rewards")):  # A file does not name its own.
        loaded["rewards"] = rewards
    layers = [
        Layer("", RunSettings.defaults()),
        Layer(algorithm, {"policy": algorithm} | learner_type.run_defaults | learner_type.defaults()),
        Layer(network_name, network.defaults()),
    ]
    if not places.resume:  # Then the file has every setting.
        usual = _merged(layers)
        given = given.replace(policy=algorithm, rewards=given.rewards or loaded.get("rewards"))
        suited = _suited_layers(given, start, usual)
        layers += suited
        if flags.keys() & {"control", "observation", "max_depth"}:
            _refuse_other_controls_defaults(
                suited[0], {name: value for name, value in file.items() if name not in flags}, usual
            )
    return learner_type, [
        *layers,
        Layer(str(start_path), loaded | network.own(start.config if start else {})),
        Layer(str(path), file),
        Layer("flags", flags),
    ]


def _merged(layers: list[Layer]) -> Values:
    return {name: value for layer in layers for name, value in layer.values.items()}


def _suited_layers(given: RunSettings, start: Checkpoint | None, usual: Values) -> list[Layer]:
    """Defaults for this run's control, engine, budget and policy class."""
    kind = policy_class(given.policy)
    layout = start.layout if start and isinstance(start.layout, Layout) else None
    if given.policy in ALGORITHMS and "dispatch" in (
        given.control,
        given.observation,
        layout and layout.control,
    ):
        return [
            Layer("dispatch", {name: value for name, value in DISPATCH_DEFAULTS.items() if name in usual})
        ]

    own = {name: plain_value(value) for name, value in kind.train_defaults.items()}
    for name in own.keys() - usual.keys():
        raise KitError(
            f"{given.policy} has an unknown setting {name!r} in train_defaults.{suggestion(name, usual)}"
        )
    if not given.has_default_tests:
        own = {name: value for name, value in own.items() if name not in _EPISODES}
    if any(getattr(given, name) for name in BUDGETS):
        own = {name: value for name, value in own.items() if name not in BUDGETS}
    given = RunSettings.parse(own | given.model_dump(exclude_unset=True), dict.fromkeys(own, given.policy))

    flags = BuilderSettings() if kind.observation_is_fixed else given
    sources = given.sources()
    example = sources[0], EpisodeKey(Purpose.TRAINING, 0)
    builder = make_builder(
        flags.replace(features="", mask=""), layout, plain_value(kind.observation), example
    )
    on_stock = stock_only_features(sources, builder, given.reward_name)
    pace = STOCK if on_stock else COMPILED if kind.works_in_batches else PER_TRAIN
    suited = learning_defaults(given, pace, usual) | (
        {} if pace is COMPILED else episode_defaults(given, pace)
    )
    steering = (
        decision_points_defaults(given, pace, usual) if builder.control.name == DecisionPoints.name else {}
    )
    return [Layer(DecisionPoints.name, steering), Layer(pace.origin, suited), Layer(given.policy, own)]


def _refuse_other_controls_defaults(control: Layer, file: Values, usual: Values) -> None:
    """A run's config.toml spells out every default, and those would win over the new control's."""
    if stale := [
        name for name, value in control.values.items() if name in file and file[name] == usual[name] != value
    ]:
        raise KitError(
            f"The config has another control's defaults for {', '.join(stale)}, which do not suit "
            f"{control.origin}. Remove them from it, or give them as flags."
        )


def _read_file(path: Path) -> Values:
    """Its paths count from the folder that it is in."""
    file = _with_plain_policy(read_config(path))
    paths = PATHS if file.get("load_policy") in SHIPPED else (*PATHS, "load_policy")
    return file | {name: str(path.parent / file[name]) for name in paths if isinstance(file.get(name), str)}


def _displaced(flags: Values, file: Values, places: Places) -> list[str]:
    """A flag also displaces its alternatives: a budget the file's budget, and a suite its episodes."""
    names = [*BUDGETS] if flags.keys() & BUDGETS else []
    if places.resume:
        return names
    if "suite" in flags or "envs" in flags:
        return [*names, *_EPISODES, *OWN_TEST, "scene", *["rewards"] * (flags.get("suite") in ECML_SUITES)]
    return [*names, *_EPISODES] if flags.keys() & OWN_TEST and file.get("suite") != DENSE else names


def _note_unused(given: set[str], run: RunSettings, learner: Any) -> None:
    """Only of flags, as a config.toml holds every setting."""
    by_episodes, has_critic = learner.eps_decay is not None, getattr(learner, "critic", None)
    # A sweep over one of these would compare equal runs.
    refusals = {
        "gae_lambda": learner.gamma == 0 and "with --gamma 0, as under dispatch",
        "deadlock_penalty": "dispatch" in (run.control, run.observation)
        and "under dispatch, where no train deadlocks",
        "curriculum": "curriculum" in given
        and run.curriculum
        and len(run.sources()) == 1
        and "with one test",
        "held_out": "held_out" in given
        and run.held_out
        and not _has_files(run)
        and "without several files in --envs",
        "eps_schedule": by_episodes and "with --eps-decay",
        "eps_fraction": by_episodes and "with --eps-decay",
        "buffer_size": has_critic and "while PPO has a critic",
    }
    if has_critic is False:
        critics = ("gae_lambda", "value_clip", "value_coefficient", "normalise_returns", "popart")
        refusals |= dict.fromkeys(critics, "with --critic False")
    for name, reason in refusals.items():
        if reason and name in given:
            raise KitError(f"{flag(name)} does nothing {reason}. Leave it out.")
    notices = {
        "maps": run.envs and run.envs.suffix.lower() != ".csv" and "with environment files",
        "evaluation_tests": not (run.evaluations or run.final_levels) and "without evaluations",
        "n_evaluation_episodes": not run.evaluations and "with --evaluations 0",
        "worker_device": not run.workers and "without --workers",
    }
    for name, reason in notices.items():
        if reason and name in given:
            logger.warning(f"{flag(name)} does nothing {reason}.")


def _has_files(run: RunSettings) -> bool:
    return sum(isinstance(source, FileSource) for source in run.sources()) > 1


def _with_plain_policy(values: Values) -> Values:
    """The starter kit writes PPO and DDDQN."""
    name = str(values.get("policy")).lower()
    return values | {"policy": name} if name in ALGORITHMS else values


def _config_path(places: Places) -> Path | None:
    if not places.resume:
        return places.config
    if not (path := RunFolder(places.resume).config).exists():
        raise KitError(f"{places.resume} holds no run. Start one with --out.")
    if places.config or places.out not in (None, places.resume):
        raise KitError("--resume uses the run's own folder and config.toml. Leave out --out and --config.")
    return path


def _folder(places: Places, run: RunSettings) -> RunFolder:
    # The random end keeps apart runs that start together.
    new_name = f"{run.policy.rpartition(':')[2]}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid4().hex[:4]}"
    folder = RunFolder(places.resume or places.out or Path("runs") / new_name)
    if folder.is_taken() and not places.resume:
        raise KitError(f"{folder.path} already holds a run. Go on with --resume, or choose another --out.")
    if run.save_replay_buffer and folder.replay_buffer.exists() and not folder.has_saved():
        raise KitError(f"--save-replay-buffer would replace {folder.replay_buffer}. Choose another --out.")
    if places.resume and not (folder.last.exists() or folder.previous.exists()):
        if folder.best.exists() and not folder.unsaved_mark.exists():
            raise KitError(f"{folder.last} is gone. Start a new run with --load-policy {folder.best}.")
        logger.warning(f"{folder.path} has no last.pt yet, so the run starts from its beginning.")
    return folder
