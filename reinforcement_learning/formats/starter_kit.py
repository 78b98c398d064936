"""Reading the AIcrowd starter kit's DDDQN files, without running any code from them."""

import collections
import pickle
import re
import warnings
import zipfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from reinforcement_learning.errors import KitError, first_line
from reinforcement_learning.formats.layout import Sizes

# All that it takes to rebuild tensors. torch resolves the names of storage types by itself.
_REAL = {
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("torch._utils", "_rebuild_tensor_v2"): torch._utils._rebuild_tensor_v2,
    ("torch._utils", "_rebuild_parameter"): torch._utils._rebuild_parameter,
}


class _StandIn:
    """Takes the place of every other class or function that a file names. It only keeps attributes."""

    dump_patches = False

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _REAL.get((module, name), _StandIn)


_INERT_PICKLE = SimpleNamespace(
    __name__="inert_pickle",
    Unpickler=_Unpickler,
    load=lambda file, **options: _Unpickler(file, **options).load(),
)


def read_starter_checkpoint(path: Path) -> tuple[Sizes, dict[str, Any], dict[str, Any]]:
    """Its sizes, its settings, and its weights under the names of our `DuelingQNetwork`."""
    local = path.with_name(f"{path.name}.local")
    tensors = _tensors_of(_load(local if not path.exists() and local.exists() else path))
    weights: dict[str, torch.Tensor] = {}
    for tower, suffix in (("value", "val"), ("advantage", "adv")):
        # fc3 is the head in older files, and a third hidden layer in later ones.
        matches = (re.fullmatch(rf"(fc\d_{suffix})\.weight", name) for name in tensors)
        layers = sorted(match[1] for match in matches if match)
        if len(layers) < 3 or any(f"{layer}.bias" not in tensors for layer in layers):
            raise KitError(f"{path} holds no starter-kit DuelingQNetwork. Only its DDDQN files can be read.")
        for index, layer in enumerate(layers):
            for part in ("weight", "bias"):
                weights[f"{tower}.{2 * index}.{part}"] = tensors[f"{layer}.{part}"]
        inputs = tensors[f"{layers[0]}.weight"].shape[1]
    *hidden, actions = (len(tensors[f"{layer}.bias"]) for layer in layers)
    config: dict[str, Any] = {"hidden_size": hidden[0]}
    if hidden != [hidden[0]] * 2:
        config["layer_sizes"] = ",".join(map(str, hidden))
    return Sizes(inputs, actions, tree_version=2), config, weights


def _load(path: Path) -> Any:
    """torch's own restricted loader cannot read whole modules in the legacy container."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as container:
                if any(name.endswith("constants.pkl") for name in container.namelist()):
                    raise ValueError("it is a TorchScript program")
        elif not path.read_bytes().startswith(pickle.PROTO):
            raise ValueError("it is in neither of torch's containers")
        # The legacy container checks source code against ours.
        with warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=False, pickle_module=_INERT_PICKLE)
    except Exception as error:
        raise KitError(
            f"{path} is missing, damaged or no DDDQN file ({first_line(error)}). Use another."
        ) from error


def _tensors_of(stored: Any) -> dict[str, torch.Tensor]:
    def part(module: Any, name: str) -> dict[str, Any]:
        state = getattr(module, "state", None)
        return state.get(name, {}) if isinstance(state, dict) else {}

    if not isinstance(stored, dict):
        stored = {
            f"{layer}.{name}": tensor
            for layer, module in part(stored, "_modules").items()
            for name, tensor in part(module, "_parameters").items()
        }
    return {str(name): value.detach() for name, value in stored.items() if isinstance(value, torch.Tensor)}
