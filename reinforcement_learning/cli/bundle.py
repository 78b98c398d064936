from dataclasses import dataclass
from pathlib import Path

import tyro

from reinforcement_learning.cli.flags import parse
from reinforcement_learning.policies.choice import PolicyFlags
from reinforcement_learning.scenarios.env_files import EnvFile
from reinforcement_learning.submission.bundle import write_bundle
from reinforcement_learning.submission.bundle_check import check_bundle, reward_class


@dataclass(kw_only=True)
class Options(PolicyFlags):
    """Write a self-contained submission."""

    policy: tyro.conf.Positional[str]
    """planner, a shipped checkpoint's name, a checkpoint or ONNX file, or module:Class."""
    out: Path
    """A new or empty folder."""
    flatland: str | None = None
    """The flatland-rl version to pin: 4.2.6 or 4.3.0. By default the installed one."""
    check: bool = False
    """Install it in a fresh virtual environment, and try it with the official runner and evaluator."""
    rewards: str = "default"
    """For the check: default or ecml2026."""
    envs: Path | None = None
    """For the check: an environment file, in place of a generated episode."""
    trust_files: bool = False
    """Use that file even if it names classes that are not known to be harmless."""


def main(arguments: list[str]) -> None:
    options = parse(Options, "bundle", arguments)
    reward_class(options.rewards)
    if options.envs:  # The official runner would unpickle anything.
        EnvFile(options.envs, trusted=options.trust_files).read_environment()
    write_bundle(options.choice(options.policy), options.out, options.flatland)
    print(f"Wrote {options.out}.", flush=True)
    if options.check:
        result = check_bundle(options.out, options.rewards, options.envs)
        print(
            f"Check passed: score {result.score:.4f}, arrived {result.arrived:.0%}, "
            f"first step {result.first_step_seconds:.2f} s, "
            f"slowest step after it {result.slowest_step_seconds:.3f} s."
        )
