"""How the kit talks to its user when something is wrong, or worth knowing."""

import difflib
import multiprocessing
import sys
from collections.abc import Iterable
from functools import cache


class KitError(Exception):
    """A fault that the user can mend. Its message is one line: the cause, and the way out."""


class Damaged(KitError):
    """A file that is not whole."""


def notify(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


@cache
def notify_once(message: str) -> None:
    if multiprocessing.parent_process() is None:
        notify(message)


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
