"""How long users wait: `evaluate` on both engines, and `flatland-kit train` beyond its budget.

python -m utils.benchmark_evaluation [--parts engines train]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Literal

import psutil

from reinforcement_learning.training.settings import DEFAULT_MINUTES

LEVELS = 10


def run(*arguments: str, **variables: str) -> tuple[float, float]:
    """A command's seconds, start-up included, and the most gigabytes that its processes held together."""
    began, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "reinforcement_learning", *arguments]
    process = psutil.Popen(command, env=os.environ | variables, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, sum(own.memory_info().rss for own in [process, *process.children()]))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.1)
    if process.returncode:
        sys.exit(f"flatland-kit {' '.join(arguments)} failed.")
    return time.perf_counter() - began, peak / 2**30


def engines() -> None:
    command = ("evaluate", "ppo", "--tests", "0-14")
    run(*command)  # Fills the caches.
    run("evaluate", "ppo", "--suite", "quick", "--levels", "1", "--engine", "stock")
    rows = {
        ("stock", 1): run(*command, "--levels", "1", "--engine", "stock"),
        ("compiled", 1): run(*command, "--levels", "1"),
        ("compiled", LEVELS): run(*command),
    }
    print("| Engine | Episodes | Seconds | GB | Times as fast, by episode |\n|---|---|---|---|---|")
    for (engine, levels), (seconds, memory) in rows.items():
        ratio = rows["stock", 1][0] * levels / seconds
        print(f"| {engine} | {15 * levels} | {seconds:.0f} | {memory:.2f} | {ratio:.0f} |", flush=True)


def train(runs: Path) -> None:
    print("| Caches | Seconds | Beyond the budget |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as cache:
        for state in ("cold", "warm"):
            seconds, _ = run("train", "--out", str(runs / state), FLATLAND_KIT_CACHE=cache)
            print(f"| {state} | {seconds:.0f} | {seconds - 60 * DEFAULT_MINUTES:.0f} |", flush=True)


def main(
    parts: tuple[Literal["engines", "train"], ...] = ("engines", "train"), runs: Path = Path("runs/benchmark")
) -> None:
    if "engines" in parts:
        engines()
    if "train" in parts:
        train(runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--parts", choices=("engines", "train"), nargs="+")
    parser.add_argument("--runs", type=Path)
    main(**vars(parser.parse_args()))
