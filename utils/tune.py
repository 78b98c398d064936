"""Tune the constants of `signals` and the reward's weights together, against the team's score.

    python -m utils.tune learner --minutes 30    # Each trial trains `ppo` further, and scores it.
    python -m utils.tune rule --minutes 10       # The fixed rule's limits, under today's control.
    python -m utils.tune stops --ecml-folder DATA/ecml2026    # Its limits for stops, on ecml2026-dense.

All trials play the same selection episodes. The best of many noisy trials is partly luck, so in the end
today's values and the best trials play other selection episodes, with other training seeds.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from reinforcement_learning import load_policy, train
from reinforcement_learning.control.signals.control import Signals
from reinforcement_learning.control.signals.memory import Constants
from reinforcement_learning.formats.config_file import read_config
from reinforcement_learning.policies.baselines import FixedRule, Limits
from reinforcement_learning.policies.player import Player
from reinforcement_learning.scenarios.selection import EpisodeSettings
from reinforcement_learning.scenarios.sources import EpisodeKey, Purpose
from reinforcement_learning.training.validation import SELECTION_MAPS

Values = dict[str, Any]

EPISODES = {2: 30, 3: 30, 4: 30, 6: 30, 8: 30, 9: 10, 11: 10}  # By test.
DECISIONS = 1_000_000
FINALISTS, REPEATS = 2, 3
LEARNER_SPACE: dict[str, BaseDistribution] = {
    "opposed_cost": FloatDistribution(1, 36, log=True),
    "oncoming_cost": FloatDistribution(10, 160, log=True),
    "halted_cost": FloatDistribution(2, 40, log=True),
    "jam_cost": FloatDistribution(0.75, 12, log=True),
    "order_reach": IntDistribution(6, 24),
    "standoff_mask": CategoricalDistribution([True, False]),
    "hold_steps": IntDistribution(1, 5),
    "hold_steps_off_map": IntDistribution(3, 14),
    "arrival_bonus": FloatDistribution(0.5, 4, log=True),
    "track_toll": FloatDistribution(0, 2.5),
    "blame": FloatDistribution(0.7, 5, log=True),
}
RULE_SPACE = dict.fromkeys(("map_load", "jam_near", "oncoming_near"), FloatDistribution(0, 1))
STOPS_SPACE = {"load_with_stops": FloatDistribution(0.75, 0.93), "lateness": FloatDistribution(0, 0.6)}
DENSE_EPISODES = dict.fromkeys(range(1, 6), 5)


def score(policy: Any, repeat: int, ecml_folder: Path | None = None) -> float:
    """Each repeat has timetables and breakdowns of its own."""
    suite = EpisodeSettings(suite="ecml2026-dense" if ecml_folder else "flatland3", ecml_folder=ecml_folder)
    player, sources, means = Player(policy, policy.builder), suite.sources(), []
    for test, count in (DENSE_EPISODES if ecml_folder else EPISODES).items():
        keys = [EpisodeKey(Purpose.SELECTION, n % SELECTION_MAPS, 1000 * repeat + n) for n in range(count)]
        outcomes = player.play([(sources[test], key) for key in keys], suite.reward_name)
        means.append(np.array([outcome.score for outcome in outcomes], float).mean())
    return float(np.mean(means))


def score_learner(values: Values, repeat: int) -> float:
    Signals.constants = Signals.constants._replace(
        **{name: values[name] for name in Constants._fields if name in values}
    )
    flags = {name: value for name, value in values.items() if name not in Constants._fields}
    flags |= {"tests": "2-9,11", "learning_rate": 5e-4, "evaluations": 0, "final_levels": 0}
    with tempfile.TemporaryDirectory() as folder:
        run = train(load_policy="ppo", decisions=DECISIONS, seed=repeat, out=Path(folder, "run"), **flags)
        return score(load_policy(run), repeat)


def score_rule(values: Values, repeat: int, ecml_folder: Path | None = None) -> float:
    FixedRule.limits = Limits(**values)
    return score(load_policy("fixed-rule"), repeat, ecml_folder)


def tune(objective: Callable[[Values, int], float], space: Values, today: Values, minutes: float) -> None:
    # A Gaussian process allows for noise, and needs few trials.
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.GPSampler(seed=0))
    study.enqueue_trial(today)

    def run_trial(trial: optuna.Trial) -> float:
        return objective({name: suggest(trial, name, kind) for name, kind in space.items()}, 0)

    study.optimize(run_trial, timeout=60 * minutes)
    best = sorted(study.trials[1:], key=lambda trial: -(trial.value or 0))[:FINALISTS]
    for name, values in [("today", today), *((f"trial {trial.number}", trial.params) for trial in best)]:
        scores = [objective(values, repeat) for repeat in range(1, 1 + REPEATS)]
        print(f"{name}: {np.mean(scores):.4f} {np.round(scores, 4)} {values}", flush=True)


def suggest(trial: optuna.Trial, name: str, kind: Any) -> Any:
    if isinstance(kind, CategoricalDistribution):
        return trial.suggest_categorical(name, kind.choices)
    if isinstance(kind, IntDistribution):
        return trial.suggest_int(name, kind.low, kind.high)
    return trial.suggest_float(name, kind.low, kind.high, log=kind.log)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["learner", "rule", "stops"])
    parser.add_argument("--ecml-folder", type=Path, help="for stops")
    parser.add_argument("--minutes", type=float, default=30, help="of searching")
    flags = parser.parse_args()
    if (flags.what == "stops") != bool(flags.ecml_folder):
        parser.error("Give --ecml-folder for stops, and only for that.")
    if flags.what != "learner":
        space = STOPS_SPACE if flags.ecml_folder else RULE_SPACE
        limits = {name: getattr(Limits(), name) for name in space}
        tune(partial(score_rule, ecml_folder=flags.ecml_folder), space, limits, flags.minutes)
    else:
        shipped = read_config(Path(__file__).parents[1] / "checkpoints" / "ppo.toml")
        today = shipped | Signals.default_options | Signals.constants._asdict()
        tune(score_learner, LEARNER_SPACE, {name: today[name] for name in LEARNER_SPACE}, flags.minutes)


if __name__ == "__main__":
    main()
