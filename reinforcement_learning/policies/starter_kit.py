"""Reading the AIcrowd starter kit's DDDQN files, without running any code from them."""

import re
import warnings
from pathlib import Path
from typing import Any

import torch

from reinforcement_learning.errors import KitError, first_line
from reinforcement_learning.policies.checkpoint import Checkpoint

SUFFIXES = (".pth", ".local", ".target")
_PICKLED_CLASSES = (
    "reinforcement_learning.model.DuelingQNetwork",
    "model.DuelingQNetwork",
    "torch.nn.modules.linear.Linear",
)


def read_starter_checkpoint(path: Path) -> Checkpoint:
    local = path.with_name(f"{path.name}.local")
    tensors = _tensors_of(_load(local if not path.exists() and local.exists() else path))
    weights: dict[str, torch.Tensor] = {}
    widths: list[Any] = []
    for tower, suffix in (("value", "val"), ("advantage", "adv")):
        # fc3 is the head in older files, and a third hidden layer in later ones.
        layers = sorted(
            name[: -len(".weight")] for name in tensors if re.fullmatch(rf"fc\d_{suffix}\.weight", name)
        )
        if len(layers) < 3 or any(f"{layer}.bias" not in tensors for layer in layers):
            raise KitError(f"{path} holds no starter-kit DuelingQNetwork. Only its DDDQN files can be read.")
        for index, layer in enumerate(layers):
            weights |= {
                f"{tower}.{2 * index}.{part}": tensors[f"{layer}.{part}"] for part in ("weight", "bias")
            }
        widths = [
            tensors[f"{layers[0]}.weight"].shape[1],
            *(len(tensors[f"{layer}.bias"]) for layer in layers),
        ]
    config = {"hidden_size": widths[1]}
    if widths[1:-1] != [widths[1]] * 2:
        config["layer_sizes"] = ",".join(map(str, widths[1:-1]))
    return Checkpoint("dddqn", {"size": widths[0], "actions": widths[-1]}, config, weights)


def _load(path: Path) -> Any:
    # Empty classes stand in for the pickled modules, and torch's restricted loader fills in their attributes.
    stand_ins: list[Any] = [(type("StandIn", (), {}), name) for name in _PICKLED_CLASSES]
    try:
        with torch.serialization.safe_globals(stand_ins), warnings.catch_warnings():
            warnings.simplefilter(
                "ignore"
            )  # The legacy container stores source code, and finds ours differs.
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        refused = re.search(r"GLOBAL (\S+)", str(error))
        cause = f"it wants to run {refused[1]}" if refused else first_line(error)
        raise KitError(
            f"{path} is missing, damaged or no starter-kit DDDQN file ({cause}). Use another."
        ) from error


def _tensors_of(stored: Any) -> dict[str, torch.Tensor]:
    if not isinstance(stored, dict):
        stored = {
            f"{layer}.{part}": tensor
            for layer, module in getattr(stored, "_modules", {}).items()
            for part, tensor in getattr(module, "_parameters", {}).items()
        }
    return {str(name): value.detach() for name, value in stored.items() if isinstance(value, torch.Tensor)}
