"""Short runs on one core each, scored on the same episodes: every learner, or PPO less one ingredient.

    python utils/compare.py learners runs/learners --curves docs/images/learners.svg
    python utils/compare.py ingredients runs/ingredients --seeds 1

What the folder already holds is not repeated.
"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal

import numpy as np
import tyro

from reinforcement_learning.evaluation.charts import PALETTE, chart, svg_of
from reinforcement_learning.formats.run_folder import RunFolder
from reinforcement_learning.learners.registry import ALGORITHMS
from reinforcement_learning.parallel import core_count

STUDIES = {
    "learners": {name: f"--policy {name}" for name in ALGORITHMS},
    "ingredients": {
        "everything": "",
        "no toll": "--track-toll 0",
        "no arrival bonus": "--arrival-bonus 0",
        "no standoff masks": "--standoff-mask False",
        "no congestion costs": "--congestion-costs False",
        "tree observation": "--observation tree",
    },
}


def train_and_score(variant: str, seed: int, minutes: float, levels: int, run: Path) -> dict:
    scores = run / "scores.json"
    if not scores.exists():
        if not RunFolder(run).last.exists():
            flags = f"{variant} --seed {seed} --minutes {minutes} --evaluations 0 --final-levels 0"
            kit("train", *flags.split(), "--checkpoint-seconds", 0, "--out", run)
        flags = f"--tests 0-8 --levels {levels} --processes 1"
        kit("evaluate", RunFolder(run).last, *flags.split(), "--json", scores)
    return json.loads(scores.read_text())["policies"][0]


def kit(*arguments: object) -> None:
    command = [sys.executable, "-m", "reinforcement_learning", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def learning_curve(run: Path, seconds: np.ndarray) -> np.ndarray:
    lines = [line for line in RunFolder(run).read_metrics("training") if "training/score" in line]
    return np.interp(seconds, [line["seconds"] for line in lines], [line["training/score"] for line in lines])


def draw_curves(runs: dict[str, list[Path]], minutes: float, file: Path) -> None:
    seconds = np.linspace(2, 60 * minutes, 30)
    with chart("seconds of training", "score of training episodes") as axes:
        for name, colour in zip(runs, PALETTE, strict=False):
            scores = np.array([learning_curve(run, seconds) for run in runs[name]])
            axes.plot(seconds, scores.mean(axis=0), color=colour, label=name)
            axes.fill_between(seconds, scores.min(axis=0), scores.max(axis=0), color=colour, alpha=0.12, lw=0)
        file.write_bytes(svg_of(axes))


def main(
    study: tyro.conf.Positional[Literal["learners", "ingredients"]],
    folder: tyro.conf.Positional[Path],
    curves: Path | None = None,
    minutes: float = 1.0,
    seeds: int = 3,
    levels: int = 2,
    processes: int | None = None,
) -> None:
    variants = STUDIES[study]
    runs = {
        name: [folder.resolve() / f"{name.replace(' ', '-')}-{seed}" for seed in range(seeds)]
        for name in variants
    }
    with ThreadPoolExecutor(processes or core_count()) as pool:
        jobs = {
            run: pool.submit(train_and_score, variants[name], seed, minutes, levels, run)
            for name in runs
            for seed, run in enumerate(runs[name])
        }
    print("| | Score | By seed | Arrived | Decisions |\n|---|---|---|---|---|")
    for name, own in runs.items():
        scores, arrived = ([jobs[run].result()[field] for run in own] for field in ("score", "arrived"))
        decisions = np.mean([RunFolder(run).read_metrics("training")[-1]["decisions"] for run in own])
        by_seed = ", ".join(f"{score:.3f}" for score in scores)
        cells = name, f"{np.mean(scores):.3f}", by_seed, f"{np.mean(arrived):.0%}", f"{decisions / 1e6:.1f} M"
        print("|", " | ".join(cells), "|")
    if curves:
        draw_curves(runs, minutes, curves)


if __name__ == "__main__":
    tyro.cli(main)
