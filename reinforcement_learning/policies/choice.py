"""A POLICY, and the flags that qualify it. Commands, submissions and bundles all take them from here."""

from dataclasses import dataclass
from typing import Any

from reinforcement_learning.observations.flags import BuilderFlags
from reinforcement_learning.planning.effort import EffortName
from reinforcement_learning.settings import Amount, Count, PositiveCount

PLANNER_FLAGS = ("plan_rounds", "repair_rounds", "plan_seconds", "effort")


@dataclass(kw_only=True)
class PolicyFlags(BuilderFlags):
    device: str = "cpu"
    """A torch device: cpu, cuda, cuda:1, mps."""
    lookahead: PositiveCount | None = None
    """For a policy that samples its actions: simulate so many futures, and follow the best."""
    effort: EffortName | None = None
    """The planner's budget. By default normal, and contest in a bundle."""
    plan_rounds: Count | None = None
    """Rounds in which the planner improves its first plan. By default as --effort allows."""
    repair_rounds: Count | None = None
    """Rounds after each delay. By default as --effort allows."""
    plan_seconds: Amount | None = None
    """A cap on the time for the first plan. By default 540."""

    def choice(self, name: str) -> "PolicyChoice":
        return PolicyChoice(name, **{flag: getattr(self, flag) for flag in PolicyFlags.names()})


@dataclass(unsafe_hash=True)
class PolicyChoice(PolicyFlags):
    name: str


@dataclass(eq=False)
class GivenPolicy(PolicyChoice):
    """An object from Python in place of a name. It plays in this process."""

    policy: Any = None


def variable_for(flag: str) -> str:
    """The environment variable that stands for this flag in a submission."""
    return f"FLATLAND_KIT_{flag.upper()}"
