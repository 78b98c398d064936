"""How the kit talks to its user when something is wrong, or worth knowing."""

import difflib
import logging
import multiprocessing
import sys
from collections.abc import Iterable
from functools import cache


class KitError(Exception):
    """A fault that the user can mend. Its message is one line: the cause, and the way out."""


class Damaged(KitError):
    """A file that is not whole."""


class _ToTerminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because a progress bar replaces it.
        print(printable(record.getMessage()), file=sys.stderr, flush=True)


# Notices show without any set-up, also in a script. `logger.setLevel` silences them.
logger = logging.getLogger("reinforcement_learning")
logger.setLevel(logging.INFO)
logger.addHandler(_ToTerminal())
logger.propagate = False


@cache
def warn_once(message: str) -> None:
    if multiprocessing.parent_process() is None:
        logger.warning(message)


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A "did you mean" to append to a message, or nothing."""
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:160]}" if lines else type(error).__name__


def printable(text: str) -> str:
    """Text from a user's file, with anything that could steer a terminal spelled out."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
