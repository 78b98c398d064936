from dataclasses import dataclass
from pathlib import Path

import tyro

from reinforcement_learning.cli.flags import parse
from reinforcement_learning.errors import KitError
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.formats.onnx_export import export_onnx
from reinforcement_learning.formats.onnx_file import OnnxDescription
from reinforcement_learning.learners.learner import Learner
from reinforcement_learning.learners.registry import ALGORITHMS, learner_class
from reinforcement_learning.observations.flags import BuilderFlags
from reinforcement_learning.policies.choice import PolicyFlags
from reinforcement_learning.policies.names import checkpoint_path
from reinforcement_learning.policies.resolve import resolve
from reinforcement_learning.storage import check_writable


@dataclass(kw_only=True)
class Options(BuilderFlags):
    """Write a checkpoint as an ONNX file, which plays without torch."""

    checkpoint: tyro.conf.Positional[str]
    """A shipped checkpoint's name, a checkpoint file or a run folder."""
    onnx: Path
    """The file to write."""


def main(arguments: list[str]) -> None:
    options = parse(Options, "export", arguments)
    if options.onnx.suffix.lower() != ".onnx":
        raise KitError(f"{options.onnx} would not be recognised as a POLICY. End its name with .onnx.")
    check_writable(options.onnx)
    policy, builder = resolve(PolicyFlags.from_values(vars(options)).choice(options.checkpoint))
    # A subclass may act in ways that its network does not show.
    if not isinstance(policy, Learner) or type(policy) is not learner_class(policy.algorithm):
        raise KitError(
            f"{options.checkpoint} cannot be exported: only {', '.join(ALGORITHMS)} can. Bundle it."
        )
    checkpoint = Checkpoint.read(checkpoint_path(options.checkpoint) or Path(options.checkpoint))
    description = OnnxDescription(
        policy.algorithm,
        builder.layout(),
        policy.samples_actions,
        policy.hidden_width,
        policy.remembers_actions,
        checkpoint.config.get("greedy", False),
        checkpoint.flatland,
        checkpoint.config.get("rewards"),
    )
    export_onnx(policy.network, description, options.onnx)
    print(f"Wrote {options.onnx}.")
