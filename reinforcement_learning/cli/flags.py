"""Dataclasses as command-line flags, through tyro, with errors of one line."""

import contextlib
import dataclasses
import io
import itertools
import re
from typing import Any, TypeVar

import tyro

from reinforcement_learning.errors import KitError, suggestion
from reinforcement_learning.settings import Settings, flag
from reinforcement_learning.text_files import TRUTH

Parsed = TypeVar("Parsed")


def parse(
    schema: type[Parsed], command: str, arguments: list[str], default: Any = tyro.MISSING_NONPROP
) -> Parsed:
    arguments = spell_out(arguments, _settings_in(schema, default))
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            return tyro.cli(
                schema,
                prog=f"flatland-kit {command}",
                args=arguments,
                default=default,
                config=(tyro.conf.FlagConversionOff, tyro.conf.OmitArgPrefixes),
            )
    except SystemExit as stop:
        if not stop.code:
            raise
        lines = [
            line.strip("│╭╮╰╯─ ") for line in re.sub(r"\x1b\[[0-9;]*m", "", complaint.getvalue()).splitlines()
        ]
        cause = " ".join(line for line in lines[1:] if line).split("For full helptext")[0].strip()
        raise KitError(f"{cause.rstrip('.')}. See flatland-kit {command} --help.") from None


def _settings_in(schema: type, default: Any) -> dict[str, Any]:
    """Every flag's name and type, those of nested settings included."""
    found: dict[str, Any] = {}
    for field in dataclasses.fields(schema):
        inner = getattr(default, field.name, None)
        found |= _settings_in(type(inner), inner) if isinstance(inner, Settings) else {field.name: field.type}
    return found


def split_words(arguments: list[str]) -> list[str]:
    return [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]


def spell_out(arguments: list[str], settings: dict[str, Any]) -> list[str]:
    """Accept `--a_b` for `--a-b`, `--a=b`, a bare switch, and `true` or `no` as its value."""
    words = split_words(arguments)
    spelled = []
    for index, word in enumerate(words):
        name = word[2:].replace("-", "_")
        if not word.startswith("--") or word == "--help":
            follows_switch = index > 0 and settings.get(words[index - 1][2:].replace("-", "_")) is bool
            if not (follows_switch and word.lower() in TRUTH):
                spelled.append(word)
        elif name not in settings:
            hint = suggestion(flag(name), map(flag, settings)) or " See --help."
            raise KitError(f"Unknown option {word}.{hint}")
        elif settings[name] is bool:
            spelled += [flag(name), str(TRUTH.get("".join(words[index + 1 : index + 2]).lower(), True))]
        else:
            spelled.append(flag(name))
    return spelled


def value_of(name: str, arguments: list[str]) -> str | None:
    """One flag's value, ahead of parsing, for flags that decide which other flags exist."""
    pairs = itertools.pairwise(split_words(arguments))
    return next(reversed([value for option, value in pairs if option.replace("_", "-") == flag(name)]), None)
