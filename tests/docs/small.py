"""Shrinks the budget of whatever the manual runs. Everything else about a command stays as it is written."""

from reinforcement_learning.api import explaining, training
from reinforcement_learning.cli import bundle, explain, train
from reinforcement_learning.scenarios.selection import EvaluationEpisodes
from reinforcement_learning.training import metrics
from reinforcement_learning.training.setup import read_setup

SMALL = {
    "tests": "0",
    "maps": 1,
    "decisions": 1500,
    "concurrent_trains": 16,
    "evaluations": 0,
    "final_levels": 0,
}


def small_setup(flags):
    read_setup(flags)  # As written, it must be valid too.
    kept = {name: value for name, value in flags.items() if name not in ("minutes", "n_episodes")}
    return read_setup(kept | ({"decisions": 2500} if "resume" in flags else SMALL))


def shrink(set_attribute=setattr):
    cases, run_bundling = EvaluationEpisodes.cases, bundle.run_bundling
    for module in (train, training):
        set_attribute(module, "read_setup", small_setup)
    set_attribute(metrics, "LOG_SECONDS", 0.02)  # Or so short a run has no learning curve.
    set_attribute(EvaluationEpisodes, "cases", lambda episodes: cases(episodes)[:1])
    briefly, run_explanation = {"tests": "0", "seconds": 0.1}, explain.run_explanation
    for module in (explain, explaining):
        set_attribute(
            module, "run_explanation", lambda spec, flags: run_explanation(spec, flags.replace(**briefly))
        )
    # The check installs packages for minutes. tests/submission runs it.
    set_attribute(bundle, "run_bundling", lambda name, flags: run_bundling(name, flags.replace(check=False)))
