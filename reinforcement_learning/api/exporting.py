"""Writing a checkpoint as an ONNX file."""

from pathlib import Path
from typing import Any

from reinforcement_learning.api.global_state import callers_state_kept
from reinforcement_learning.api.signatures import takes
from reinforcement_learning.common.code_copies import code_beside
from reinforcement_learning.common.files import check_writable
from reinforcement_learning.common.kept_code import write_code
from reinforcement_learning.errors import KitError
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.formats.onnx_file import OnnxDescription, export_onnx
from reinforcement_learning.learners.registry import ACTING, ALGORITHMS, is_learner
from reinforcement_learning.observations.registry import BuilderSettings
from reinforcement_learning.policies.loading import load
from reinforcement_learning.policies.spec import CheckpointFile, parse_policy


class ExportSettings(BuilderSettings):
    onnx: Path
    """The file to write."""
    trust_files: bool = False
    """Run the code in a run folder that your kit did not write."""


@takes(ExportSettings)
def export(checkpoint: str | Path, **flags: Any) -> Path:
    """Write a checkpoint as an ONNX file, which plays without torch. Returns that file."""
    options = ExportSettings.from_arguments(flags)
    with callers_state_kept():
        run_export(str(checkpoint), options)
    return options.onnx


def run_export(name: str, options: ExportSettings) -> None:
    if options.onnx.suffix.lower() != ".onnx":
        raise KitError(f"{options.onnx} would not be recognised as a POLICY. End its name with .onnx.")
    check_writable(options.onnx)
    player = load(spec := parse_policy(name, options))
    policy = player.policy
    if not (isinstance(spec, CheckpointFile) and is_learner(policy)):
        raise KitError(
            f"{name} cannot be exported: only {', '.join(ALGORITHMS)} and their subclasses can. Bundle it."
        )
    if policy.differs_in(*ACTING):
        raise KitError(f"{name} acts in a way of its own, which its network does not show. Bundle it.")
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
    write_code(code_beside(options.onnx), description.layout.code_names())
