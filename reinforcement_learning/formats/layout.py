"""What a stored policy has to be shown, and what its actions mean."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from reinforcement_learning.common.user_code import names_code, short_name

# The name and shape of each number and array in what a user's code returns.
Leaves = list[tuple[str, tuple[int, ...]]]


class Sizes(NamedTuple):
    """All that is known of a starter-kit file, or of one from a user's own loop."""

    size: int
    actions: int
    tree_version: int = 1  # If it turns out to be for the tree: that of `TreeObservation`.
    signals_version: int | None = None  # Likewise. By default that of its observation.

    def code_names(self) -> list[str]:
        return []

    def stored(self) -> dict[str, Any]:
        return {"size": self.size, "actions": self.actions}

    def __str__(self) -> str:
        return f"not recorded; {self.size} values, {self.actions} actions"


@dataclass(frozen=True)
class Layout:
    """All that it takes to make a builder again. Two are equal if their values and actions mean the same."""

    observation: str  # A built-in one's name. Users' code has pinned names, here and below.
    version: int
    size: int
    actions: int
    options: dict[str, Any]
    features: tuple[str, ...]  # Users' kernels.
    control: str
    control_version: int
    control_options: dict[str, Any] = field(compare=False)
    mask: str | None = field(default=None, compare=False)  # A user's kernel.
    shapes: dict[str, Leaves] = field(default_factory=dict, compare=False)  # Of users' code, by its name.
    # What a learner's network is told of the values. These follow from the rest, and are not stored.
    parts: Any = field(default=None, compare=False)
    departure_feature: int | None = field(default=None, compare=False)

    def code_names(self) -> list[str]:
        return list(filter(names_code, [self.observation, *self.features, self.mask or ""]))

    def fits(self, other: "Layout") -> bool:
        """Whether the two are equal, but for where users' code is, and its version."""
        ours, theirs = (
            replace(
                own, observation=short_name(own.observation), features=tuple(map(short_name, own.features))
            )
            for own in (self, other)
        )
        return ours == theirs

    def stored(self) -> dict[str, Any]:
        sizes = Sizes(self.size, self.actions).stored()
        control = {"name": self.control, "version": self.control_version, "options": self.control_options}
        others = {
            "features": list(self.features),
            "control": control,
            "mask": self.mask,
            "shapes": self.shapes,
        }
        return {"name": self.observation, "version": self.version, **sizes, **self.options, **others}

    def __str__(self) -> str:
        depth = f" of depth {self.options['max_depth']}" if "max_depth" in self.options else ""
        features = f", with {', '.join(self.features)}" if self.features else ""
        mask = f", masked by {self.mask}" if self.mask else ""
        return (
            f"{self.observation}{depth} ({self.size} values, layout version {self.version}{features}) "
            f"under {self.control} (version {self.control_version}){mask}"
        )


def read_layout(stored: dict[str, Any]) -> Layout | Sizes:
    if "name" not in stored:
        return Sizes(**stored)
    options = dict(stored)
    name, version, size, actions, control = map(
        options.pop, ("name", "version", "size", "actions", "control")
    )
    features, mask = tuple(options.pop("features", ())), options.pop("mask", None)
    shapes = options.pop("shapes", {})
    return Layout(
        name,
        version,
        size,
        actions,
        options,
        features,
        control["name"],
        control["version"],
        control.get("options", {}),
        mask,
        {code: [(leaf, tuple(shape)) for leaf, shape in leaves] for code, leaves in shapes.items()},
    )
