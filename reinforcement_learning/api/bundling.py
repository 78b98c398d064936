"""Writing a submission, and checking it."""

from pathlib import Path
from typing import Any

import flatland

from reinforcement_learning.api.global_state import callers_state_kept
from reinforcement_learning.api.signatures import takes
from reinforcement_learning.common.settings import PositiveAmount, flag
from reinforcement_learning.common.user_code import listed_names, name_of, names_code, with_colon
from reinforcement_learning.errors import KitError, logger
from reinforcement_learning.policies.spec import BUILT_IN, SHIPPED, PolicySettings
from reinforcement_learning.stock.versions import SIMULATED_VERSIONS
from reinforcement_learning.submission.bundle_check import CheckResult, check_bundle
from reinforcement_learning.submission.bundle_process import write_bundle
from reinforcement_learning.submission.bundle_stage import reward_class
from reinforcement_learning.submission.entry import RULE
from reinforcement_learning.submission.platforms import (
    LEAST_ARRIVED,
    LIMITS,
    PLATFORMS,
    Platform,
    PlatformName,
    Target,
)


class BundleSettings(PolicySettings):
    out: Path
    """A new or empty folder."""
    platform: PlatformName | None = None
    """The benchmark: the bundle gets its flatland-rl and its rewards, and keeps to its time."""
    flatland: str | None = None
    """The flatland-rl to pin, 4.2.6 or 4.3.0. By default the benchmark's, where that is published."""
    total_hours: PositiveAmount | None = None
    """For all scenarios, in place of the benchmark's."""
    scenario_minutes: PositiveAmount | None = None
    """For one scenario, in place of the benchmark's."""
    memory_gib: PositiveAmount | None = None
    """For the check, in place of the benchmark's."""
    check: bool = False
    """Install it in a fresh virtual environment, and try it within the benchmark's limits."""
    rewards: str | None = None
    """Those of the benchmark, where it publishes none: default or ecml2026."""
    include: str | None = None
    """More files or folders to take along, with commas between them."""
    envs: Path | None = None
    """For the check, and for trying your own code: an environment file, in place of a generated episode."""


@takes(BundleSettings)
def bundle(policy: str | Path | type, **flags: Any) -> Path:
    """Write a self-contained submission. Returns its folder."""
    if not isinstance(policy, str | Path | type):
        raise KitError("A submission cannot hold an object. Save it, and give that file, or give its class.")
    options = BundleSettings.from_arguments(flags)
    with callers_state_kept():
        run_bundling(name_of(policy) if isinstance(policy, type) else str(policy), options)
    return options.out


def run_bundling(name: str, options: BundleSettings) -> None:
    target = _target_of(options)
    if options.device != "cpu":
        logger.warning(
            "--device does nothing here. A bundle plays on the CPU, unless FLATLAND_KIT_DEVICE is set."
        )
    if options.envs and not options.check and _is_all_ours(name, options):
        raise KitError("--envs is for the check. Add --check, or leave it out.")
    if name == "planner":
        options = options.replace(effort=options.effort or "contest")
    include = list(map(Path, listed_names(options.include)))
    write_bundle(name, options, options.out, target, include, options.envs)
    print(f"Wrote {options.out}, with flatland-rl {target.flatland} pinned.", flush=True)
    if target.platform:
        print("Its README.md has the remaining steps.", *target.notes(), sep="\n", flush=True)
    if options.check:
        watches_clock = name == "planner" or bool(options.lookahead)
        report_check(check_bundle(options.out, target, options.envs), target.platform, watches_clock)


def _is_all_ours(name: str, options: BundleSettings) -> bool:
    """Whether it is sure, before anything is loaded, that no code of the user's will need a trial."""
    own = (options.observation, options.features, options.mask)
    return name in (*BUILT_IN, *SHIPPED) and not any(names_code(with_colon(code or "")) for code in own)


def _target_of(options: BundleSettings) -> Target:
    limits = {name: value for name in LIMITS if (value := getattr(options, name))}
    version, rewards, platform = options.flatland, options.rewards, None
    if options.platform:
        platform = PLATFORMS[options.platform]._replace(**limits)
        version, rewards = version or platform.flatland, rewards or platform.rewards
        if platform.rewards not in (None, rewards):
            raise KitError(f"{platform.name} needs --rewards {platform.rewards}. Leave that flag out.")
        if not version:
            raise KitError(
                f"{platform.title} does not publish its flatland-rl, and fails an episode that replays "
                f"differently. Ask its organisers, and give --flatland {' or '.join(SIMULATED_VERSIONS)}."
            )
    elif not version:
        raise KitError(
            "A platform with another flatland-rl fails the submission. Choose --platform "
            f"{' or '.join(PLATFORMS)}, or a version, as in --flatland {flatland.__version__}."
        )
    elif limits:
        raise KitError(f"{flag(min(limits))} needs a benchmark. Add --platform, or leave it out.")
    if version not in SIMULATED_VERSIONS:
        raise KitError(f"flatland-rl {version} is not supported. Choose {' or '.join(SIMULATED_VERSIONS)}.")
    if rewards:
        reward_class(rewards)
    return Target(version, rewards, platform, limits)


def report_check(result: CheckResult, platform: Platform | None, watches_clock: bool) -> None:
    print(
        f"Score {result.score:.4f}, where {RULE} has {result.rules_score:.4f}.",
        f"{result.arrived:.0%} arrived.\nPeak memory {result.peak_gib:.2f} GiB,",
        f"first step {result.first_step_seconds:.2f} s, slowest later {result.slowest_step_seconds:.3f} s.",
    )
    if platform:
        hours = result.projected_hours(platform, watches_clock)
        pace = f"the {platform.episodes} scenarios would take {hours:.1f} of {platform.total_hours:g} hours"
        if hours > platform.total_hours:
            raise KitError(
                f"The check failed: at this episode's pace, {pace}. Speed the policy up, check with a large "
                "scenario as --envs, or give --total-hours if there is more time."
            )
        print(f"At this episode's pace, {pace}. A large scenario as --envs gives the closest figures.")
        if result.arrived < LEAST_ARRIVED:
            logger.warning(f"Warning: a test with under {LEAST_ARRIVED:.0%} arrived ends the evaluation.")
    print("Check passed.")
