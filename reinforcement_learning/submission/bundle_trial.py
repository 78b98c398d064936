"""A script that plays one episode in a bundle's folder, with other packages and files hidden from it."""

import importlib
import itertools
import json
import os
import sys
from pathlib import Path
from typing import Any


def play(
    hidden_modules: list[str], entry: str, hidden_files: list[str], env_file: str | None, steps: int | None
) -> None:
    def hide_files(event: str, arguments: tuple[Any, ...]) -> None:
        opens_a_path = event == "open" and isinstance(arguments[0], str | Path)
        if opens_a_path and os.path.realpath(arguments[0]) in hidden_files:
            raise FileNotFoundError(f"{arguments[0]} lies outside the bundle. Name it by a relative path")

    sys.addaudithook(hide_files)
    # Without the folders that editable installs have added.
    installed = [place for place in sys.path if place.startswith(sys.base_prefix) or "-packages" in place]
    sys.path[:] = [os.getcwd(), *installed]
    own = {path.stem for path in Path().iterdir()}
    sys.modules.update(dict.fromkeys(set(hidden_modules) - own))  # type: ignore[arg-type]

    submission = importlib.import_module(entry)
    # No search, as it runs uncompiled.
    os.environ["FLATLAND_KIT_LOOKAHEAD"] = ""
    if os.environ["FLATLAND_KIT_POLICY"] == "planner":
        os.environ.update(FLATLAND_KIT_PLAN_ROUNDS="0", FLATLAND_KIT_REPAIR_ROUNDS="0")
    policy = submission.SubmissionPolicy()  # The kit's own policies play an episode here, to warm up.

    from flatland.envs.persistence import RailEnvPersister

    from reinforcement_learning.scenarios.suites import trial_env

    if steps != 0:
        env = RailEnvPersister.load_new(env_file)[0] if env_file else trial_env()
        for _ in itertools.islice(itertools.count(), steps):
            if env.step(policy.act_many(env.get_agent_handles(), [env]))[2]["__all__"]:
                break


if __name__ == "__main__":
    play(*json.load(sys.stdin))
