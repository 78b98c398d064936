from dataclasses import dataclass
from pathlib import Path

import tyro

from reinforcement_learning.cli.flags import parse
from reinforcement_learning.errors import KitError
from reinforcement_learning.policies.choice import PolicyChoice
from reinforcement_learning.policies.onnx_export import export_onnx
from reinforcement_learning.storage import check_writable


@dataclass(kw_only=True)
class Options:
    """Write a checkpoint as an ONNX file, which plays without torch."""

    checkpoint: tyro.conf.Positional[str]
    onnx: Path
    """The file to write."""
    observation: str | None = None
    """For a checkpoint that does not name its own."""
    max_depth: int | None = None


def main(arguments: list[str]) -> None:
    options = parse(Options, "export", arguments)
    if options.onnx.suffix.lower() != ".onnx":
        raise KitError(f"{options.onnx} would not be recognised as a POLICY. End its name with .onnx.")
    check_writable(options.onnx)
    choice = PolicyChoice(options.checkpoint, observation=options.observation, max_depth=options.max_depth)
    export_onnx(choice, options.onnx)
    print(f"Wrote {options.onnx}.")
