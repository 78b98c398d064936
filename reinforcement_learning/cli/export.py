"""Write a checkpoint as an ONNX file, which plays without torch."""

from pathlib import Path

from reinforcement_learning.cli.flags import Positional, parse
from reinforcement_learning.common.files import check_writable
from reinforcement_learning.errors import KitError
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.formats.onnx_file import OnnxDescription, export_onnx
from reinforcement_learning.learners.registry import ALGORITHMS, is_learner
from reinforcement_learning.observations.registry import BuilderSettings
from reinforcement_learning.policies.loading import load
from reinforcement_learning.policies.spec import CheckpointFile, parse_policy

CHECKPOINT = Positional("CHECKPOINT", "A shipped checkpoint's name, a checkpoint file or a run folder.")


class Options(BuilderSettings):
    onnx: Path
    """The file to write."""


def main(arguments: list[str]) -> None:
    options, (name,) = parse("export", __doc__, Options, arguments, CHECKPOINT)
    if options.onnx.suffix.lower() != ".onnx":
        raise KitError(f"{options.onnx} would not be recognised as a POLICY. End its name with .onnx.")
    check_writable(options.onnx)
    player = load(spec := parse_policy(name, options))
    policy = player.policy
    # A subclass may act in ways that its network does not show.
    if not (isinstance(spec, CheckpointFile) and is_learner(policy) and policy.is_built_in):
        raise KitError(f"{name} cannot be exported: only {', '.join(ALGORITHMS)} can. Bundle it.")
    checkpoint = Checkpoint.read(spec.path)
    description = OnnxDescription(
        policy.algorithm,
        player.builder.layout(),
        policy.samples_actions,
        policy.hidden_width,
        policy.remembers_actions,
        checkpoint.config.get("greedy", False),
        checkpoint.flatland,
        checkpoint.config.get("rewards"),
    )
    export_onnx(policy.network, description, options.onnx)
    print(f"Wrote {options.onnx}.")
