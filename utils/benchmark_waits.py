"""How long users wait, beside another checkout of the kit. The two take turns. It needs Linux.

git worktree add ../before COMMIT
python -m utils.benchmark_waits ../before [--parts starts training first-run engines]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from reinforcement_learning import evaluate
from reinforcement_learning.formats.run_folder import RunFolder

PARTS = ("starts", "training", "first-run", "engines")
TURN_SECONDS = 15
QUICK = ("--suite", "quick", "--levels", "1")


def start(checkout: Path, *arguments: str, cores: int | None = None, **variables: str) -> subprocess.Popen:
    pinned = ["taskset", "--cpu-list", f"0-{cores - 1}"] if cores else []
    command, quiet = [*pinned, sys.executable, "-m", "reinforcement_learning"], subprocess.DEVNULL
    environment = os.environ | variables
    return subprocess.Popen([*command, *arguments], cwd=checkout, env=environment, stdout=quiet, stderr=quiet)


def run(checkout: Path, *arguments: str, **variables: Any) -> float:
    """A command's seconds, start-up included."""
    began = time.perf_counter()
    if start(checkout, *arguments, **variables).wait():
        sys.exit(f"{' '.join(arguments)} has failed in {checkout}.")
    return time.perf_counter() - began


def cold_start(checkout: Path) -> float:
    with tempfile.TemporaryDirectory() as cache:
        return run(checkout, "evaluate", "planner", "ppo", "ppo-dispatch", *QUICK, FLATLAND_KIT_CACHE=cache)


def warm_start(policy: str) -> Callable[[Path], float]:
    return lambda checkout: run(checkout, "evaluate", policy, *QUICK, "--tests", "0")


def training(counted: str, cores: int | None = None) -> Callable[[Path], float]:
    """So many a second, in the beginning of a default run on Test 4. A short one would get smaller sizes."""

    def train(checkout: Path) -> float:
        with tempfile.TemporaryDirectory() as folder:
            flags, written = ("--tests", "4", "--evaluations", "0", "--out", folder), RunFolder(Path(folder))
            with start(checkout, "train", *flags, cores=cores) as process:
                while not (lines := written.read_metrics("training")) or lines[-1]["seconds"] < TURN_SECONDS:
                    if process.poll() is not None:
                        sys.exit(f"Training has failed in {checkout}.")
                    time.sleep(1)
                process.terminate()
        return lines[-1][counted] / lines[-1]["seconds"]

    return train


def first_run(checkout: Path) -> float:
    """The seconds of a default run that go neither into training nor into its evaluations."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as folder:
        seconds = run(checkout, "train", "--out", folder, FLATLAND_KIT_CACHE=cache)
        last = RunFolder(Path(folder)).read_metrics("evaluation")[-1]
    return seconds - last["seconds"] - last["timer/evaluation"]  # The others count as training.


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
        compare("Train-steps a second", training("train_steps"), checkouts, repeats)
        compare("Decisions a second, on one core", training("decisions", cores=1), checkouts, repeats)
    if "first-run" in parts:
        compare("Seconds beside training and evaluations, with empty caches", first_run, checkouts, 1)
    if "engines" in parts:
        engines()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("before", type=Path)
    parser.add_argument("--parts", choices=PARTS, nargs="+")
    parser.add_argument("--repeats", type=int)
    main(**vars(parser.parse_args()))
