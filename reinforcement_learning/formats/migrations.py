"""Bringing what earlier releases stored into today's form, while it is loaded. Files stay as they are."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

import numpy as np
from pydantic import BaseModel

from reinforcement_learning.common.imports import replaced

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
# Version 2 kept all of these in one record, `control`.
_PLAN_RECORDS = {
    "objective": "gap:headway toll:demand_weight delivery:non_arrival_cost haste margin margin_cost focus",
    "search": "early_waits greed most_labels:most_states",
    "counters": "rounds:iterations expansions random",
}
_KIT = "reinforcement_learning"
_MOVED_MODULES = {
    **{f"policies.{name}": f"learners.{name}" for name in ("dddqn", "dmc", "networks", "ppg", "ppo")},
    **{
        f"policies.{name}": f"learners.buffers.{name}"
        for name in ("hidden_states", "replay_buffer", "rollout")
    },
    **dict.fromkeys(["policies.hyperparameters", "learners.dddqn_config"], "learners.hyperparameters"),
    **dict.fromkeys(["policies.priorities", "learners.buffers.priorities"], "learners.buffers.replay_buffer"),
    **dict.fromkeys(["policies.moving_average", "learners.moving_average"], "learners.networks.actor_critic"),
    **dict.fromkeys(
        ["learners.encoders.encoder", "learners.encoders.attention"], "learners.networks.encoders"
    ),
    **dict.fromkeys(["per_train", "learners.own_loop"], "common.per_train"),
    "batches": "common.batches",
    "parts": "observations.parts",
}


def upgrade_config(values: dict[str, Any], version: int) -> dict[str, Any]:
    """A stored run goes on, or is repeated, with its first critic, reward, tree, control and files."""
    if version < 2 and "normalise_returns" in values:
        values.setdefault("popart", False)
    if version < 2 and "auxiliary_epochs" in values:
        values.setdefault("separate_encoders", False)
    if version < 3:
        values.pop("mix_rollouts", None)
    if version < 3 and "track_toll" in values:
        values = {"standing_cost": 0.0, "blame": 0.0, **values}
    if version < 3 and (values.get("observation") == "tree" or "max_depth" in values):
        values.setdefault("control", "five-actions")
        values.setdefault("tree_version", 1)
    if version < 4 and "track_toll" in values:
        values.setdefault("home_cost", 0.0)
    if version < 4 and "envs" in values:
        values.setdefault("held_out", 0.0)
    if version < 4:
        _versions_into_names(values)
    return values


def _versions_into_names(values: dict[str, Any]) -> None:
    tree, route, signals = (values.pop(f"{name}_version", None) for name in ("tree", "route", "signals"))
    wants_neighbours = "neighbours" in values or values.get("network") == "attention"
    observation = values.get("observation") or ("tree" if tree or "max_depth" in values else None)
    observation = observation or ("neighbours" if wants_neighbours else "route")
    if tree or route:
        values["observation"] = f"{observation}-v{tree or route}"
    if signals:
        control = "signals" if observation in ("route", "neighbours") else "decision-points"
        values["control"] = f"{values.get('control', control)}-v{signals}"


def upgrade_layout(layout: dict[str, Any], version: int) -> dict[str, Any]:
    """Version 1 names no control: `route` had that of `signals` built in, and all others five actions."""
    if version > 1 or "name" not in layout:
        return layout
    control = "signals" if layout["actions"] == 3 else "five-actions"
    return {**layout, "control": {"name": control, "version": 1}}


def upgrade_checkpoint(contents: dict[str, Any]) -> None:
    if contents["format_version"] < 2:
        _checkpoint_from_version_1(contents)
    if contents["format_version"] < 3:
        _checkpoint_from_version_2(contents)
    if contents["format_version"] < 4:
        contents |= {"derived": None, "arguments": {}}


def _checkpoint_from_version_1(contents: dict[str, Any]) -> None:
    contents |= {"observation": upgrade_layout(contents["observation"], 1), "flatland": None}
    config = contents["config"]
    if "auxiliary_epochs" in config:  # PPG's critic shared the policy's GRU.
        config["separate_encoders"] = not config.get("recurrent_size")
    if contents["totals"] is None:  # From a user's own loop, and stored as if the user had chosen them.
        for name, value in _OWN_LOOP_DEFAULTS_1.get(contents["algorithm"], {}).items():
            if config.get(name) == value:
                del config[name]
    if not contents["training"]:
        return
    training = contents["training"] = _with_records(contents["training"])
    if "optimisers" in training["policy"]:
        training["policy"].setdefault("hidden", np.zeros((0, 0), np.float32))
    collector = training["collector"]
    if "hired" in collector:
        collector["workers_started"] = collector.pop("hired")
    if "ledger" in collector:
        assembler = collector["assembler"] = collector.pop("ledger")
        assembler["pending"], collector["labels"] = assembler.pop("accounts"), None
        for env in collector["lanes"]:
            env["control"] = {**env.pop("builder"), "waits": np.zeros((), [("steps", "i4")])}
        # One process never cuts a trajectory, and one that ended has no successor anyway.
        assembler["continues"] = np.ones(len(assembler["pending"]), bool)


def _with_records(value: Any) -> Any:
    """Version 1 stored an array of records field by field."""
    if isinstance(value, list):
        return [_with_records(inner) for inner in value]
    if not isinstance(value, dict):
        return value
    if "__records__" not in value:
        return {key: _with_records(inner) for key, inner in value.items()}
    return _records({name: tensor.numpy() for name, tensor in value["__records__"].items()})


def _checkpoint_from_version_2(contents: dict[str, Any]) -> None:
    contents.setdefault("flatland", None)
    contents["config"] = {"network": "mlp", **upgrade_config(contents["config"], 2)}
    if "name" not in contents["observation"]:
        contents["observation"]["signals_version"] = 1
    if not contents["training"]:
        return
    policy, collector = contents["training"]["policy"], contents["training"]["collector"]
    if "proximal" in policy:  # Of PPO and PPG.
        _name_extras(policy["memory"]["columns"], policy.get("stored", []))
    if "lanes" in collector:
        collector["envs"], assembler = collector.pop("lanes"), collector["assembler"]
        assembler["pending"] = _renamed(assembler["pending"], journey_reward="episode_return")
        for env in collector["envs"]:
            if (spare := env["control"].get("spare_journeys")) is not None:
                env["control"]["spare_journeys"] = _renamed(spare, floor="lower_bound")
            for plan in (env["control"].get("plan", {}), env.get("teacher", {})):
                _split_plan_control(plan)


def _name_extras(memory: dict[str, Any], stored_rollouts: list[Any]) -> None:
    if (note := memory.pop("note", None)) is not None:
        memory["log_prob"], memory["hidden"] = note[:, 0], note[:, 1:]
    for batch, _ in stored_rollouts:
        if "note" in batch:
            batch["hidden"] = batch.pop("note")[:, 1:]


def _split_plan_control(plan: dict[str, Any]) -> None:
    if (control := plan.pop("control", None)) is None:
        return
    plan["journeys"] = _renamed(plan["journeys"], floor="lower_bound")
    for record, fields in _PLAN_RECORDS.items():
        names = [field.split(":") for field in fields.split()]
        plan[record] = _records({name[-1]: control[name[0]] for name in names})


def _records(fields: dict[str, np.ndarray]) -> np.ndarray:
    layout = [(name, field.dtype, field.shape[1:]) for name, field in fields.items()]
    return np.rec.fromarrays(list(fields.values()), dtype=layout)


def _renamed(records: np.ndarray, **new_names: str) -> np.ndarray:
    return _records({new_names.get(name, name): records[name] for name in records.dtype.names or ()})


@contextmanager
def old_pickles() -> Iterator[None]:
    """In here, the kit's learners, networks and buffers load from pickles that an earlier release wrote.

    A user's `save` may pickle them whole. A pickle names each class's module, and holds its attributes.
    """
    aliases = {f"{_KIT}.{old}": import_module(f"{_KIT}.{new}") for old, new in _MOVED_MODULES.items()}
    settings, ppo, networks = (
        import_module(f"{_KIT}.learners.{name}") for name in ("hyperparameters", "ppo", "networks")
    )
    upgrades = [
        (settings.Hyperparameters, "__setstate__", _set_config_state),
        (settings.Hyperparameters, "from_values", classmethod(lambda kind, values: kind.parse(values))),
        (ppo.PPOAgent, "__setstate__", _set_ppo_state),
        (networks.ActorCritic, "__setstate__", _set_network_state),
        (networks.ActionScorer, "__setstate__", _set_network_state),
        (
            import_module(f"{_KIT}.policy"),
            "Preferences",
            import_module(f"{_KIT}.learners.sampling").Preferences,
        ),
    ]
    with ExitStack() as stack:
        for upgrade in upgrades:
            stack.enter_context(replaced(*upgrade, may_be_new=True))
        for name in aliases.keys() - sys.modules.keys():
            sys.modules[name] = aliases[name]
            stack.callback(sys.modules.pop, name)
        yield


def _set_config_state(config: Any, state: dict[str, Any]) -> None:
    """Settings were dataclasses."""
    BaseModel.__setstate__(config, state if "__dict__" in state else config.parse(state).__getstate__())


def _set_ppo_state(learner: Any, state: dict[str, Any]) -> None:
    vars(learner).update(state)
    if not learner.evaluation_mode:
        _name_extras(learner.memory.columns, state.get("stored", []))


def _set_network_state(network: Any, state: dict[str, Any]) -> None:
    """The first release had no encoders."""
    import_module("torch").nn.Module.__setstate__(network, state)
    if "encoder" not in state["_modules"]:
        encoders = import_module(f"{_KIT}.learners.networks.encoders")
        network.encoder = encoders.Encoder(encoders.Inputs.flat(len(network.observations.mean)))
        if "actor" in state["_modules"]:
            network.critic_encoder, network.critic_recurrent = network.encoder, None
            network.recurrent_size = network.recurrent.hidden_size if network.recurrent else 0
        else:
            network.history = None
