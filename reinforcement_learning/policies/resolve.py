"""From the name of a POLICY to the policy and its observation builder."""

import inspect
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reinforcement_learning.errors import KitError, notify, suggestion
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.observations.registry import builder_for, describe_layout, new_builder
from reinforcement_learning.policies.choice import PolicyChoice
from reinforcement_learning.policies.hyperparameters import Hyperparameters
from reinforcement_learning.policies.onnx_policy import OnnxPolicy
from reinforcement_learning.policy import Policy
from reinforcement_learning.railway.env_files import MOST_TRAINS
from reinforcement_learning.user_code import import_class

if TYPE_CHECKING:
    from reinforcement_learning.policies.checkpoint import Checkpoint

# By module and class, so that torch is imported only for a policy that needs it.
LEARNERS = {
    "ppo": "policies.ppo:PPOAgent",
    "dddqn": "policies.dddqn:DDDQNPolicy",
    "ppg": "policies.ppg:PPGAgent",
    "dmc": "policies.dmc:DMCPolicy",
}
BUILT_IN = {
    "planner": "planning.planner:Planner",
    "shortest-path": "policies.baselines:ShortestPathPolicy",
    "random": "policies.baselines:RandomPolicy",
}
SHIPPED = (*LEARNERS, "ppo-ecml")


def resolve(choice: PolicyChoice) -> tuple[Policy, Builder]:
    """A policy that is ready to play."""
    path = checkpoint_path(choice.name)
    if path and path.suffix.lower() == ".onnx":
        exported = OnnxPolicy(path)
        return exported, builder_for(
            exported.description["observation"], str(path), choice.observation, choice.max_depth
        )
    if path:
        checkpoint = read_checkpoint(path)
        builder = checkpoint_builder(checkpoint, path, choice.observation, choice.max_depth)
        policy_class = find_class(checkpoint.algorithm, LEARNERS)
        config = config_type(policy_class).from_values(
            {**checkpoint.config, "device": choice.device}, str(path)
        )
        policy = construct(policy_class, builder, config, evaluation_mode=True)
        checkpoint.load_into(policy, path)
        return policy, builder
    policy_class = find_class(choice.name, BUILT_IN)
    builder = default_builder(policy_class, choice.observation, choice.max_depth)
    config = config_type(policy_class)(device=choice.device)
    budgets = {name: getattr(choice, name) for name in ("plan_rounds", "repair_rounds", "plan_seconds")}
    return construct(policy_class, builder, config, evaluation_mode=True, **budgets), builder


def shipped_folder() -> Path:
    """Inside the package when it is installed from a wheel, and beside it in a clone."""
    package = Path(__file__).parent.parent
    return package / "checkpoints" if (package / "checkpoints").is_dir() else package.parent / "checkpoints"


def checkpoint_path(name: str) -> Path | None:
    """None for a built-in name or a class. A run folder means its best checkpoint."""
    path = Path(name)
    if name in BUILT_IN:
        return None
    if name in SHIPPED:
        if (path / "config.toml").exists():
            shipped = shipped_folder() / f"{name}.pt"
            raise KitError(
                f"{name} is both a run folder here and a shipped checkpoint. Write ./{name} or {shipped}."
            )
        return shipped_folder() / f"{name}.pt"
    if path.is_dir() and (path / "config.toml").exists():
        return path / "best.pt"
    if path.is_file():
        return path
    looks_like_a_file = "/" in name or "\\" in name or (bool(path.suffix) and ":" not in name)
    return path if looks_like_a_file else None


def read_checkpoint(path: Path) -> "Checkpoint":
    """One of ours, or one of the starter kit's."""
    from reinforcement_learning.policies import checkpoint, starter_kit

    if path.suffix.lower() in starter_kit.SUFFIXES and not checkpoint.is_ours(path):
        return starter_kit.read_starter_checkpoint(path)
    return checkpoint.Checkpoint.read(path)


def checkpoint_builder(
    checkpoint: "Checkpoint", path: Path, observation: str | None, max_depth: int | None
) -> Builder:
    layout = checkpoint.observation
    if "name" in layout:
        return builder_for(layout, str(path), observation, max_depth)
    # From the starter kit, or from a user's own loop, where a policy is not told its builder.
    if observation or max_depth:
        candidates = [new_builder(observation or "tree", max_depth)]
    else:
        candidates = [new_builder("route"), *(new_builder("tree", depth) for depth in (1, 2, 3))]
    for builder in candidates:
        if (builder.size, builder.action_count) == (layout["size"], layout["actions"]):
            if not observation:
                notify(f"{path} names no observation. By its size it is {describe_layout(builder.layout())}.")
            return builder
    raise KitError(
        f"{path} takes {layout['size']} values and has {layout['actions']} actions, which does not fit "
        f"{' or '.join(describe_layout(builder.layout()) for builder in candidates)}. "
        "Name its builder with --observation."
    )


def find_class(name: str, known: dict[str, str]) -> type[Policy]:
    if name in known:
        module, class_name = known[name].split(":")
        return getattr(import_module(f"reinforcement_learning.{module}"), class_name)
    if ":" in name:
        return import_class(name, Policy)
    names, others = (list(known), "") if known is LEARNERS else ([*known, *SHIPPED], "a checkpoint file ")
    raise KitError(
        f"Unknown policy {name!r}.{suggestion(name, names)} "
        f"Choose {', '.join(names)}, {others}or module:Class."
    )


def default_builder(policy_class: type[Policy], observation: str | None, max_depth: int | None) -> Builder:
    if policy_class.observation_is_fixed:
        return new_builder(policy_class.observation)
    if observation == "state":
        raise KitError("The state observation is the planner's own. Choose route, tree or module:Class.")
    return new_builder(observation or ("tree" if max_depth else policy_class.observation), max_depth)


def config_type(policy_class: type[Policy]) -> type[Hyperparameters]:
    """A class that has no settings of its own, but asks for `in_parameters`, gets the starter kit's."""
    if hasattr(policy_class, "config_type"):
        return policy_class.config_type
    if "in_parameters" in inspect.signature(policy_class).parameters:
        return config_type(find_class("dddqn", LEARNERS))
    return Hyperparameters


def construct(
    policy_class: type[Policy],
    builder: Builder,
    config: Hyperparameters,
    evaluation_mode: bool,
    **more: Any,
) -> Policy:
    """Pass the constructor those arguments that it asks for by name."""
    offered: dict[str, Any] = {
        "state_size": builder.size,
        "action_size": builder.action_count,
        "in_parameters": config,
        "evaluation_mode": evaluation_mode,
        "num_agents": MOST_TRAINS,
        "departure_feature": builder.departure_feature,
        **more,
    }
    arguments = {}
    for name, parameter in inspect.signature(policy_class).parameters.items():
        if name in offered:
            arguments[name] = offered[name]
        elif parameter.kind is parameter.VAR_KEYWORD:  # It passes them on to its parent.
            parent = inspect.signature(policy_class.__mro__[1]).parameters
            arguments |= {name: value for name, value in offered.items() if name in parent}
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            raise KitError(
                f"{policy_class.__name__} needs an argument {name!r}. Give it a default, "
                f"or use these names: {', '.join(offered)}."
            )
    return policy_class(**arguments)
