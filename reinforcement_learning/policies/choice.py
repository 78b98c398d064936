"""A POLICY, and the flags that qualify it. Commands, submissions and bundles all take them from here."""

from dataclasses import dataclass

from reinforcement_learning.settings import Settings


@dataclass(kw_only=True)
class PolicyFlags(Settings):
    observation: str | None = None
    """For a class, or a checkpoint that does not name its own: route, tree or module:Class."""
    max_depth: int | None = None
    """Depth of the tree observation."""
    device: str = "cpu"
    plan_rounds: int | None = None
    """Rounds in which the planner improves its first plan. By default up to 500 a train."""
    repair_rounds: int | None = None
    """Rounds after each delay. By default up to 500, by what the delay costs."""
    plan_seconds: float | None = None
    """A cap on the time for the first plan. By default 300."""

    def choice(self, name: str) -> "PolicyChoice":
        return PolicyChoice(name, **{flag: getattr(self, flag) for flag in PolicyFlags.names()})


@dataclass(unsafe_hash=True)
class PolicyChoice(PolicyFlags):
    name: str


def variable_for(flag: str) -> str:
    """The environment variable that stands for this flag in a submission."""
    return f"FLATLAND_KIT_{flag.upper()}"
