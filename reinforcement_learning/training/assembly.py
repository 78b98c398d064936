"""From settings to an environment to learn in, for the trainer and for `VectorEnv` alike."""

import numbers
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from reinforcement_learning.control.dispatch.control import Dispatch
from reinforcement_learning.envs.engines import stock_only_features
from reinforcement_learning.envs.training_env import EnvSettings, TrainingEnv
from reinforcement_learning.errors import KitError, logger
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.policies.builders import builder_for
from reinforcement_learning.policies.classes import policy_class
from reinforcement_learning.policies.teachers import new_teacher
from reinforcement_learning.scenarios.map_pool import prepare_maps
from reinforcement_learning.scenarios.sources import Case, EpisodeKey, Purpose, Source
from reinforcement_learning.stock.reward_classes import new_rewards
from reinforcement_learning.training.settings import RunSettings


def first_case(sources: list[Source]) -> Case:
    """On which users' code is tried, for its size."""
    return sources[0], EpisodeKey(Purpose.TRAINING, 0)


def builder_of_run(
    run: RunSettings, network: Any, start: Checkpoint | None, sources: list[Source]
) -> Builder:
    """Of a new run, which may start from a checkpoint."""
    if start:
        return builder_for(start.layout, run.load_policy, run, first_case(sources), may_widen=True)
    if network == "attention" and not run.observation and (run.control or "signals").startswith("signals"):
        run = run.replace(observation="neighbours")
    return builder_for(policy_class(run.policy), run.policy, run, first_case(sources))


def assemble_env(
    settings: EnvSettings,
    builder: Builder,
    sources: list[Source],
    num_envs: int,
    seed: Any,
    gamma: float,
    note_size: int,
    teacher: str | None,
    plays: int = 1,
) -> TrainingEnv:
    if builder.control.name != Dispatch.name and settings.claim_weight != EnvSettings().claim_weight:
        raise KitError("--claim-weight does nothing without --control dispatch. Leave it out.")
    if not isinstance(nothing := new_rewards(settings.reward_name).empty(), numbers.Real | dict):
        raise KitError(
            f"{settings.reward_name} pays values like {nothing!r}, and learning needs one number. "
            "Train with other --rewards, and give these to evaluate."
        )
    labeller = new_teacher(teacher, builder) if teacher else None
    return TrainingEnv(settings, builder, sources, num_envs, seed, gamma, note_size, labeller, plays)


def prepare_episodes(
    settings: EnvSettings,
    builder: Builder,
    sources: list[Source],
    others: Iterable[Case] = (),
    compile_kernels: Callable[[], None] = lambda: None,
) -> None:
    """Make the maps that are missing, and compile meanwhile. Or say why the twin cannot be used."""
    if features := stock_only_features(sources, builder, settings.reward_name):
        logger.warning(f"Using the much slower stock environment, on one thread, for {', '.join(features)}.")
        return
    keys = [EpisodeKey(Purpose.TRAINING, level) for level in range(settings.maps)]
    cases, once = [*((source, key) for source in sources for key in keys), *others], cache(compile_kernels)
    prepare_maps(filter(None, (source.map_for(key) for source, key in cases)), once)
    once()  # Even if no map was missing, so that compiling takes nothing from a budget.
