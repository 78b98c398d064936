"""Every learner for the same time on one core, over several seeds: a table, and learning curves.

    python utils/compare_learners.py runs/comparison --curves docs/images/learners.svg

Runs that the folder already holds are not repeated.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tyro

from reinforcement_learning.evaluation.charts import PALETTE, chart, svg_of
from reinforcement_learning.evaluation.scoring import evaluate
from reinforcement_learning.evaluation.summary import mean_of
from reinforcement_learning.parallel import core_count
from reinforcement_learning.policies.resolve import LEARNERS, PolicyChoice
from reinforcement_learning.railway.selection import EvaluationChoice
from reinforcement_learning.training.run_folder import RunFolder


def train(algorithm: str, seed: int, minutes: float, out: Path) -> None:
    if not RunFolder(out).last.exists():
        options = f"--policy {algorithm} --seed {seed} --minutes {minutes} --evaluations 0 --final-levels 0"
        command = [
            sys.executable,
            "-m",
            "reinforcement_learning",
            "train",
            *options.split(),
            "--out",
            str(out),
        ]
        subprocess.run([*command, "--checkpoint-seconds", "0"], check=True, stdout=subprocess.DEVNULL)


def learning_curve(run: Path, seconds: np.ndarray) -> np.ndarray:
    lines = [line for line in RunFolder(run).read_metrics("training") if "training/score" in line]
    return np.interp(seconds, [line["seconds"] for line in lines], [line["training/score"] for line in lines])


def main(
    folder: tyro.conf.Positional[Path], curves: Path, minutes: float = 1.0, seeds: int = 3, levels: int = 1
) -> None:
    runs = {name: [folder / f"{name}-{seed}" for seed in range(seeds)] for name in LEARNERS}
    with ThreadPoolExecutor(core_count()) as pool:
        jobs = [
            pool.submit(train, name, seed, minutes, out)
            for name in runs
            for seed, out in enumerate(runs[name])
        ]
        for job in jobs:
            job.result()

    seconds = np.linspace(2, 60 * minutes, 30)
    with chart("seconds of training", "score of training episodes") as axes:
        for name, colour in zip(runs, PALETTE, strict=False):
            scores = np.array([learning_curve(run, seconds) for run in runs[name]])
            axes.plot(seconds, scores.mean(axis=0), color=colour, label=name)
            axes.fill_between(seconds, scores.min(axis=0), scores.max(axis=0), color=colour, alpha=0.12, lw=0)
        curves.write_bytes(svg_of(axes))

    choices = [PolicyChoice(str(RunFolder(run).last)) for name in runs for run in runs[name]]
    results = iter(evaluate(choices, EvaluationChoice(tests="0-8", levels=levels).cases(), "default"))
    print("| Learner | Score | By seed | Arrived | Decisions |\n|---|---|---|---|---|")
    for name in runs:
        own = [next(results).episodes for _ in runs[name]]
        scores, arrived = (
            np.array([mean_of(episodes, field) for episodes in own]) for field in ("score", "arrived")
        )
        decisions = np.mean([RunFolder(run).read_metrics("training")[-1]["decisions"] for run in runs[name]])
        by_seed = ", ".join(f"{score:.3f}" for score in scores)
        print(
            f"| `{name}` | {scores.mean():.3f} | {by_seed} | {arrived.mean():.0%} | {decisions / 1e6:.1f} M |"
        )


if __name__ == "__main__":
    tyro.cli(main)
