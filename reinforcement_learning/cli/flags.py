"""Settings as command-line flags. The settings check their own values, and tyro writes the help."""

import dataclasses
import typing
from collections.abc import Collection
from typing import Any, NoReturn, TypeVar

import tyro

from reinforcement_learning.errors import KitError
from reinforcement_learning.settings import Settings, flag, is_switch, refuse_unknown_flags
from reinforcement_learning.text_files import TRUTH

Parsed = TypeVar("Parsed", bound=Settings)


def parse(schema: type[Parsed], command: str, arguments: list[str]) -> Parsed:
    if asks_for_help(arguments):
        show_help(schema, command)
    names, positional = schema.names(), _positional_of(schema)
    values, words = read_flags(arguments, [name for name in names if is_switch(schema, name)])
    refuse_unknown_flags(values, [name for name in names if name != positional])
    if positional and words:
        takes_many = isinstance(schema.defaults().get(positional), tuple)
        values[positional], words = (words, []) if takes_many else (words[0], words[1:])
    refuse_stray_words(words, command)
    for name in names:
        if name not in values and name not in schema.defaults():
            missing = name.upper() if name == positional else flag(name)
            raise KitError(f"{missing} is missing. See flatland-kit {command} --help.")
    return schema.from_values(values)


def read_flags(arguments: list[str], switches: Collection[str] = ()) -> tuple[dict[str, Any], list[str]]:
    """Each flag's text by its name, and the words that belong to no flag. A flag without a value is True.

    A switch takes the next word only if that is a truth value.
    """
    values: dict[str, Any] = {}
    words, waiting = [], list(arguments)
    while waiting:
        word = waiting.pop(0)
        if not word.startswith("--"):
            words.append(word)
            continue
        option, equals, value = word[2:].partition("=")
        name, following = option.replace("-", "_"), waiting[0] if waiting else "--"
        has_value = following.lower() in TRUTH if name in switches else not following.startswith("--")
        values[name] = value if equals else waiting.pop(0) if has_value else True
    return values, words


def refuse_stray_words(words: list[str], command: str) -> None:
    if words:
        raise KitError(f"{words[0]!r} belongs to no flag. See flatland-kit {command} --help.")


def asks_for_help(arguments: list[str]) -> bool:
    return "--help" in arguments or "-h" in arguments


def show_help(schema: type, command: str, default: Any = tyro.MISSING_NONPROP) -> NoReturn:
    style = (tyro.conf.FlagConversionOff, tyro.conf.OmitArgPrefixes, tyro.conf.DisallowNone)
    tyro.cli(schema, prog=f"flatland-kit {command}", args=["--help"], default=default, config=style)
    raise SystemExit(0)


def _positional_of(schema: type) -> str | None:
    hints = typing.get_type_hints(schema, include_extras=True)
    fields = (field.name for field in dataclasses.fields(schema))
    return next((name for name in fields if tyro.conf.Positional in typing.get_args(hints[name])), None)
