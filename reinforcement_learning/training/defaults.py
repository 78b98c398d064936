"""The first of the three layers of settings: defaults that suit its policy, control, engine and budget."""

from typing import Any, NamedTuple

import numpy as np

from reinforcement_learning.common.settings import plain_value
from reinforcement_learning.control.decision_points import DecisionPoints
from reinforcement_learning.control.dispatch.control import Dispatch
from reinforcement_learning.control.signals.control import Signals
from reinforcement_learning.envs.engines import stock_only_features
from reinforcement_learning.envs.training_env import reward_defaults
from reinforcement_learning.errors import KitError, suggestion
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.learners.registry import is_learner_class
from reinforcement_learning.policies.abilities import works_in_batches
from reinforcement_learning.policies.classes import PolicyFlags, policy_class
from reinforcement_learning.training.assembly import builder_of_run
from reinforcement_learning.training.settings import BUDGETS, EPISODES, RunSettings

Values = dict[str, Any]

DEFAULT_MINUTES = 3.0
# One large test teaches what crowds are like. Evaluating on it would take too long.
USUAL_TESTS = {"tests": "0-8,11", "evaluation_tests": "0-8"}
# For the built-in learners under dispatch. By its own reward, every train would book first. And with its
# later gains in sight, it would book badly, so as to have more to claim.
DISPATCH_DEFAULTS = {
    "plays": 8,
    "penalty_weight": 0.0,
    "arrival_bonus": 0.0,
    "track_toll": 0.0,
    "gamma": 0.0,
    "learning_rate": 1e-3,
    "epochs": 3,
    "rollout_size": 8192,
    "entropy_coefficient": 0.0,
    "greedy": True,
}
LONG_RUN_DECISIONS = 6_000_000
# For PPO in such a run. It has enough updates anyway, and torch takes less time over larger ones.
LONG_RUN_SIZES = {"rollout_size": 32_768, "batch_size": 2048}
# Under signals, it can then do with less shaping. A very short run learns worse with these.
LONG_RUN_REWARD = {
    "penalty_weight": 4.0,
    "blame": 4.0,
    "arrival_bonus": 1.0,
    "track_toll": 0.75,
    "standing_cost": 2.5,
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


class Default(NamedTuple):
    value: Any
    reason: str  # For --help: what it follows from.


def usual_defaults(flags: PolicyFlags) -> Values:
    """A value for every setting."""
    return RunSettings.defaults() | {"policy": flags.algorithm} | flags.config.run_defaults | flags.defaults()


def suited_defaults(
    run: RunSettings, flags: PolicyFlags, chosen: Values, start: Checkpoint | None
) -> dict[str, Default]:
    """Those that replace the usual ones. `run` holds what it can of the `chosen` settings."""
    kind, usual = policy_class(run.policy), usual_defaults(flags)
    own = _class_defaults(run, usual)
    run = RunSettings.parse(own | chosen, dict.fromkeys(own, run.policy))
    sources = run.sources()
    builder = builder_of_run(run.replace(features="", mask=""), (own | chosen).get("network"), start, sources)
    control, pace = builder.control.name, COMPILED if works_in_batches(kind) else PER_TRAIN
    pace = STOCK if stock_only_features(sources, builder, run.reward_name) else pace

    by_control, by_pace = _control_defaults(control, run.policy), Values()
    is_ppo = is_learner_class(kind) and getattr(kind, "algorithm", None) == "ppo"
    if not (control == Dispatch.name and is_learner_class(kind)):  # Their sizes there suit any budget.
        by_pace = learning_defaults(run, pace, usual)
        by_pace |= {} if pace is COMPILED else episode_defaults(run, pace)
        if is_ppo and expected_decisions(run, pace) >= LONG_RUN_DECISIONS:
            by_pace |= LONG_RUN_SIZES
            by_pace |= LONG_RUN_REWARD if (control, run.reward_name) == (Signals.name, "default") else {}
    # Spelled out, so that a resume cannot differ.
    open_choices = {
        "rewards": run.reward_name,
        "minutes": None if run.has_budget else DEFAULT_MINUTES,
        "suite": None if run.envs or run.is_own_test else "flatland3",
        **(USUAL_TESTS if run.has_default_tests and "tests" not in by_pace else {}),
    }
    by_class = flags.arguments.defaults() | own
    layers = {"": open_choices, control: by_control, pace.origin: by_pace, run.policy: by_class}
    return {name: Default(own[name], why) for why, own in layers.items() for name in own if name in usual}


def guess_derived(stored: Values, control: str, flags: PolicyFlags) -> list[str]:
    """For an older file, which does not say: the settings that have a default's value."""
    run = RunSettings.parse({name: stored[name] for name in BUDGETS if name in stored})
    usual, matches = usual_defaults(flags) | {"policy": None}, []
    for pace in (COMPILED, PER_TRAIN, STOCK):
        defaults = usual | learning_defaults(run, pace, usual) | _control_defaults(control, flags.algorithm)
        matches.append([name for name, value in stored.items() if defaults.get(name) == value])
    return max(matches, key=len)


def _class_defaults(run: RunSettings, usual: Values) -> Values:
    own = {name: plain_value(value) for name, value in policy_class(run.policy).train_defaults.items()}
    for name in own.keys() - usual.keys():
        hint = suggestion(name, usual)
        raise KitError(f"{run.policy} has an unknown setting {name!r} in train_defaults.{hint}")
    displaced = (*(() if run.has_default_tests else EPISODES), *(BUDGETS if run.has_budget else ()))
    return {name: value for name, value in own.items() if name not in displaced}


def _control_defaults(control: str, algorithm: str) -> Values:
    if control == DecisionPoints.name:  # A train must first learn to find its way, from short returns.
        return reward_defaults(control) | {"gae_lambda": 0.8}
    is_booking = control == Dispatch.name and is_learner_class(policy_class(algorithm))
    return reward_defaults(control) | (DISPATCH_DEFAULTS if is_booking else {})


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
