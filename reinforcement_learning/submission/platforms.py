"""The benchmarks of the platform Flatland Benchmarks, and what each asks of a submission."""

from typing import Literal, NamedTuple

PlatformName = Literal["flatland3", "post-ecml2026", "ecml2026"]
PLATFORM_VARIABLE = "FLATLAND_KIT_PLATFORM"
LIMITS = ("total_hours", "scenario_minutes", "memory_gib")  # Each is a flag too.
LEAST_ARRIVED = 0.25  # A test with fewer arrivals ends the evaluation.


class Platform(NamedTuple):
    """None stands for what is not published."""

    name: str
    title: str
    flatland: str | None
    rewards: str | None
    episodes: int
    train_steps: float  # Trains times step limit, summed over the episodes. About that, as they are hidden.
    total_hours: float
    scenario_minutes: float | None = None
    memory_gib: float | None = None
    assumed_from: str = ""  # Whose total it goes by, if its own is not published.
    ended: str = ""


_ALL = (
    # Episodes that were played on 4.2.6 with these rewards replay on 4.3.0 too.
    Platform("flatland3", "Flatland 3", "4.2.6", "default", 150, 3.6e7, 4, assumed_from="a warm-up round"),
    Platform("post-ecml2026", "Post-ECML 2026", None, None, 35, 1.1e7, 4, assumed_from="ECML 2026"),
    # Its book allowed 5 hours, and its site's rules 4.
    Platform("ecml2026", "ECML 2026", "4.2.6", "ecml2026", 35, 1.1e7, 4, 30, 15, ended="29 June 2026"),
)
PLATFORMS = {platform.name: platform for platform in _ALL}


class Target(NamedTuple):
    """Where a bundle is to run."""

    flatland: str
    rewards: str | None
    platform: Platform | None  # With the limits that the user has given.
    given_limits: dict[str, float]

    def notes(self) -> list[str]:
        """What the user should know about the benchmark."""
        if not (platform := self.platform):
            return []
        limits = [f"{platform.total_hours:g} hours in all"]
        limits += [f"{platform.scenario_minutes:g} minutes a scenario"] if platform.scenario_minutes else []
        limits += [f"{platform.memory_gib:g} GiB"] if platform.memory_gib else []
        notes = [f"{platform.title} ended on {platform.ended}."] if platform.ended else []
        notes += [f"The bundle goes by {', '.join(limits)}."]
        if platform.assumed_from and "total_hours" not in self.given_limits:
            notes += [
                f"{platform.title} publishes no limits, so that total is the one of {platform.assumed_from}.",
                "If you know them, give --total-hours, --scenario-minutes and --memory-gib.",
            ]
        if not self.rewards:
            notes += [
                "Its rewards are not published. The trial and the check take --rewards, or the default."
            ]
        return notes
