"""Write a self-contained submission."""

from reinforcement_learning.api.bundling import BundleSettings, run_bundling
from reinforcement_learning.cli.flags import Positional, parse

POLICY = Positional(
    "POLICY", "planner, a shipped checkpoint's name, a checkpoint or ONNX file, or module:Class."
)


def main(arguments: list[str]) -> None:
    options, (name,) = parse("bundle", __doc__, BundleSettings, arguments, POLICY)
    run_bundling(name, options)
