"""What a POLICY can be. `parse_policy` decides that once, and `loading.load` makes it ready to play."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from reinforcement_learning.common.kept_code import pinned_list
from reinforcement_learning.common.settings import PositiveCount, Settings
from reinforcement_learning.common.user_code import name_of, names_code, with_colon
from reinforcement_learning.control.dispatch.control import Dispatch
from reinforcement_learning.errors import KitError, suggestion
from reinforcement_learning.formats.manifest import Manifest
from reinforcement_learning.formats.run_folder import RunFolder
from reinforcement_learning.learners.registry import ALGORITHMS
from reinforcement_learning.observations.registry import BuilderSettings
from reinforcement_learning.policies.baselines import (
    FirstComePolicy,
    FixedRule,
    RandomPolicy,
    ShortestPathPolicy,
    WeighedClaims,
)
from reinforcement_learning.policies.flatland_entry import is_flatland_entry
from reinforcement_learning.policies.planner import Planner, PlannerSettings
from reinforcement_learning.policy import Policy
from reinforcement_learning.scenarios.sources import Case

BUILT_IN: dict[str, type[Policy]] = {
    "planner": Planner,
    "shortest-path": ShortestPathPolicy,
    "fixed-rule": FixedRule,
    "first-come": FirstComePolicy,
    "weighed-claims": WeighedClaims,
    "random": RandomPolicy,
}


def shipped_folder() -> Path:
    """Inside the package when it is installed from a wheel, and beside it in a clone."""
    package = Path(__file__).parent.parent
    return package / "checkpoints" if (package / "checkpoints").is_dir() else package.parent / "checkpoints"


SHIPPED = tuple(sorted(path.stem for path in shipped_folder().glob("*.pt")))


class PolicySettings(PlannerSettings, BuilderSettings):
    """The flags that qualify a POLICY, in commands, submissions and bundles."""

    device: str = "cpu"
    """A torch device: cpu, cuda, cuda:1, mps."""
    lookahead: PositiveCount | None = Field(default=None, ge=2, le=256)
    """For a policy that samples its actions: simulate so many futures, and follow the best."""
    trust_files: bool = False
    """Run the code in a run folder that your kit did not write, and load environment files of any classes."""

    def frozen(self) -> Self:
        """With its kernels as they are now, so that every process gets the same."""
        names = {name: getattr(self, name) for name in ("observation", "features", "mask")}
        with suppress(KitError):  # Loading reports it.
            return self.replace(
                **{name: pinned_list(own, classes=False) for name, own in names.items() if own}
            )
        return self


@dataclass(frozen=True)
class PolicySpec:
    name: str  # As the user wrote it. Results go by it.
    settings: PolicySettings
    # An episode that it will play, on which the size of a user's observation is found.
    example: Case | None = field(default=None, compare=False, repr=False, kw_only=True)


class BuiltIn(PolicySpec):
    """The planner, or a rule that learns nothing."""


class KitClass(PolicySpec):
    """A user's subclass of the kit's `Policy`."""


class FlatlandEntry(PolicySpec):
    """A class on flatland-rl's own interface."""


@dataclass(frozen=True)
class PolicyFile(PolicySpec):
    path: Path


class CheckpointFile(PolicyFile):
    """Also a shipped checkpoint."""


class RunsBest(CheckpointFile):
    """A run folder was named, and `path` is its best.pt."""


class OnnxFile(PolicyFile):
    """An exported network."""


class BundleFolder(PolicyFile):
    """`path` is its bundle.json."""


@dataclass(frozen=True)
class PolicyObject(PolicySpec):
    """Given in Python. It plays in this process."""

    policy: Policy = field(compare=False)


def parse_policy(policy: Any, settings: Settings | None = None) -> PolicySpec:
    """From a name, a path, a class or an object. Of the `settings`, it keeps those that qualify a POLICY."""
    if isinstance(policy, Policy):
        return PolicyObject(
            policy.loaded_as.name if hasattr(policy, "loaded_as") else type(policy).__name__,
            PolicySettings.part_of(settings),
            policy,
        )
    if not isinstance(policy, str | Path | type):
        raise KitError(
            f"A {type(policy).__name__} is no POLICY. Give a name, a path, or a subclass of Policy."
        )
    name, own = name_of(policy) if isinstance(policy, type) else str(policy), PolicySettings.part_of(settings)
    name = with_colon(name)
    if name in BUILT_IN:
        return BuiltIn(name, own)
    if name not in SHIPPED and (bundle := Path(name, Manifest.NAME)).is_file():
        return BundleFolder(name, own, bundle)
    if path := file_named(name):
        is_run = path.parent == Path(name)
        kind = OnnxFile if path.suffix.lower() == ".onnx" else RunsBest if is_run else CheckpointFile
        return kind(name, own, path)
    if names_code(name):
        return FlatlandEntry(name, own) if is_flatland_entry(name) else KitClass(name, own)
    if name in ALGORITHMS:
        raise KitError(f"No {name} checkpoint is shipped. Train one with: flatland-kit train --policy {name}")
    names = [*BUILT_IN, *SHIPPED]
    raise KitError(
        f"Unknown policy {name!r}.{suggestion(name, names)} "
        f"Choose {', '.join(names)}, a checkpoint file or module:Class."
    )


def file_named(name: str) -> Path | None:
    """None for a built-in name or a class. A run folder means its best checkpoint."""
    folder = RunFolder(path := Path(name))
    if name in BUILT_IN or ".py:" in name:
        return None
    if name in SHIPPED:
        shipped = shipped_folder() / f"{name}.pt"
        if folder.config.exists():
            raise KitError(
                f"{name} is both a run folder here and a shipped checkpoint. Write ./{name} or {shipped}."
            )
        return shipped
    if folder.config.exists():
        return folder.best
    looks_like_a_file = "/" in name or "\\" in name or (path.suffix and not names_code(name))
    return path if path.is_file() or looks_like_a_file else None


def variable_for(flag: str) -> str:
    """The environment variable that stands for this flag in a submission."""
    return f"FLATLAND_KIT_{flag.upper()}"


def best_rule(control: str) -> str:
    """The POLICY that learns nothing, and that a learner under this control has to beat."""
    return "weighed-claims" if control == Dispatch.name else "fixed-rule"
