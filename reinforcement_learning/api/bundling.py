"""Writing a submission, and checking it."""

from pathlib import Path
from typing import Any

import flatland

from reinforcement_learning.api.global_state import callers_state_kept
from reinforcement_learning.api.signatures import takes
from reinforcement_learning.common.user_code import listed_names, names_code, with_colon
from reinforcement_learning.errors import KitError, logger
from reinforcement_learning.policies.spec import BUILT_IN, SHIPPED, PolicySettings, parse_policy
from reinforcement_learning.policy import Policy
from reinforcement_learning.scenarios.env_files import EnvFile
from reinforcement_learning.submission.bundle import write_bundle
from reinforcement_learning.submission.bundle_check import CheckResult, check_bundle, reward_class
from reinforcement_learning.submission.platforms import PLATFORMS, Platform, PlatformName, Target


class BundleSettings(PolicySettings):
    out: Path
    """A new or empty folder."""
    platform: PlatformName | None = None
    """The competition: the bundle gets its flatland-rl and its rewards, and keeps to its time."""
    flatland: str | None = None
    """For another competition, the flatland-rl version to pin: 4.2.6 or 4.3.0."""
    check: bool = False
    """Install it in a fresh virtual environment, and try it with the official runner and evaluator."""
    rewards: str | None = None
    """Those of the competition, for the image and the check: default or ecml2026."""
    include: str | None = None
    """More files or folders to take along, with commas between them."""
    envs: Path | None = None
    """For the check, and for trying your own code: an environment file, in place of a generated episode."""


@takes(BundleSettings)
def bundle(policy: str | Path | type, **flags: Any) -> Path:
    """Write a self-contained submission. Returns its folder."""
    if isinstance(policy, Policy):
        raise KitError("A submission cannot hold an object. Save it, and give that file, or give its class.")
    options = BundleSettings.from_arguments(flags)
    with callers_state_kept():
        run_bundling(parse_policy(policy).name, options)
    return options.out


def run_bundling(name: str, options: BundleSettings) -> None:
    target = _target_of(options)
    if options.device != "cpu":
        logger.warning(
            "--device does nothing here. A bundle plays on the CPU, unless FLATLAND_KIT_DEVICE is set."
        )
    if options.envs and not options.check and _is_all_ours(name, options):
        raise KitError("--envs is for the check. Add --check, or leave it out.")
    env_file = EnvFile(options.envs, trusted=options.trust_files) if options.envs else None
    if env_file:  # The official runner would unpickle anything.
        env_file.read_environment()
    if name == "planner":
        options = options.replace(effort=options.effort or "contest")
    include = list(map(Path, listed_names(options.include)))
    write_bundle(name, options, options.out, target, include, env_file)
    print(f"Wrote {options.out}, with flatland-rl {target.flatland} pinned.", flush=True)
    if target.platform:
        print("Its README.md has the remaining steps.", flush=True)
    if options.check:
        watches_clock = name == "planner" or bool(options.lookahead)
        _report(check_bundle(options.out, target, options.envs), target.platform, watches_clock)


def _is_all_ours(name: str, options: BundleSettings) -> bool:
    """Whether it is sure, before anything is loaded, that no code of the user's will need a trial."""
    own = (options.observation, options.features, options.mask)
    return name in (*BUILT_IN, *SHIPPED) and not any(names_code(with_colon(code or "")) for code in own)


def _target_of(options: BundleSettings) -> Target:
    if options.rewards:
        reward_class(options.rewards)
    if not options.platform:
        if not options.flatland:
            raise KitError(
                "A platform with another flatland-rl fails the submission. Choose --platform "
                f"{' or '.join(PLATFORMS)}, or a version, as in --flatland {flatland.__version__}."
            )
        return Target(options.flatland, options.rewards)
    platform = PLATFORMS[options.platform]
    for name in ("flatland", "rewards"):
        if getattr(options, name) not in (None, getattr(platform, name)):
            raise KitError(f"{platform.name} needs --{name} {getattr(platform, name)}. Leave that flag out.")
    return Target(platform.flatland, platform.rewards, platform)


def _report(result: CheckResult, platform: Platform | None, watches_clock: bool) -> None:
    print(
        f"Check passed: score {result.score:.4f}, arrived {result.arrived:.0%}, "
        f"first step {result.first_step_seconds:.2f} s, "
        f"slowest step after it {result.slowest_step_seconds:.3f} s."
    )
    if platform:
        hours, allowed = result.projected_hours(platform), platform.seconds / 3600
        print(
            f"At this episode's pace, the {platform.episodes} scenarios would take {hours:.1f} of the "
            f"{allowed:g} hours allowed. A large scenario as --envs gives the closest figure."
        )
        if hours > allowed and not watches_clock:
            logger.warning("Warning: that is too slow. Speed your policy up.")
