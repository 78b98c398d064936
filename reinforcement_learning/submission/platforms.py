"""What a competition's platform asks of a submission."""

from typing import Literal, NamedTuple

PlatformName = Literal["ecml2026"]


class Platform(NamedTuple):
    name: str  # Also that of the folder with its templates.
    flatland: str
    rewards: str
    scenarios: int
    train_steps: float  # About as many as all scenarios take together.
    hours: float


PLATFORMS = {"ecml2026": Platform("ecml2026", "4.2.6", "ecml2026", scenarios=35, train_steps=1e7, hours=5)}


class Target(NamedTuple):
    """Where a bundle is to run."""

    flatland: str
    rewards: str | None = None
    platform: Platform | None = None
