"""Picks the subcommand. It imports nothing heavy before that, so that `--help` answers at once."""

import os
import sys
from importlib import import_module

from reinforcement_learning.errors import KitError, printable, suggestion

COMMANDS = {
    "train": "Train a policy.",
    "evaluate": "Score policies on the same episodes.",
    "compare": "Compare runs over their training seeds, for a paper.",
    "replay": "Write one episode as an interactive page or a clip.",
    "inspect": "Describe a checkpoint, a run or an environment file.",
    "generate": "Write a suite as a test folder for the official evaluator.",
    "bundle": "Write a self-contained submission, and check it.",
    "export": "Write a checkpoint as an ONNX file.",
}


def usage() -> str:
    lines = [f"  {name:<10}{summary}" for name, summary in COMMANDS.items()]
    return "\n".join(
        ["usage: flatland-kit COMMAND [options]", "", *lines, "", "Each command has its own --help."]
    )


def main(arguments: list[str] | None = None) -> None:
    # The networks are small: more threads only fight over the cores. --num-threads still overrides this.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    command, *options = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        if command in ("-h", "--help"):
            print(usage())
        elif command == "--version":
            print(import_module("importlib.metadata").version("flatland-kit"))
        elif command in COMMANDS:
            import_module(f"reinforcement_learning.cli.{command}").main(options)
        else:
            hint = suggestion(command, COMMANDS)
            raise KitError(f"Unknown command {command!r}.{hint} Choose from {', '.join(COMMANDS)}.")
    except KitError as error:
        sys.exit(printable(f"error: {error}"))
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
