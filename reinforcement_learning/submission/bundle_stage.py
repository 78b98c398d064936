"""The platform in small: a copy of a bundle that has its image's folder and variables, and nothing else."""

import csv
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from reinforcement_learning.common.cache import cache_folder
from reinforcement_learning.errors import KitError
from reinforcement_learning.submission.entry import FALLBACK_VARIABLE
from reinforcement_learning.submission.platforms import Platform

_SCRIPT = Path(__file__).with_name("bundle_trial.py")
_REWARD_CLASSES = {"default": "DefaultRewards", "ecml2026": "ECML2026Rewards"}
_GENERATED = ("--n-cities", "3", "--max-rail-pairs-in-city", "2", "--seed", "7")
_SYSTEM_VARIABLES = ("SYSTEMROOT", "LANG", "LD_LIBRARY_PATH")  # Python needs them on some systems.


class Failed(KitError):
    def __init__(self, log: str) -> None:
        super().__init__((log.strip() or "no message").splitlines()[-1].rstrip("."))
        self.log = log


class Usage(NamedTuple):
    seconds: float
    peak_gib: float


def reward_class(rewards: str) -> str:
    """In flatland.envs.rewards."""
    if rewards not in _REWARD_CLASSES:
        raise KitError(f"Unknown rewards {rewards!r}. Choose {' or '.join(_REWARD_CLASSES)}.")
    return _REWARD_CLASSES[rewards]


class Stage:
    def __init__(self, bundle: Path, scratch: Path, python: Path, rewards: str, episode: Path | int) -> None:
        """The episode is an environment file, or a generated one with so many trains."""
        self._scratch, self._python = scratch.resolve(), python
        self._folder, self._out = self._scratch / "submission", self._scratch / "out"
        shutil.copytree(bundle, self._folder)
        lines = [line.split() for line in (bundle / "Dockerfile").read_text().splitlines()]
        self.variables = {name: os.environ[name] for name in _SYSTEM_VARIABLES if name in os.environ}
        self.variables |= dict(
            pair.split("=") for words in lines if words[:1] == ["ENV"] for pair in words[1:]
        )
        self.variables |= dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP"), str(self._scratch))
        # Kernels are found by their source, so the user's cache serves the bundle's copy too.
        self.variables |= {
            "PYTHONPATH": str(self._folder),
            "FLATLAND_KIT_CACHE": str(cache_folder().resolve()),
            "MPLCONFIGDIR": str(cache_folder().resolve() / "matplotlib"),  # Or it lists the fonts each time.
        }
        self.variables["PATH"] = os.pathsep.join([str(python.parent), os.defpath])
        if isinstance(episode, Path):
            self._episode = ["--env-path", str(shutil.copy(episode, self._scratch))]
        else:
            self._episode = ["--n-agents", str(episode), *_GENERATED]
        self._trajectory = ["--data-dir", str(self._out), "--ep-id", "trial"]
        self._trajectory += ["--rewards", f"flatland.envs.rewards.{reward_class(rewards)}"]

    def run(self, *tasks: str, limits: Platform | None = None, snapshots: int = 0, **job: Any) -> Usage:
        """The tasks and the `job` are those of bundle_trial.py."""
        if "play" in tasks:
            shutil.rmtree(self._out, ignore_errors=True)
            self._out.mkdir()
        seen: list[Any] = [
            self._scratch,
            cache_folder(),
            sys.prefix,
            sys.base_prefix,
            *job.get("libraries", ()),
        ]
        job = {"needed": [], "libraries": [], "hidden_modules": []} | job
        job |= {
            "tasks": tasks,
            "episode": [*self._episode, "--snapshot-interval", str(snapshots)],
            "trajectory": self._trajectory,
            "times": str(self._out / "times.json"),
            "variables": job.get("variables", {}) | {FALLBACK_VARIABLE: ""},
            "hidden": [str(own.resolve()) for own in (Path.cwd(), Path.home()) if own.name],
            "seen": [str(Path(own).resolve()) for own in seen],
        }
        (file := self._scratch / "job.json").write_text(json.dumps(job))
        command = [str(self._python), "-c", _SCRIPT.read_text(), str(file)]
        with (self._scratch / "log").open("w+", errors="replace") as log:
            process = subprocess.Popen(
                command, cwd=self._folder, env=self.variables, stdout=subprocess.DEVNULL, stderr=log
            )
            try:
                usage = _watch(process, limits)
            finally:
                process.kill()
                process.wait()
            if process.returncode:
                log.seek(0)
                raise Failed(log.read())
        return usage

    def steps(self) -> list[tuple[int, float, float]]:
        """Of the latest episode: the trains, and when the policy began and ended."""
        return json.loads((self._out / "times.json").read_text())

    def score_and_arrived(self) -> tuple[float, float]:
        with (self._out / "event_logs" / "TrainMovementEvents.trains_arrived.tsv").open() as table:
            row = next(csv.DictReader(table, delimiter="\t"))
        return float(row["normalized_reward"]), float(row["success_rate"])


def _watch(process: subprocess.Popen, limits: Platform | None) -> Usage:
    minutes, memory = (limits.scenario_minutes, limits.memory_gib) if limits else (None, None)
    began, peak, own = time.perf_counter(), 0.0, psutil.Process(process.pid)
    while process.poll() is None:
        with suppress(psutil.Error):  # One has just ended.
            peak = max(peak, sum(each.memory_info().rss for each in (own, *own.children(True))) / 2**30)
        if minutes and time.perf_counter() - began > 60 * minutes:
            raise Failed(f"it took over the {minutes:g} minutes allowed")
        if memory and peak > memory:
            raise Failed(f"it took over the {memory:g} GiB allowed")
        time.sleep(0.1)
    return Usage(time.perf_counter() - began, peak)
