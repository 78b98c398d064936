"""A script that plays one episode in a copy of a bundle, as the platform does, and replays it.

It imports nothing of the kit by itself, so that only the bundle's copy is used.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import sys
import time
from pathlib import Path
from typing import Any


def shut_out(job: dict[str, Any]) -> list[str]:
    """The network, and the user's files. Returns a list that gets those of `needed` that are asked for."""
    asked: list[str] = []
    hidden, seen = (tuple(os.path.join(own, "") for own in job[key]) for key in ("hidden", "seen"))

    def listen(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.getaddrinfo" or (event == "socket.connect" and isinstance(arguments[1], tuple)):
            raise OSError("the platform has no network")
        if event in ("open", "sqlite3.connect") and isinstance(arguments[0], str | Path):
            path = os.path.realpath(str(arguments[0]).removeprefix("file:").partition("?")[0])
            if path in job["needed"]:
                asked.append(path)
            if path in job["needed"] or (path.startswith(hidden) and not (path + os.sep).startswith(seen)):
                raise FileNotFoundError(f"{path} lies outside the bundle. Name it by a relative path")

    sys.addaudithook(listen)
    if job["libraries"]:
        sys.path[:] = [os.getcwd(), *job["libraries"]]
    own = {path.stem for path in Path().iterdir()}
    sys.modules.update(dict.fromkeys(set(job["hidden_modules"]) - own))  # type: ignore[arg-type]
    return asked


def build(job: dict[str, Any]) -> None:
    pkgutil.resolve_name(os.environ["POLICY"])
    importlib.import_module("reinforcement_learning.submission.entry").compile_kernels()


def play(job: dict[str, Any]) -> None:
    """The runner reports no times, so they are taken here."""
    from flatland.trajectories.policy_runner import generate_trajectory_from_policy

    policy, steps = pkgutil.resolve_name(os.environ["POLICY"]), []
    os.environ.update(job["variables"])  # After the bundle has set its own.
    act_many = policy.act_many

    def timed(self: Any, handles: list[int], observations: Any) -> Any:
        began, actions = time.perf_counter(), act_many(self, handles, observations)
        steps.append((len(handles), began, time.perf_counter()))
        return actions

    policy.act_many = timed
    generate_trajectory_from_policy.main(job["episode"] + job["trajectory"], standalone_mode=False)
    Path(job["times"]).write_text(json.dumps(steps))


def replay(job: dict[str, Any]) -> None:
    from flatland.evaluators.trajectory_evaluator import evaluate_trajectory

    try:
        evaluate_trajectory.main(job["trajectory"], standalone_mode=False)
    except AssertionError:
        sys.exit(
            "its replay differs. A policy must not change the environment, or draw from its random state"
        )


if __name__ == "__main__":
    atexit.register(gc.freeze)
    given = json.loads(Path(sys.argv[1]).read_text())
    if given["libraries"]:  # The trial is not timed, and its imports leave no garbage worth the search.
        gc.set_threshold(100_000)
    asked_for = shut_out(given)
    for task in given["tasks"]:
        {"build": build, "play": play, "replay": replay}[task](given)
    if asked_for:  # It has done without, and so is not the policy that the user knows.
        sys.exit(f"{asked_for[0]} lies outside the bundle. Name it by a relative path")
