"""Trying a bundle as the competition would: freshly installed, under the official runner and evaluator."""

import csv
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reinforcement_learning.errors import KitError, logger
from reinforcement_learning.submission.platforms import Platform, Target

_REWARD_CLASSES = {"default": "DefaultRewards", "ecml2026": "ECML2026Rewards"}
_GENERATED = ("--n-agents", "20", "--n-cities", "3", "--max-rail-pairs-in-city", "2", "--seed", "7")
# Runs inside the bundle's environment, where the runner itself reports no times.
_TIMED_POLICY = """
import pkgutil
import time

class Timed(pkgutil.resolve_name({policy!r})):
    def act_many(self, handles, *arguments, **options):
        began = time.perf_counter()
        actions = super().act_many(handles, *arguments, **options)
        print(f"step of {{len(handles)}} trains from {{began:.6f}} to {{time.perf_counter():.6f}}")
        return actions
"""
_SYSTEM_VARIABLES = ("SYSTEMROOT", "TEMP", "TMP", "TMPDIR", "LANG")  # Python needs them on some systems.


class CheckResult(NamedTuple):
    score: float
    arrived: float
    first_step_seconds: float
    slowest_step_seconds: float  # After the first.
    start_seconds: float  # What the runner takes besides its steps.
    seconds_per_train_step: float  # The environment's included.

    def projected_hours(self, platform: Platform) -> float:
        seconds = platform.episodes * self.start_seconds + platform.train_steps * self.seconds_per_train_step
        return seconds / 3600


def reward_class(rewards: str) -> str:
    if rewards not in _REWARD_CLASSES:
        raise KitError(f"Unknown rewards {rewards!r}. Choose {' or '.join(_REWARD_CLASSES)}.")
    return f"flatland.envs.rewards.{_REWARD_CLASSES[rewards]}"


def check_bundle(bundle: Path, target: Target, env_file: Path | None) -> CheckResult:
    """As in the image, the runner finds the policy and its builder by the Dockerfile's variables alone."""
    bundle = bundle.resolve()
    with tempfile.TemporaryDirectory(prefix="flatland-kit-check-") as scratch:
        folder = Path(scratch)
        programs = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
        installing = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        _run("Making a fresh virtual environment", folder, installing, sys.executable, "-m", "venv", "venv")
        pip = (programs / "python", "-m", "pip", "install", "--no-compile", "-r", bundle / "requirements.txt")
        _run("Installing the requirements, which takes minutes if torch is one", folder, installing, *pip)

        variables = _variables_of_image(bundle, folder) | {"PATH": str(programs)}
        (folder / "timed_submission.py").write_text(_TIMED_POLICY.format(policy=variables["POLICY"]))
        variables["POLICY"] = "timed_submission.Timed"
        warm_up = "import timed_submission; timed_submission.Timed()"
        _run("Compiling", folder, variables, programs / "python", "-c", warm_up)
        (folder / "out").mkdir()
        rewards = reward_class(target.rewards or "default")
        shared = ("--data-dir", "out", "--ep-id", "check", "--rewards", rewards)
        episode = ("--env-path", env_file.resolve()) if env_file else _GENERATED
        is_recorded = target.platform and target.platform.has_snapshots
        snapshots = ("--snapshot-interval", 1 if is_recorded else 0)
        runner = (programs / "flatland-trajectory-generate-from-policy", *episode, *shared, *snapshots)
        limit = target.platform.episode_seconds if target.platform else None
        began = time.perf_counter()
        printed = _run("Playing an episode with the official runner", folder, variables, *runner, limit=limit)
        seconds = time.perf_counter() - began
        evaluator = programs / "flatland-trajectory-evaluate"
        _run("Replaying it with the official evaluator", folder, variables, evaluator, *shared)
        with (folder / "out" / "event_logs" / "TrainMovementEvents.trains_arrived.tsv").open() as table:
            row = next(csv.DictReader(table, delimiter="\t"))
    trains, begins, ends = np.array(re.findall(r"step of (\d+) trains from (\S+) to (\S+)", printed), float).T
    thinking, stepping = ends - begins, ends[-1] - begins[0]
    times = thinking[0], thinking[1:].max(initial=0), seconds - stepping, stepping / trains.sum()
    return CheckResult(float(row["normalized_reward"]), float(row["success_rate"]), *times)


def _variables_of_image(bundle: Path, folder: Path) -> dict[str, str]:
    """With its paths moved to this machine."""
    lines = [line.split() for line in (bundle / "Dockerfile").read_text().splitlines()]
    variables = dict(pair.split("=", 1) for words in lines if words[:1] == ["ENV"] for pair in words[1:])
    system = {name: os.environ[name] for name in _SYSTEM_VARIABLES if name in os.environ}
    variables["PYTHONPATH"] = f"{bundle}{os.pathsep}{folder}"
    variables |= {"PYTHONPYCACHEPREFIX": str(folder / "pyc"), "FLATLAND_KIT_CACHE": str(folder / "cache")}
    return system | variables | {"HOME": str(folder), "USERPROFILE": str(folder)}


def _run(
    doing: str, folder: Path, variables: dict[str, str], *command: object, limit: float | None = None
) -> str:
    logger.info(f"{doing}...")
    try:
        done = subprocess.run(
            list(map(str, command)), cwd=folder, env=variables, capture_output=True, text=True, timeout=limit
        )
    except subprocess.TimeoutExpired as error:
        raise KitError(
            f"{doing} took over the {error.timeout / 60:g} minutes allowed. Speed the policy up."
        ) from error
    if done.returncode:
        cause = (done.stderr.strip() or done.stdout.strip() or "no message").splitlines()[-1]
        raise KitError(f"{doing} failed: {cause} Mend that, and bundle again.")
    return done.stdout
