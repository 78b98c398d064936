"""Bringing what earlier releases stored into today's form. Files on disk are left as they are."""

from typing import Any

import numpy as np


def layout_from_version_1(layout: dict[str, Any]) -> dict[str, Any]:
    """Version 1 names no control: `route` had that of `signals` built in, and all others five actions."""
    if "name" not in layout:
        return layout
    control = "signals" if layout["actions"] == 3 else "five-actions"
    return {**layout, "control": {"name": control, "version": 1}}


def upgrade_checkpoint_from_version_1(contents: dict[str, Any]) -> None:
    contents["observation"] = layout_from_version_1(contents["observation"])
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
