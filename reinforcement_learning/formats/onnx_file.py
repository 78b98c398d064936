"""The description that makes an ONNX file a POLICY. It is kept in the model's metadata."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from reinforcement_learning.errors import KitError
from reinforcement_learning.formats.migrations import layout_from_version_1

METADATA_KEY = "flatland-kit"
_VERSION = 2


@dataclass
class OnnxDescription:
    algorithm: str
    observation: dict[str, Any]  # The builder's layout.
    samples_actions: bool
    recurrent_size: int  # The width of `hidden`.
    remembers_actions: bool = False  # The player ends `next_hidden` with its action, one-hot.
    greedy: bool = False  # It has probabilities, and yet takes the likeliest action.
    # What it was trained with, if that is known.
    flatland: str | None = None
    rewards: str | None = None

    def text(self) -> str:
        return json.dumps({"format_version": _VERSION, **asdict(self)})

    @classmethod
    def parse(cls, text: str, path: Path) -> Self:
        values = json.loads(text)
        version = values.pop("format_version")
        if version not in range(1, _VERSION + 1):
            raise KitError(f"{path} has format version {version}. Upgrade flatland-kit.")
        if version == 1:
            values["observation"] = layout_from_version_1(values["observation"])
        return cls(**values)
