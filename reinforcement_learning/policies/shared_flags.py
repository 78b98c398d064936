"""One command's flags go to all of its policies. Each flag must act on one of them at least."""

from dataclasses import replace

from reinforcement_learning.common.settings import flag
from reinforcement_learning.common.user_code import names_code, with_colon
from reinforcement_learning.errors import KitError, logger
from reinforcement_learning.observations.registry import BuilderSettings
from reinforcement_learning.policies.builders import UnusableFlags
from reinforcement_learning.policies.loading import load
from reinforcement_learning.policies.planner import PlannerSettings
from reinforcement_learning.policies.spec import BuiltIn, CheckpointFile, FlatlandEntry, KitClass, PolicySpec
from reinforcement_learning.scenarios.sources import Case


def share_out_flags(specs: list[PolicySpec], example: Case | None = None) -> list[PolicySpec]:
    """Each with only the flags that it can use. `example` is an episode that they will play."""
    settings = specs[0].settings.frozen()
    specs = [replace(spec, example=example, settings=spec.settings.frozen()) for spec in specs]
    if BuiltIn("planner", settings) not in specs:
        for option in PlannerSettings.own(settings.plain()):
            raise KitError(f"{flag(option)} does nothing here. Leave it out, or add the POLICY planner.")
    if settings.device != "cpu" and not any(isinstance(spec, CheckpointFile | KitClass) for spec in specs):
        logger.warning(
            "--device does nothing here. It is for checkpoints and classes that are given by name."
        )
    given = [name for name in (*BuilderSettings.flags(), "lookahead") if getattr(settings, name) is not None]
    if len(specs) == 1 or not given:
        return specs
    has_entry = any(isinstance(spec, FlatlandEntry) for spec in specs)
    if has_entry and names_code(with_colon(settings.observation or "")):  # Then the builder is the entry's.
        specs = [
            spec if isinstance(spec, FlatlandEntry) else _without(spec, ["observation"]) for spec in specs
        ]
    specs = list(map(_with_usable_flags, specs))
    for name in given:
        without = [spec.name for spec in specs if getattr(spec.settings, name) is None]
        if len(without) == len(specs):
            raise KitError(f"None of these policies can use {flag(name)}. Leave it out.")
        if without:
            logger.warning(f"{flag(name)} is for the other policies, and not for {', '.join(without)}.")
    return specs


def _with_usable_flags(spec: PolicySpec) -> PolicySpec:
    try:
        load(spec)
    except UnusableFlags as error:
        return _with_usable_flags(_without(spec, error.names))
    return spec


def _without(spec: PolicySpec, names: list[str]) -> PolicySpec:
    return replace(spec, settings=spec.settings.replace(**dict.fromkeys(names)))
