"""Defaults that suit a run: its control, its engine and its budget."""

from typing import Any, NamedTuple

import numpy as np

from reinforcement_learning.training.settings import DEFAULT_MINUTES, RunSettings

# For the built-in learners under dispatch. By its own reward, every train would book first. And with its
# later gains in sight, it would book badly, so as to have more to claim.
DISPATCH_DEFAULTS = {
    "plays": 8,
    "penalty_weight": 0.0,
    "arrival_bonus": 0.0,
    "track_toll": 0.0,
    "standing_cost": 0.0,
    "blame": 0.0,
    "gamma": 0.0,
    "learning_rate": 1e-3,
    "epochs": 3,
    "rollout_size": 8192,
    "entropy_coefficient": 0.0,
    "greedy": True,
}


class Pace(NamedTuple):
    """Roughly how fast a run goes on one core. It is not measured, so that a seed gives the same run."""

    origin: str
    decisions_per_second: int


COMPILED = Pace("the budget", 40_000)
PER_TRAIN = Pace("a policy without act_batch", 3_000)
STOCK = Pace("the stock environment", 1_000)
DECISIONS_PER_EPISODE = 200
VALIDATION_SHARE = 0.12  # Of the budget.
CLOSING_SECONDS = 20
SHORT_SECONDS = 15 * 60


def expected_decisions(run: RunSettings, pace: Pace) -> float:
    by_clock = 60 * (run.minutes or DEFAULT_MINUTES) * pace.decisions_per_second
    return run.decisions or DECISIONS_PER_EPISODE * (run.n_episodes or 0) or by_clock


def expected_seconds(run: RunSettings, pace: Pace) -> float:
    return expected_decisions(run, pace) / pace.decisions_per_second


def learning_defaults(run: RunSettings, pace: Pace, usual: dict[str, Any]) -> dict[str, Any]:
    """Smaller sizes than the `usual`, where those would leave too few updates and finished episodes."""
    decisions = expected_decisions(run, pace)
    sizes = {
        "concurrent_trains": _between(64, decisions / 256, 64 if pace is STOCK else np.inf),
        "rollout_size": _between(256, decisions / 64),
        "batch_size": _between(128, decisions / 1024),
        "update_every": _between(16, decisions / 8192),
        "buffer_min_size": _between(256, decisions / 128),
    }
    smaller = {name: size for name, size in sizes.items() if size < usual.get(name, 0)}
    if pace is not COMPILED and "epochs" in usual:  # Data is dear, and gradient steps are cheap.
        smaller["epochs"] = max(usual["epochs"], 4)
    return smaller


def decision_points_defaults(run: RunSettings, pace: Pace, usual: dict[str, Any]) -> dict[str, Any]:
    """A train must first learn to find its way. It does so soonest on small maps, from short returns."""
    is_short = expected_seconds(run, pace) <= SHORT_SECONDS
    defaults = {"gae_lambda": 0.8}
    tests = {"tests": "0-4"} if is_short and run.has_default_tests else {}
    return {name: value for name, value in (defaults | tests).items() if name in usual}


def episode_defaults(run: RunSettings, pace: Pace) -> dict[str, Any]:
    """For a slow run: tests that it can learn from, and no more evaluating than it can afford."""
    seconds = expected_seconds(run, pace)
    tests = {}
    if run.has_default_tests:
        tests["tests"] = "0-2" if seconds <= SHORT_SECONDS else "0-4" if seconds <= 120 * 60 else "0-6"
    sources = run.replace(**tests).evaluation_sources()
    # An episode with more trains also has more steps.
    each = [source.train_count**1.5 * 15 / pace.decisions_per_second for source in sources]
    evaluations = 2 if seconds < SHORT_SECONDS else RunSettings().evaluations
    episodes = VALIDATION_SHARE * seconds / evaluations / np.mean(each)
    return tests | {
        "evaluations": evaluations,
        "n_evaluation_episodes": int(np.clip(episodes, 3, RunSettings().n_evaluation_episodes)),
        "final_levels": int(np.clip(max(CLOSING_SECONDS, seconds / 20) / sum(each), 1, 3)),
    }


def _between(least: int, size: float, most: float = np.inf) -> int:
    """A power of two."""
    return int(2 ** np.floor(np.log2(np.clip(size, least, most))))
