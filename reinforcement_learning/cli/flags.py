"""The one parser. Flags, their help and their limits all come from a settings model."""

import argparse
import glob
import os
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar, get_args

from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined

from reinforcement_learning.common.files import TRUTH
from reinforcement_learning.common.settings import Settings, flag, kind_of, limit_of
from reinforcement_learning.errors import KitError

Parsed = TypeVar("Parsed", bound=Settings)
PLACEHOLDERS = {bool: "True|False", int: "N", float: "X", str: "TEXT", Path: "PATH"}


_LISTS = ("breakdown", "include", "features", "reward_terms")


class _Joined(argparse.Action):
    """A flag that takes a list adds to it when it is repeated."""

    def __call__(self, parser: Any, flags: Any, value: Any, option_string: str | None = None) -> None:
        setattr(flags, self.dest, f"{getattr(flags, self.dest)},{value}" if self.dest in flags else value)


class Positional(NamedTuple):
    name: str
    help: str
    many: bool = False


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None, positional: Positional | None = None) -> None:
        words = f" {positional.name}{'...' * positional.many}" if positional else ""
        super().__init__(
            f"flatland-kit {command}",
            f"%(prog)s{words} [options]",
            f"{description} {positional.name}: {positional.help}" if positional else description,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        self._positional = positional
        self._kinds: dict[str, Any] = {"--help": None}  # By flag.

    def add_flags(self, fields: Mapping[str, FieldInfo], title: str, defaults: Mapping[str, object]) -> None:
        group = self.add_argument_group(title)
        for name, field in fields.items():
            kind = self._kinds[flag(name)] = kind_of(field)
            notes = (
                [f"default: {defaults[name]}"] if defaults.get(name) not in (None, PydanticUndefined) else []
            )
            notes += [f"at most {limit:,}"] if (limit := limit_of(field)) else []
            text = f"{field.description} ({'; '.join(notes)})" if notes else str(field.description)
            placeholder = PLACEHOLDERS.get(kind) or "|".join(get_args(kind))
            action: Any = _Joined if name in _LISTS else "store"
            group.add_argument(flag(name), action=action, metavar=placeholder, help=text.replace("%", "%%"))

    def read(self, arguments: list[str]) -> tuple[dict[str, Any], list[str]]:
        """Each flag's text by its name, and the other words. The settings refuse unknown flags."""
        flags, words = self.parse_known_args(
            [self._spelled_out(*pair) for pair in pairwise([*arguments, ""])]
        )
        if os.name == "nt":  # Its shells leave runs/* to the program.
            words = [found for word in words for found in sorted(glob.glob(word)) or [word]]
        most = 0 if self._positional is None else len(words) if self._positional.many else 1
        if len(words) > most:
            self.error(f"{words[most]!r} belongs to no flag")
        if self._positional and not (words or self._positional.many):
            self.error(f"{self._positional.name} is missing")
        return vars(flags), words

    def _spelled_out(self, word: str, following: str) -> str:
        """`--max_depth` is `--max-depth`, and a switch takes the next word only if that is a truth value."""
        if not word.startswith("--") or word == "--":
            return word
        name, equals, value = word[2:].partition("=")
        if flag(name) not in self._kinds:  # Which flags a learner has is known only later.
            self._kinds[flag(name)] = None
            self.add_argument(flag(name), nargs="?", const=True, help=argparse.SUPPRESS)
        is_bare_switch = self._kinds[flag(name)] is bool and not equals and following.lower() not in TRUTH
        return f"{flag(name)}=True" if is_bare_switch else flag(name) + equals + value

    def error(self, message: str) -> NoReturn:
        raise KitError(f"{message}. See {self.prog} --help.")


def parse(
    command: str,
    description: str | None,
    model: type[Parsed],
    arguments: list[str],
    positional: Positional | None = None,
) -> tuple[Parsed, list[str]]:
    parser = Parser(command, description, positional)
    parser.add_flags(model.flags(), "settings", model.defaults())
    flags, words = parser.read(arguments)
    return model.from_arguments(flags), words


def asks_for_help(word: str) -> bool:
    return word in ("-h", "--help")
