"""One set of settings out of the defaults, a loaded policy, a file and the flags."""

from pathlib import Path
from typing import Any

from reinforcement_learning.errors import KitError
from reinforcement_learning.policies.names import SHIPPED
from reinforcement_learning.scenarios.selection import DENSE, ECML_SUITES, OWN_TEST
from reinforcement_learning.settings import flag
from reinforcement_learning.training.config import BUDGETS

Values = dict[str, Any]

_EPISODES = ("suite", "envs", "tests", "evaluation_tests")
_MAY_CHANGE_ON_RESUME = (
    *BUDGETS, "ecml_folder", "device", "worker_device", "ray", "stragglers", "num_threads", "threads",
    "checkpoint_seconds", "keep_checkpoints", "final_levels",
)  # fmt: skip


def merge_settings(defaults: Values, loaded: Values, file: Values, flags: Values, resuming: bool) -> Values:
    """Later ones win. `loaded` holds the learner settings of --load-policy.

    A flag also displaces what it is an alternative to: a budget the file's budget, and a suite its episodes.
    """
    displaced: list[str] = []
    if any(name in flags for name in BUDGETS):
        displaced += BUDGETS
    if resuming:
        for name, value in flags.items():
            if value != (defaults | file)[name] and name not in _MAY_CHANGE_ON_RESUME:
                raise KitError(f"{flag(name)} cannot change on --resume. Start a new run with --load-policy.")
    elif "suite" in flags or "envs" in flags:
        displaced += [*_EPISODES, *OWN_TEST, "scene", *["rewards"] * (flags.get("suite") in ECML_SUITES)]
    elif any(name in flags for name in OWN_TEST) and file.get("suite") != DENSE:
        displaced += _EPISODES
    # The device belongs to the machine, and not to the policy.
    inherited = {name: value for name, value in loaded.items() if name != "device"}
    return (
        defaults | inherited | {name: value for name, value in file.items() if name not in displaced} | flags
    )


def with_paths_from(folder: Path, file: Values) -> Values:
    """A file's paths are relative to the folder that it is in."""
    paths = [
        name for name in ("envs", "ecml_folder", "restore_replay_buffer") if isinstance(file.get(name), str)
    ]
    if isinstance(file.get("load_policy"), str) and file["load_policy"] not in SHIPPED:
        paths.append("load_policy")
    return file | {name: str(folder / file[name]) for name in paths}
