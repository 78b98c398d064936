"""The one checkpoint format."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from flatland import __version__

from reinforcement_learning.errors import KitError
from reinforcement_learning.formats.archive import read_archive, write_archive
from reinforcement_learning.formats.layout import Layout, Sizes, read_layout
from reinforcement_learning.formats.migrations import old_pickles, upgrade_checkpoint
from reinforcement_learning.policy import Policy

_FORMAT, _VERSION = "flatland-kit checkpoint", 3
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
            return cls(**{field.name: contents[field.name] for field in fields(cls)})
        except KeyError as error:
            raise KitError(f"{path} lacks its {error} section. Use another checkpoint.") from error

    def load_into(self, policy: Policy, path: Path) -> None:
        try:
            with old_pickles():
                policy.load_weights(self.weights)
        except (RuntimeError, KeyError, ValueError) as error:
            detail = " ".join(str(error).split())[:600]  # torch names the layers on its later lines.
            raise KitError(
                f"The {self.algorithm} weights in {path} do not fit this {type(policy).__name__} "
                f"({detail}). Use the algorithm and sizes that they were trained with."
            ) from error


def _is_ours(path: Path) -> bool:
    """Whatever it is called."""
    return path.is_file() and _FORMAT.encode() in path.read_bytes()
