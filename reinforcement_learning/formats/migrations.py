"""Bringing what earlier releases stored into today's form. Files on disk are left as they are."""

from typing import Any

import numpy as np

_OWN_LOOP_DEFAULTS_1: dict[str, dict[str, float]] = {
    "dddqn": {"n_step": 1, "batch_size": 128, "update_every": 8, "buffer_min_size": 0},
    "ppo": {
        "rollout_size": 512,
        "batch_size": 128,
        "epochs": 4,
        "learning_rate": 1e-3,
        "entropy_coefficient": 0.02,
    },
}


def config_from_version_1(values: dict[str, Any]) -> dict[str, Any]:
    """A stored run goes on, or is repeated, with the algorithm that it began with."""
    earlier = {"popart": False} if "normalise_returns" in values else {}
    if "auxiliary_epochs" in values:
        earlier |= {"mix_rollouts": False, "separate_encoders": False}
    return earlier | values


def layout_from_version_1(layout: dict[str, Any]) -> dict[str, Any]:
    """Version 1 names no control: `route` had that of `signals` built in, and all others five actions."""
    if "name" not in layout:
        return layout
    control = "signals" if layout["actions"] == 3 else "five-actions"
    return {**layout, "control": {"name": control, "version": 1}}


def upgrade_checkpoint_from_version_1(contents: dict[str, Any]) -> None:
    contents["observation"] = layout_from_version_1(contents["observation"])
    config = contents["config"]
    if "auxiliary_epochs" in config:  # PPG's critic shared the policy's GRU.
        config["separate_encoders"] = not config.get("recurrent_size")
    if contents["totals"] is None:  # From a user's own loop, and stored as if the user had chosen them.
        for name, value in _OWN_LOOP_DEFAULTS_1.get(contents["algorithm"], {}).items():
            if config.get(name) == value:
                del config[name]
    collector = (contents["training"] or {}).get("collector", {})
    if "hired" in collector:
        collector["workers_started"] = collector.pop("hired")
    if "ledger" in collector:
        assembler = collector["assembler"] = collector.pop("ledger")
        assembler["pending"] = assembler.pop("accounts")
        for lane in collector["lanes"]:
            lane["control"] = lane.pop("builder")
        # One process never cuts a journey, and a journey that ended has no successor anyway.
        assembler["continues"] = np.ones(len(assembler["pending"]), bool)
