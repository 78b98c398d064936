"""Trying a bundle as the platform would: freshly installed, timed, and within its limits."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reinforcement_learning.errors import KitError, logger
from reinforcement_learning.submission.bundle_stage import Failed, Stage
from reinforcement_learning.submission.clock import TRAJECTORY_RUNNER, stock_pace
from reinforcement_learning.submission.entry import RULE
from reinforcement_learning.submission.platforms import Platform, Target


class CheckResult(NamedTuple):
    score: float
    arrived: float
    rules_score: float
    peak_gib: float
    start_seconds: float  # What the process takes besides its steps.
    first_step_seconds: float
    slowest_step_seconds: float  # After the first.
    runner_pace: float  # In seconds a train-step, as is the next.
    policy_pace: float  # After the first step.

    def projected_hours(self, platform: Platform, watches_clock: bool) -> float:
        """A policy that watches the clock thinks only in the time that is left."""
        each, pace = (0.0, 0.0) if watches_clock else (self.first_step_seconds, self.policy_pace)
        starts = platform.episodes * (self.start_seconds + each)
        return (starts + platform.train_steps * (self.runner_pace + pace)) / 3600


def check_bundle(bundle: Path, target: Target, env_file: Path | None) -> CheckResult:
    with tempfile.TemporaryDirectory(prefix="flatland-kit-check-") as scratch:
        python = install(bundle / "requirements.txt", Path(scratch, "venv"))
        stage = Stage(bundle, Path(scratch), python, target.rewards or "default", env_file or 20)
        return check_on(stage, target.platform)


def install(requirements: Path, venv: Path) -> Path:
    """Returns its Python."""
    python = venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    pip = (python, "-m", "pip", "install", "--no-compile", "-r", requirements)
    with _doing("Installing it in a fresh virtual environment, which takes minutes with torch"):
        for command in ((sys.executable, "-m", "venv", venv), pip):
            done = subprocess.run(list(map(str, command)), env=variables, capture_output=True, text=True)
            if done.returncode:
                raise Failed(done.stdout + done.stderr)
    return python


def check_on(stage: Stage, platform: Platform | None) -> CheckResult:
    with _doing("Compiling"):
        stage.run("build")
    with _doing("Playing an episode with the official runner"):
        usage = stage.run("play", limits=platform, snapshots=1)
    (score, arrived), (trains, begins, ends) = stage.score_and_arrived(), np.array(stage.steps()).T
    with _doing("Replaying it with the official evaluator"):
        stage.run("replay")
    with _doing(f"Playing it with {RULE}"):
        entry = "reinforcement_learning.submission.Submission"
        stage.variables |= {"POLICY": f"{entry}Policy", "OBS_BUILDER": f"{entry}Observation"}
        stage.run("play", variables={"FLATLAND_KIT_POLICY": RULE})
    thinking, stepping = ends - begins, ends[-1] - begins[0]
    # A snapshot of a few trains costs far more for each than the large scenarios' do, which take most time.
    usual_pace = (TRAJECTORY_RUNNER.step_cost + TRAJECTORY_RUNNER.log_cost) * stock_pace()
    return CheckResult(
        score,
        arrived,
        rules_score=stage.score_and_arrived()[0],
        peak_gib=usage.peak_gib,
        start_seconds=usage.seconds - stepping,
        first_step_seconds=thinking[0],
        slowest_step_seconds=thinking[1:].max(initial=0),
        runner_pace=min((stepping - thinking.sum()) / trains.sum(), usual_pace),
        policy_pace=thinking[1:].sum() / trains.sum(),
    )


@contextmanager
def _doing(what: str) -> Iterator[None]:
    logger.info(f"{what}...")
    try:
        yield
    except Failed as error:
        raise KitError(f"{what} failed: {error}. Mend that, and bundle again.") from error
