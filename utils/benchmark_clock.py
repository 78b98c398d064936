"""Whether a default planner bundle keeps to a platform's total time on a host of half this speed.

It plays a fifth of the episodes under the official runner, each in a process of its own and with snapshots,
in a fifth of the total. Each episode shares one core with a busy process, so this needs Linux.

    python -m utils.benchmark_clock flatland3
    python -m utils.benchmark_clock ecml2026 --envs DATA/ecml2026-dense
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import flatland
import numpy as np

from reinforcement_learning import bundle, evaluate, generate
from reinforcement_learning.submission.bundle_stage import Stage
from reinforcement_learning.submission.platforms import PLATFORMS

PARTS = 5
SHRINK = f"""
from reinforcement_learning.submission.platforms import PLATFORMS
for name, whole in PLATFORMS.items():
    totals = {{own: getattr(whole, own) / {PARTS} for own in ("episodes", "train_steps", "total_hours")}}
    PLATFORMS[name] = whole._replace(**totals)
"""
BUSY = "import os, sys\nos.sched_setaffinity(0, [int(sys.argv[1])])\nwhile True: pass"


def play(file: Path, rewards: str, task: str = "play") -> tuple[float, float, float]:
    """The score, the seconds and the peak GiB."""
    with tempfile.TemporaryDirectory() as scratch:
        stage = Stage(Path("bundle"), Path(scratch), Path(sys.executable), rewards, file)
        usage = stage.run(task, snapshots=1)
        score = stage.score_and_arrived()[0] if task == "play" else np.nan
    print(f"{file}: {score:.4f} in {usage.seconds:.0f} s and {usage.peak_gib:.2f} GiB", flush=True)
    return score, *usage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platform", choices=("flatland3", "ecml2026"))
    parser.add_argument("--envs", type=lambda path: Path(path).resolve(), help="ECML's 35 dense files")
    parser.add_argument("--loaded", action="store_true", help="each core has a busy process already")
    arguments = parser.parse_args()
    platform = PLATFORMS[arguments.platform]
    rewards = str(platform.rewards)
    with ExitStack() as stack:
        os.chdir(stack.enter_context(tempfile.TemporaryDirectory()))
        bundle("planner", platform=arguments.platform, flatland=flatland.__version__, out="bundle")
        with Path("bundle/submission.py").open("a") as entry:
            entry.write(SHRINK)
        if platform.name == "flatland3":
            generate(suite="flatland3-disrupted", levels=2, out="tests")
        else:
            Path("tests").mkdir()
            for level in range(7):
                shutil.copy(arguments.envs / f"level_{level}_scenario_{(level + 2) % 5 + 1}.pkl", "tests")
        quick = evaluate("planner", effort="quick", envs="tests", rewards=rewards)
        files = sorted(Path("tests").rglob("*.pkl"), key=lambda file: -file.stat().st_size)
        play(files[-1], rewards, "build")
        cores = list(os.sched_getaffinity(0))
        for core in () if arguments.loaded else cores:
            stack.callback(subprocess.Popen([sys.executable, "-c", BUSY, str(core)]).kill)
        with ThreadPoolExecutor(
            len(cores), initializer=lambda: os.sched_setaffinity(0, [cores.pop()])
        ) as pool:
            scores, seconds, peaks = np.array(list(pool.map(lambda file: play(file, rewards), files))).T
        print(
            f"{len(scores)} episodes on flatland-rl {flatland.__version__} in {seconds.sum():.0f} of "
            f"{3600 * platform.total_hours / PARTS:.0f} s, and at most {peaks.max():.1f} GiB. Score "
            f"{scores.mean():.4f}, and {np.mean([row['score'] for row in quick]):.4f} with --effort quick."
        )


if __name__ == "__main__":
    main()
