"""Trying a bundle as the competition would: freshly installed, under the official runner and evaluator."""

import csv
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from reinforcement_learning.errors import KitError, notify

_REWARD_CLASSES = {"default": "DefaultRewards", "ecml2026": "ECML2026Rewards"}
_GENERATED = ("--n-agents", "20", "--n-cities", "3", "--max-rail-pairs-in-city", "2", "--seed", "7")
# Runs inside the bundle's environment, where the runner itself reports no times.
_TIMED_POLICY = """
import time
import submission

class Timed(submission.SubmissionPolicy):
    def act_many(self, *arguments, **options):
        began = time.perf_counter()
        actions = super().act_many(*arguments, **options)
        print(f"step seconds: {time.perf_counter() - began:.6f}")
        return actions
"""


class CheckResult(NamedTuple):
    score: float
    arrived: float
    first_step_seconds: float
    slowest_step_seconds: float  # After the first.


def reward_class(rewards: str) -> str:
    if rewards not in _REWARD_CLASSES:
        raise KitError(f"Unknown rewards {rewards!r}. Choose {' or '.join(_REWARD_CLASSES)}.")
    return f"flatland.envs.rewards.{_REWARD_CLASSES[rewards]}"


def check_bundle(bundle: Path, rewards: str = "default", env_file: Path | None = None) -> CheckResult:
    bundle = bundle.resolve()
    with tempfile.TemporaryDirectory(prefix="flatland-kit-check-") as scratch:
        folder = Path(scratch)
        programs = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
        variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("FLATLAND_KIT_", "PYTHON"))
        }
        variables |= {
            "PYTHONPATH": os.pathsep.join([str(bundle), scratch]),
            "PYTHONDONTWRITEBYTECODE": "1",
            "FLATLAND_KIT_CACHE": str(folder / "cache"),
        }

        def run(doing: str, *command: object) -> str:
            notify(f"{doing}...")
            done = subprocess.run(
                list(map(str, command)), cwd=folder, env=variables, capture_output=True, text=True
            )
            if done.returncode:
                cause = (done.stderr.strip() or done.stdout.strip() or "no message").splitlines()[-1]
                raise KitError(f"{doing} failed: {cause} Mend that, and bundle again.")
            return done.stdout

        run("Making a fresh virtual environment", sys.executable, "-m", "venv", folder / "venv")
        run(
            "Installing the requirements, which takes minutes if torch is one",
            programs / "python",
            "-m",
            "pip",
            "install",
            "--no-compile",
            "-r",
            bundle / "requirements.txt",
        )
        (folder / "timed_submission.py").write_text(_TIMED_POLICY)
        (folder / "out").mkdir()
        shared = ("--data-dir", "out", "--ep-id", "check", "--rewards", reward_class(rewards))
        printed = run(
            "Compiling, and playing an episode with the official runner",
            programs / "flatland-trajectory-generate-from-policy",
            *("--policy", "timed_submission.Timed", "--obs-builder", "submission.SubmissionObservation"),
            *("--snapshot-interval", "0", *shared),
            *(("--env-path", env_file.resolve()) if env_file else _GENERATED),
        )
        run("Replaying it with the official evaluator", programs / "flatland-trajectory-evaluate", *shared)
        with (folder / "out" / "event_logs" / "TrainMovementEvents.trains_arrived.tsv").open() as table:
            row = next(csv.DictReader(table, delimiter="\t"))
    first, *later = map(float, re.findall(r"step seconds: (\S+)", printed))
    return CheckResult(
        float(row["normalized_reward"]), float(row["success_rate"]), first, max(later, default=0.0)
    )
