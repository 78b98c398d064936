"""Settings as a TOML file. Keys are the flags' names, and tables only group them."""

import re
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from reinforcement_learning.common.files import plain_key, read_text
from reinforcement_learning.errors import KitError
from reinforcement_learning.formats.migrations import upgrade_config

_VERSION = 4
_FOLLOWED = """
# The rest followed from those. With --config they follow again, unless you change them here.
"""
_RECORD = """
# What the kit had derived. It tells your changes from these.
"""


class ConfigFile(NamedTuple):
    values: dict[str, Any]
    derived: list[str] | None  # Those that the user did not choose. Older files do not say.


def config_text(values: dict[str, Any], derived: Collection[str] = ()) -> str:
    chosen = {name: value for name, value in values.items() if name not in derived}
    text, rest = (
        tomli_w.dumps({"format_version": _VERSION, **chosen}),
        {n: v for n, v in values.items() if n in derived},
    )
    return (
        text + _FOLLOWED + tomli_w.dumps(rest) + _RECORD + tomli_w.dumps({"derived": rest}) if rest else text
    )


def read_config(path: Path) -> dict[str, Any]:
    return read_config_file(path).values


def read_config_file(path: Path) -> ConfigFile:
    text = read_text(path)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # Quoted, the line shows what cannot be seen, such as a no-break space.
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1]
        raise KitError(
            f'{path} is not valid TOML: {error}, in {line[:80]!r}. Write lines like policy = "ppo".'
        ) from error
    values: dict[str, Any] = {}
    is_recorded = document.get("format_version") == _VERSION and isinstance(document.get("derived"), dict)
    record = document.pop("derived") if is_recorded else {}
    for outer, content in document.items():
        for key, value in content.items() if isinstance(content, dict) else [(outer, content)]:
            if plain_key(key) in values:
                raise KitError(f"{path} sets {plain_key(key)} twice. Remove one.")
            values[plain_key(key)] = value
    if not values:
        raise KitError(f"{path} holds no settings. Write lines like minutes = 5, or leave out --config.")
    if (version := values.pop("format_version", _VERSION)) not in range(1, _VERSION + 1):
        raise KitError(f"{path} has format version {version}. Upgrade flatland-kit.")
    derived = [name for name, value in record.items() if values.get(name) == value]
    return ConfigFile(upgrade_config(values, version), derived if version >= 4 else None)
