"""What a competition's platform asks of a submission."""

from typing import Literal, NamedTuple

PlatformName = Literal["ecml2026", "flatland3"]


class Platform(NamedTuple):
    name: str  # Also that of the folder with its templates.
    flatland: str
    rewards: str
    episodes: int
    train_steps: float  # Trains times step limit, summed over the episodes. About that, as they are hidden.
    seconds: float  # For all of them.
    episode_seconds: float
    runner_cost: float  # What a train-step takes under its runner, in those of a small `RailEnv`.
    has_snapshots: bool = False  # Its runner saves the environment at every step.


PLATFORMS = {
    "ecml2026": Platform(
        "ecml2026", "4.2.6", "ecml2026", 35, 1.1e7, 5 * 3600, 1800, runner_cost=4, has_snapshots=True
    ),
    "flatland3": Platform("flatland3", "4.3.0", "default", 150, 3e7, 7200, 7200, runner_cost=2.5),
}
PLATFORM_VARIABLE = "FLATLAND_KIT_PLATFORM"


class Target(NamedTuple):
    """Where a bundle is to run."""

    flatland: str
    rewards: str | None = None
    platform: Platform | None = None
