"""The starter kit's training flags that have no twin among ours, put in our terms."""

from typing import Any

from reinforcement_learning.common.files import TRUTH
from reinforcement_learning.errors import KitError, logger

SHORT_FLAGS = {"-n": "--n-episodes", "-t": "--training-env-config", "-e": "--evaluation-env-config"}
_CONFIGS = {"training_env_config": "tests", "evaluation_env_config": "evaluation_tests"}
_ONLY_DDDQN = {"tau", "update_every", "buffer_min_size", "restore_replay_buffer", "save_replay_buffer"}


def in_our_terms(given: dict[str, Any]) -> dict[str, Any]:
    flags = {_CONFIGS.get(name, name): value for name, value in given.items()}
    for name in ("load_policy", "restore_replay_buffer"):
        if flags.get(name) == "":  # The starter kit's way of saying "none".
            del flags[name]
    if "use_gpu" in flags:
        value = str(flags.pop("use_gpu")).lower()
        if value not in TRUTH:
            raise KitError(f"--use_gpu cannot be {value!r}. Write True or False.")
        if "device" not in given or list(given).index("device") < list(given).index("use_gpu"):
            flags["device"] = "cuda" if TRUTH[value] else "cpu"

    names_a_config = bool(_CONFIGS.keys() & given.keys())
    if names_a_config and not flags.keys() & {"suite", "envs", "resume"}:
        flags = {"suite": "starter", "tests": "0", "evaluation_tests": "0"} | flags
    chooses_policy = flags.keys() & {"policy", "load_policy", "config", "resume"}
    if not chooses_policy and (names_a_config or _ONLY_DDDQN & flags.keys()):
        logger.warning(
            "These are the starter kit's flags, so the algorithm is its dddqn. --policy chooses another."
        )
        flags["policy"] = "dddqn"
    return flags
