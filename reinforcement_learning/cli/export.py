"""Write a checkpoint as an ONNX file, which plays without torch."""

from reinforcement_learning.api.exporting import ExportSettings, run_export
from reinforcement_learning.cli.flags import Positional, parse

CHECKPOINT = Positional("CHECKPOINT", "A shipped checkpoint's name, a checkpoint file or a run folder.")


def main(arguments: list[str]) -> None:
    options, (name,) = parse("export", __doc__, ExportSettings, arguments, CHECKPOINT)
    run_export(name, options)
    print(f"Wrote {options.onnx}.")
