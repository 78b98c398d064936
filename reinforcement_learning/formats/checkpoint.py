"""The one checkpoint format."""

import tempfile
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
from flatland import __version__

from reinforcement_learning.common.kept_code import modules_of
from reinforcement_learning.common.user_code import names_code
from reinforcement_learning.errors import KitError
from reinforcement_learning.formats.archive import read_archive, write_archive
from reinforcement_learning.formats.layout import Layout, Sizes, read_layout
from reinforcement_learning.formats.migrations import old_pickles, upgrade_checkpoint
from reinforcement_learning.policy import Policy

_FORMAT, _VERSION = "flatland-kit checkpoint", 4
_STARTER_KIT_SUFFIXES = (".pth", ".local", ".target")


@dataclass
class Checkpoint:
    algorithm: str  # A learner's name, or module:Class.
    layout: Layout | Sizes
    config: dict[str, Any]  # The learner's settings, and the run's.
    weights: dict[str, Any]
    totals: dict[str, Any] | None = None  # How much training went into it.
    training: dict[str, Any] | None = None  # Only in last.pt: all else that a resume needs.
    flatland: str | None = __version__  # That it was trained with. Older files do not say.
    derived: list[str] | None = None  # The settings that the user did not choose. Older files do not say.
    arguments: dict[str, Any] = field(default_factory=dict)  # Of a user's constructor.

    def write(self, path: Path) -> None:
        contents = {name: value for name, value in vars(self).items() if name != "layout"}
        write_archive(path, _FORMAT, _VERSION, {**contents, "observation": self.layout.stored()})

    @classmethod
    def read(cls, path: Path) -> Self:
        """One of ours, or one of the starter kit's."""
        if path.suffix.lower() in _STARTER_KIT_SUFFIXES and not _is_ours(path):
            from reinforcement_learning.formats.starter_kit import (
                read_starter_checkpoint,  # It imports torch.
            )

            return cls("dddqn", *read_starter_checkpoint(path), flatland=None)
        contents = read_archive(path, _FORMAT, _VERSION)
        try:
            upgrade_checkpoint(contents)
            contents["layout"] = read_layout(contents["observation"])
            return cls(**{own.name: contents[own.name] for own in fields(cls)})
        except KeyError as error:
            raise KitError(f"{path} lacks its {error} section. Use another checkpoint.") from error

    def code_names(self) -> list[str]:
        """Of the classes and kernels that it plays with."""
        own = self.algorithm, self.config.get("network", "")
        return [*filter(names_code, own), *self.layout.code_names()]

    def load_into(self, policy: Policy, path: Path) -> None:
        try:
            with old_pickles(), modules_of(type(policy)):
                load_weights(policy, self.weights)
        except (RuntimeError, KeyError, ValueError) as error:
            detail = " ".join(str(error).split())[:600]  # torch names the layers on its later lines.
            raise KitError(
                f"The {self.algorithm} weights in {path} do not fit this {type(policy).__name__} "
                f"({detail}). Use the algorithm and sizes that they were trained with."
            ) from error


def _has_weights(policy: Any) -> bool:
    return all(callable(getattr(type(policy), name, None)) for name in ("weights", "load_weights"))


def weights_of(policy: Any) -> dict[str, Any]:
    """A learner's tensors, or else the files that the policy's `save` writes."""
    if _has_weights(policy):
        return policy.weights()
    with tempfile.TemporaryDirectory() as folder, modules_of(type(policy)):
        policy.save(str(Path(folder) / "policy"))
        files = [path for path in Path(folder).rglob("*") if path.is_file()]
        return {path.relative_to(folder).as_posix(): np.fromfile(path, np.uint8) for path in files}


def load_weights(policy: Any, weights: dict[str, Any]) -> None:
    if _has_weights(policy):
        policy.load_weights(weights)
        return
    with tempfile.TemporaryDirectory() as folder:
        for name, content in weights.items():
            path = (Path(folder) / name).resolve()
            if not path.is_relative_to(Path(folder).resolve()):
                raise ValueError(f"{name!r} is no name that save() could have written")
            path.parent.mkdir(parents=True, exist_ok=True)
            content.tofile(path)
        policy.load(str(Path(folder) / "policy"))


def _is_ours(path: Path) -> bool:
    """Whatever it is called."""
    return path.is_file() and _FORMAT.encode() in path.read_bytes()
