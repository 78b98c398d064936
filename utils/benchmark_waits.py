"""How long users wait, beside another checkout of the kit. The two take turns. It needs Linux.

git worktree add ../before COMMIT
python -m utils.benchmark_waits ../before [--parts starts training engines]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from reinforcement_learning import evaluate

PARTS = ("starts", "training", "engines")
QUICK = ("--suite", "quick", "--levels", "1")


def run(checkout: Path, *arguments: str, cores: int | None = None, **variables: str) -> float:
    """A command's seconds, start-up included."""
    pinned = ["taskset", "--cpu-list", f"0-{cores - 1}"] if cores else []
    command, began = [*pinned, sys.executable, "-m", "reinforcement_learning"], time.perf_counter()
    environment = os.environ | variables
    subprocess.run([*command, *arguments], cwd=checkout, env=environment, capture_output=True, check=True)
    return time.perf_counter() - began


def cold_start(checkout: Path) -> float:
    with tempfile.TemporaryDirectory() as cache:
        return run(checkout, "evaluate", "planner", "ppo", "ppo-dispatch", *QUICK, FLATLAND_KIT_CACHE=cache)


def warm_start(policy: str) -> Callable[[Path], float]:
    return lambda checkout: run(checkout, "evaluate", policy, *QUICK, "--tests", "0")


def training(cores: int | None = None, runs: int = 1) -> Callable[[Path], float]:
    """Train-steps a second of default PPO on Test 4, summed over the runs that go side by side."""

    def train(checkout: Path) -> float:
        with tempfile.TemporaryDirectory() as folder:
            # A budget this short would otherwise get smaller sizes.
            sizes = "--concurrent-trains 4096 --rollout-size 16384 --batch-size 1024"
            flags = f"--tests 4 --minutes 0.25 --evaluations 0 --final-levels 0 {sizes}".split()
            run(checkout, "train", *flags, "--out", f"{folder}/run", cores=cores)
            last = json.loads(Path(folder, "run", "metrics.jsonl").read_text().splitlines()[-1])
        return last["train_steps"] / last["seconds"]

    return lambda checkout: sum(ThreadPoolExecutor(runs).map(train, [checkout] * runs))


def compare(name: str, measure: Callable[[Path], float], checkouts: list[Path], repeats: int) -> None:
    """Medians, so that a first turn that has to compile does not count."""
    turns = [[measure(checkout) for checkout in checkouts] for _ in range(repeats)]
    before, now = map(median, zip(*turns, strict=True))
    print(f"| {name} | {before:,.1f} | {now:,.1f} | {now / before:.2f} |", flush=True)


def engines() -> None:
    """In this checkout alone, in one warm process."""
    seconds, rows = {}, {}
    warm_ups: dict[Any, str] = {"compiled": "6,9,11,12", "stock": "0"}
    for engine, warm_up in warm_ups.items():
        evaluate("ppo", tests=warm_up, levels=1, engine=engine, processes=1)
        began = time.perf_counter()
        played = evaluate("ppo", tests="6,9,11,12", levels=1, engine=engine, processes=1)
        seconds[engine] = time.perf_counter() - began
        rows[engine] = [(row["score"], row["arrived"], row["steps"]) for row in played]
    print(
        f"\nTests 6, 9, 11 and 12: stock {seconds['stock']:.1f} s, twin {seconds['compiled']:.2f} s, ratio "
        f"{seconds['stock'] / seconds['compiled']:.1f}. Same results: {rows['stock'] == rows['compiled']}."
    )


def main(before: Path, parts: tuple[str, ...] = PARTS, repeats: int = 3) -> None:
    checkouts = [before, Path(__file__).parents[1]]
    print("| | Before | Now | Ratio |\n|---|---|---|---|")
    if "starts" in parts:
        compare("Seconds for three policies, with empty caches", cold_start, checkouts, 1)
        for policy in ("ppo", "planner"):
            compare(f"Seconds for one episode of `{policy}`", warm_start(policy), checkouts, 2 * repeats + 1)
    if "training" in parts:
        compare("Train-steps a second", training(), checkouts, repeats)
        compare("The same, on one core", training(cores=1), checkouts, repeats)
        compare("The same, of two runs together", training(runs=2), checkouts, repeats)
    if "engines" in parts:
        engines()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("before", type=Path)
    parser.add_argument("--parts", choices=PARTS, nargs="+")
    parser.add_argument("--repeats", type=int)
    main(**vars(parser.parse_args()))
