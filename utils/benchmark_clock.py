"""Whether a default planner bundle keeps to a platform's total time on a host of half this speed.

It plays a fifth of the episodes under the official runner, in a fifth of the total. A busy process on each
core imitates the slow host, so this needs Linux. Flatland 3 also needs redis-server.

    python -m utils.benchmark_clock flatland3
    python -m utils.benchmark_clock ecml2026 --envs DATA/ecml2026-dense
"""

import argparse
import csv
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import flatland
import numpy as np

from reinforcement_learning import evaluate
from reinforcement_learning.cli.main import main as kit
from reinforcement_learning.submission.bundle_check import reward_class
from reinforcement_learning.submission.platforms import PLATFORMS

PARTS = 5
SHRINK = f"""
from reinforcement_learning.submission.platforms import PLATFORMS
for name, whole in PLATFORMS.items():
    totals = {{total: getattr(whole, total) // {PARTS} for total in ("episodes", "train_steps", "seconds")}}
    PLATFORMS[name] = whole._replace(**totals)
"""
SERVICE = """
import json, sys
from flatland.evaluators.service import FlatlandRemoteEvaluationService
service = FlatlandRemoteEvaluationService("tests", remote_host="127.0.0.1", remote_port=int(sys.argv[1]))
service.run()
json.dump(service.simulation_rewards_normalized, open("scores.json", "w"))
"""
BUSY = "import os, sys\nos.sched_setaffinity(0, [int(sys.argv[1])])\nwhile True: pass"


def start(stack: ExitStack, *command: object) -> None:
    stack.callback(subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL).kill)


def under_redis(stack: ExitStack) -> list[float]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    os.environ["FLATLAND_EVALUATION_RANDOM_SEED"] = "NONE"  # The breakdowns that `evaluate` has.
    start(stack, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
    start(stack, sys.executable, "bundle/run.py", "--host", "127.0.0.1", "--port", port, "--tests", "tests")
    subprocess.run([sys.executable, "-c", SERVICE, port], check=True, stdout=subprocess.DEVNULL)
    return json.loads(Path("scores.json").read_text())


def under_trajectory_runner(file: Path) -> float:
    command = [
        Path(sys.executable).with_name("flatland-trajectory-generate-from-policy"),
        *("--policy", "submission.SubmissionPolicy", "--obs-builder", "submission.SubmissionObservation"),
        *("--rewards", reward_class("ecml2026"), "--env-path", file, "--ep-id", "e"),
    ]
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as out:
        variables = os.environ | {"PYTHONPATH": "bundle"}
        subprocess.run(
            [*map(str, command), "--data-dir", out], env=variables, check=True, capture_output=True
        )
        with Path(out, "event_logs", "TrainMovementEvents.trains_arrived.tsv").open() as table:
            score = float(next(csv.DictReader(table, delimiter="\t"))["normalized_reward"])
    print(f"{file.stem}: {score:.4f} in {time.perf_counter() - began:.0f} s", flush=True)
    return score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platform", choices=PLATFORMS)
    parser.add_argument("--envs", type=lambda path: Path(path).resolve(), help="ECML's 35 dense files")
    parser.add_argument("--loaded", action="store_true", help="each core has a busy process already")
    arguments = parser.parse_args()
    platform = PLATFORMS[arguments.platform]
    with ExitStack() as stack:
        os.chdir(stack.enter_context(tempfile.TemporaryDirectory()))
        kit(["bundle", "planner", "--platform", platform.name, "--out", "bundle"])
        with Path("bundle/submission.py").open("a") as entry:
            entry.write(SHRINK)
        if platform.name == "flatland3":
            kit(["generate", "--levels", "2", "--out", "tests"])
        else:
            Path("tests").mkdir()
            for level in range(7):
                shutil.copy(arguments.envs / f"level_{level}_scenario_{(level + 2) % 5 + 1}.pkl", "tests")
        quick = evaluate("planner", effort="quick", envs="tests", rewards=platform.rewards)
        for core in () if arguments.loaded else os.sched_getaffinity(0):
            start(stack, sys.executable, "-c", BUSY, core)
        began = time.perf_counter()
        if platform.name == "flatland3":
            scores = under_redis(stack)
        else:
            scores = [under_trajectory_runner(file) for file in sorted(Path("tests").iterdir())]
        seconds = time.perf_counter() - began
        print(
            f"{len(scores)} episodes on flatland-rl {flatland.__version__} in {seconds:.0f} "
            f"of {platform.seconds / PARTS:.0f} s. Score {np.mean(scores):.4f}, and "
            f"{np.mean([row['score'] for row in quick]):.4f} with --effort quick."
        )


if __name__ == "__main__":
    main()
