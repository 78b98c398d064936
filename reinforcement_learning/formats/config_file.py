"""Settings as a TOML file. Keys are the flags' names, and tables only group them."""

import re
import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from reinforcement_learning.common.files import plain_key, read_text
from reinforcement_learning.errors import KitError
from reinforcement_learning.formats.migrations import upgrade_config

_VERSION = 4


def config_text(values: dict[str, Any]) -> str:
    return tomli_w.dumps({"format_version": _VERSION, **values})


def read_config(path: Path) -> dict[str, Any]:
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
    for outer, content in document.items():
        for key, value in content.items() if isinstance(content, dict) else [(outer, content)]:
            if plain_key(key) in values:
                raise KitError(f"{path} sets {plain_key(key)} twice. Remove one.")
            values[plain_key(key)] = value
    if not values:
        raise KitError(f"{path} holds no settings. Write lines like minutes = 5, or leave out --config.")
    if (version := values.pop("format_version", _VERSION)) not in range(1, _VERSION + 1):
        raise KitError(f"{path} has format version {version}. Upgrade flatland-kit.")
    return upgrade_config(values, version)
