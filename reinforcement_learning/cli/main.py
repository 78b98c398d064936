"""Picks the subcommand. It imports nothing heavy before that, so that `--help` answers at once."""

import atexit
import gc
import io
import os
import signal
import sys
import traceback

from reinforcement_learning import __version__
from reinforcement_learning.common.cache import trim_cache
from reinforcement_learning.common.imports import import_quickly
from reinforcement_learning.common.interrupts import (
    endless_kernels_ended,
    handling,
    interrupt,
    lost_interrupts_repeated,
)
from reinforcement_learning.errors import KitError, first_line, logger, printable, suggestion
from reinforcement_learning.stock.quick_import import import_flatland

COMMANDS = {
    "train": "Train a policy.",
    "evaluate": "Score policies on the same episodes.",
    "compare": "Compare runs over their training seeds, for a paper.",
    "explain": "Say where a policy loses, which inputs it needs, and whether to train on.",
    "replay": "Write one episode as an interactive page, a clip or a table of times.",
    "inspect": "Describe a checkpoint, a run or an environment file.",
    "generate": "Write a suite as a test folder for the official evaluator.",
    "bundle": "Write a self-contained submission, and check it.",
    "export": "Write a checkpoint as an ONNX file.",
}


def usage() -> str:
    commands = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
    return f"usage: flatland-kit COMMAND [options]\n\n{commands}\n\nEach command has its own --help."


def main(arguments: list[str] | None = None) -> None:
    # The networks are small: more threads only fight over the cores. --num-threads still overrides this.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A path need not be text in the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    command, *options = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        if command in ("-h", "--help"):
            print(usage())
        elif command == "--version":
            print(__version__)
        elif command in COMMANDS:
            with handling(signal.SIGTERM, interrupt), lost_interrupts_repeated(), endless_kernels_ended():
                _run(command, options)
            sys.stdout.flush()
        else:
            hint = suggestion(command, COMMANDS)
            raise KitError(f"Unknown command {command!r}.{hint} Choose from {', '.join(COMMANDS)}.")
    except KitError as error:
        sys.exit(printable(f"error: {error}"))
    except BrokenPipeError:  # As under `| head`. Python would complain again when it closes the stream.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + 13)
    except KeyboardInterrupt as error:
        logger.warning(str(error) or "Interrupted.")
        sys.exit(getattr(error, "status", 128 + signal.SIGINT))


def _run(command: str, options: list[str]) -> None:
    trim_cache()
    atexit.register(gc.freeze)  # Or Python would search all of torch for garbage on its way out.
    try:
        import_flatland()
        import_quickly(f"reinforcement_learning.cli.{command}").main(options)
    except SystemExit as error:
        if {"-h", "--help"} & set(options):
            raise
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise KitError(
            f"{place.filename}, line {place.lineno}, has called exit({error.code!r}) before the command "
            "was done. Remove that call."
        ) from error
    except MemoryError as error:
        raise KitError(
            f"Out of memory ({first_line(error)}). Use smaller sizes, or fewer processes."
        ) from error
