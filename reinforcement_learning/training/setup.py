"""A run's settings, resolved once from three layers: defaults that suit it, its file, and its flags."""

import time
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from reinforcement_learning.common.kept_code import offer_code, pinned_list
from reinforcement_learning.common.settings import Settings, flag, plain_value, refuse_unknown_flags
from reinforcement_learning.common.user_code import is_pinned, listed_names, names_code, short_name
from reinforcement_learning.control.decision_points import DecisionPoints
from reinforcement_learning.errors import KitError, logger, suggestion
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.formats.config_file import read_config_file
from reinforcement_learning.formats.layout import Layout
from reinforcement_learning.formats.run_folder import RunFolder
from reinforcement_learning.learners.constructors import constructor_settings
from reinforcement_learning.learners.hyperparameters import DDDQNConfig, Exploration
from reinforcement_learning.learners.registry import ALGORITHMS
from reinforcement_learning.policies.classes import PolicyFlags, Recipe, policy_class
from reinforcement_learning.policies.spec import SHIPPED
from reinforcement_learning.scenarios.selection import DENSE, ECML_SUITES, OWN_TEST
from reinforcement_learning.scenarios.sources import FileSource
from reinforcement_learning.training.defaults import Values, guess_derived, suited_defaults, usual_defaults
from reinforcement_learning.training.settings import BUDGETS, EPISODES, PATHS, RunSettings

_MAY_CHANGE_ON_RESUME = (
    *BUDGETS, "ecml_folder", "device", "worker_device", "ray", "stragglers", "num_threads", "threads",
    "checkpoint_seconds", "keep_checkpoints", "final_levels", "trust_files",
)  # fmt: skip
_CODE = ("policy", "network", "observation", "features", "mask", "reward_terms")  # A run keeps a copy of it.
_DEFAULTS_FOLLOW = (*BUDGETS, "policy", "observation", "max_depth", "control")


class Places(Settings):
    out: Path | None = None
    """The run's folder. By default a new one under runs/."""
    config: Path | None = None
    """A TOML file of settings, named like the flags. Flags win over it."""
    resume: Path | None = None
    """Go on with the run in this folder, optionally with a larger budget."""


class Setup(NamedTuple):
    run: RunSettings
    recipe: Recipe  # Of the policy.
    folder: RunFolder
    derived: list[str]  # The settings that the user did not choose.
    origins: dict[str, str]  # For messages: where each unusual value comes from, if not from a flag.
    trusts_code: bool

    def plain(self) -> Values:
        return self.run.plain() | self.recipe.plain()

    def code_names(self) -> list[str]:
        return [own for name in _CODE for own in listed_names(self.plain().get(name))]


def read_setup(flags: Values) -> Setup:
    places = Places.parse(flags)
    flags = _with_plain_policy({name: value for name, value in flags.items() if name not in Places.flags()})
    path = _config_path(places)
    trusted = RunSettings.parse(flags).trust_files  # Not by a file's own word.
    file, derived = _file_layer(path, flags, bool(places.resume), trusted) if path else ({}, [])
    given, origins = file | flags, dict.fromkeys(file.keys() - flags.keys(), str(path))

    # The policy and its network decide which other settings exist. A resume can only give newer code.
    newer_code = {name: flags[name] for name in ("policy", "network") if names_code(str(flags.get(name)))}
    deciding = file | newer_code if places.resume else given
    asked = RunSettings.parse(deciding, origins)
    start_path = None if places.resume else asked.starting_checkpoint()
    start = Checkpoint.read(start_path) if start_path else None
    if start and start_path:
        offer_code(start_path, [*start.code_names(), start.config.get("rewards", "")], trusted)
    deciding = (start.config | {"policy": start.algorithm} if start else {}) | deciding
    offered = flags_of(str(deciding.get("policy", asked.policy)), deciding.get("network"))
    _refuse_unknown(flags, file, path, offered)

    chosen = (_inherited(start, offered, given) if start else {}) | given
    origins |= dict.fromkeys(chosen.keys() - given.keys(), str(start_path))
    if places.resume:  # The file has every setting.
        _refuse_changes(flags, usual_defaults(offered) | file, offered)
    suited = (
        {} if places.resume else suited_defaults(RunSettings.parse(chosen, origins), offered, chosen, start)
    )
    values = usual_defaults(offered) | {name: default.value for name, default in suited.items()} | chosen
    origins |= {name: default.reason for name, default in suited.items() if name not in chosen}

    values |= {name: pinned_list(str(values[name])) for name in _CODE if values.get(name)}
    run = _with_full_paths(RunSettings.parse(values, origins))
    policy = offered.parse(values, origins)._replace(algorithm=run.policy)
    run.refuse_contradictions()
    _note_idle(flags, {} if places.resume else file, run, policy)
    derived = [name for name in values if name not in chosen or (name in derived and name not in flags)]
    return Setup(run, policy, _folder(places, run), derived, origins, trusted)


def flags_of(algorithm: str, network: str | None) -> PolicyFlags:
    taken = {*RunSettings.flags(), *Places.flags(), "help", "derived", "format_version", "callback"}
    offered = PolicyFlags(algorithm, network, taken)
    for clash in offered.network.flags().keys() & taken:
        raise KitError(f"{network} has an argument {clash!r}, as the trainer does. Rename it.")
    return offered


def _file_layer(path: Path, flags: Values, resumes: bool, trusted: bool) -> tuple[Values, list[str]]:
    """What counts of the file, and which of that was derived. A new run derives those values again."""
    values, derived = read_config_file(path)
    values = _with_plain_policy(values)
    paths = PATHS if values.get("load_policy") in SHIPPED else (*PATHS, "load_policy")  # From its folder.
    values |= {name: str(path.parent / values[name]) for name in paths if isinstance(values.get(name), str)}
    for name in (name for name in (*_CODE, "rewards", "teacher") if isinstance(values.get(name), str | list)):
        names = [_from_folder_of(path, own) for own in listed_names(plain_value(values[name]))]
        offer_code(path, names, trusted)
        values[name] = ",".join(names)
    # A flag displaces its alternatives: a budget the file's budget, and a suite its episodes.
    dropped = [*BUDGETS] if flags.keys() & BUDGETS else []
    if derived is None:  # An older file. Unless the flags change the run, it is repeated as it stands.
        offered = flags_of(str(values.get("policy", "ppo")), values.get("network"))
        if offered.config is Exploration:  # It was offered DDDQN's flags, and never saw them.
            dropped += DDDQNConfig.flags().keys() - Exploration.flags().keys()
        is_needed = resumes or flags.keys() & _DEFAULTS_FOLLOW
        derived = guess_derived(values, _control_in(values), offered) if is_needed else []
    if not resumes:
        dropped, derived = dropped + derived, []
        if "suite" in flags or "envs" in flags:
            dropped += [*EPISODES, *OWN_TEST, "scene", *["rewards"] * (flags.get("suite") in ECML_SUITES)]
        elif flags.keys() & OWN_TEST and values.get("suite") != DENSE:
            dropped += EPISODES
    return {name: value for name, value in values.items() if name not in dropped}, derived


def _from_folder_of(config: Path, name: str) -> str:
    """A run's own config has the name as it was typed, which counts from the working folder."""
    file, _, inner = name.rpartition(":")
    is_beside = file.endswith(".py") and not is_pinned(name) and (config.parent / file).exists()
    return f"{config.parent / file}:{inner}" if is_beside else name


def _control_in(values: Values) -> str:
    usual = {"route": "signals", "neighbours": "signals", "dispatch": "dispatch"}
    observation = values.get("observation", "tree" if "max_depth" in values else "route")
    return values.get("control") or usual.get(observation, DecisionPoints.name)


def _inherited(start: Checkpoint, offered: PolicyFlags, given: Values) -> Values:
    """What --load-policy brings along: the settings that its user chose, and those that its weights need."""
    control = start.layout.control if isinstance(start.layout, Layout) else ""
    derived = guess_derived(start.config, control, offered) if start.derived is None else start.derived
    shapes, usual = (*offered.config.shape_names, *offered.network.flags()), offered.defaults()
    is_same = short_name(start.algorithm) == short_name(offered.algorithm)
    stored = offered.config.own(start.config) | offered.network.own(start.config)
    values = {
        name: value
        for name, value in stored.items()
        if (is_same and name not in derived) or (name in shapes and value != usual[name])
    }
    values |= offered.arguments.own(start.arguments) if is_same else {}
    values.pop("device", None)  # It belongs to the machine, and not to the policy.
    if given.get("envs") and (rewards := start.config.get("rewards")):  # A file does not name its own.
        values["rewards"] = rewards
    return values | {"policy": offered.algorithm}


def _refuse_unknown(flags: Values, file: Values, path: Path | None, offered: PolicyFlags) -> None:
    known, algorithm = usual_defaults(offered), offered.algorithm
    for name in flags.keys() - known.keys():
        if name in DDDQNConfig.flags() and offered.config is Exploration:
            raise KitError(
                f"{algorithm} cannot read {flag(name)}. Leave it out, or let its constructor take it."
            )
    refuse_unknown_flags(flags, [*Places.flags(), *(known.keys() - offered.config.stored_only)])
    for name in file.keys() - known.keys():
        hint = suggestion(name, known) or f" Remove it: {algorithm} has no use for it."
        raise KitError(f"{path} has an unknown setting {name!r}.{hint}")
    for name in (
        constructor_settings(policy_class(algorithm)).flags().keys() - offered.arguments.flags().keys()
    ):
        if name in flags:
            logger.warning(f"{flag(name)} is the trainer's. To set {algorithm}'s argument too, rename that.")


def _refuse_changes(flags: Values, stored: Values, offered: PolicyFlags) -> None:
    def parsed(values: Values) -> Values:
        return _with_full_paths(RunSettings.parse(values)).plain() | offered.parse(values).plain()

    before, after = parsed(stored), parsed(stored | flags)
    for name in flags.keys() - _MAY_CHANGE_ON_RESUME:
        old, new = (str(own.get(name, "")) for own in (before, after))
        if name in _CODE and [*map(short_name, listed_names(old))] == [*map(short_name, listed_names(new))]:
            if is_pinned(old) and old != pinned_list(new):
                logger.warning(f"The run has had {old}, and goes on with {pinned_list(new)}.")
        elif old != new:
            raise KitError(f"{flag(name)} cannot change on --resume. Start a new run with --load-policy.")


def _with_full_paths(run: RunSettings) -> RunSettings:
    paths: Values = {name: path.resolve() for name in PATHS if (path := getattr(run, name))}
    if run.load_policy and run.load_policy not in SHIPPED:
        paths["load_policy"] = str(Path(run.load_policy).resolve())
    return run.replace(**paths)


def _note_idle(flags: Values, file: Values, run: RunSettings, policy: Recipe) -> None:
    """A sweep over a flag that changes nothing would compare equal runs. A file may serve several runs."""
    usual = RunSettings.defaults() | type(policy.config).defaults()
    given = {*flags, *(name for name in file if file[name] != usual.get(name))} - policy.arguments.keys()
    idle: Values = dict(policy.config.idle_flags())
    if "dispatch" in (run.control, run.observation):
        idle["deadlock_penalty"] = "under dispatch, where no train deadlocks"
    if run.curriculum and len(run.sources()) == 1:
        idle["curriculum"] = "with one test"
    if run.held_out and sum(isinstance(source, FileSource) for source in run.sources()) < 2:
        idle["held_out"] = "without several files in --envs"
    harmless = {
        "maps": run.envs and run.envs.suffix.lower() != ".csv" and "with environment files",
        "evaluation_tests": not (run.evaluations or run.final_levels) and "without evaluations",
        "n_evaluation_episodes": not run.evaluations and "with --evaluations 0",
        "worker_device": not run.workers and "without --workers",
    }
    for name, reason in (idle | harmless).items():
        if reason and name in given:
            if name in flags and name in idle:
                raise KitError(f"{flag(name)} does nothing {reason}. Leave it out.")
            logger.warning(f"{flag(name)} does nothing {reason}.")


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
    new_name = (
        f"{short_name(run.policy).rpartition('.')[2]}-{time.strftime('%Y%m%d-%H%M%S')}-{uuid4().hex[:4]}"
    )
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
