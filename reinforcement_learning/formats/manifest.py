"""A bundle's bundle.json, which says what it plays."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from reinforcement_learning.common.files import read_text, write_text
from reinforcement_learning.errors import Damaged, first_line


@dataclass(frozen=True)
class Manifest:
    NAME: ClassVar[str] = "bundle.json"
    WEIGHTS: ClassVar[tuple[str, ...]] = ("policy.pt", "policy.onnx")

    policy: str  # One of WEIGHTS, or else a POLICY.
    settings: dict[str, Any]  # Its flags.
    flatland: str
    rewards: str | None
    variables: dict[str, str]  # For the clock, and the rule that takes over after an error.
    modules: dict[str, str]  # By the path that a flag has given.
    code: list[str]  # The pinned names of the copies in code/.
    data: list[str]  # The user's other files.

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls(**json.loads(read_text(path)))
        except (ValueError, TypeError) as error:
            raise Damaged(
                f"{path} is damaged ({first_line(error)}). Undo any edit, or bundle again."
            ) from error

    def write(self, folder: Path) -> None:
        write_text(folder / self.NAME, json.dumps(asdict(self), indent=2) + "\n")

    def policy_in(self, folder: Path) -> str:
        return str(folder / self.policy) if self.policy in self.WEIGHTS else self.policy
