"""A search over PPO's settings with Optuna, which ends poor trials early."""

from pathlib import Path
from typing import Any

import optuna

from reinforcement_learning import train


def run_trial(trial: optuna.Trial, out: Path, flags: dict[str, Any]) -> float:
    scores = []

    def report(line: dict[str, Any]) -> None:
        if line["kind"] == "evaluation":
            scores.append(line["evaluation/scores_mean"])
            trial.report(scores[-1], step=len(scores))
            if trial.should_prune():
                raise optuna.TrialPruned  # The run is saved first.

    train(
        learning_rate=trial.suggest_float("learning_rate", 1e-5, 1e-2, log=True),
        blame=trial.suggest_float("blame", 0, 4),
        callback=report,
        final_levels=0,
        out=out / f"trial-{trial.number}",
        **{"suite": "quick", "decisions": 300_000} | flags,
    )
    return max(scores)


def main(out: Path = Path("runs/optuna"), trials: int = 20, **flags: Any) -> optuna.Study:
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=0),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=2),
    )
    study.optimize(lambda trial: run_trial(trial, out, flags), n_trials=trials)
    print(study.best_params)
    return study


if __name__ == "__main__":
    main()
