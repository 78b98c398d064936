"""What --resume keeps of a user's policy by itself: its attributes, as tensors and plain data."""

import random
import zlib
from collections import deque
from collections.abc import Collection
from enum import Enum
from itertools import islice
from logging import Logger
from pathlib import PurePath
from types import ModuleType
from typing import Any

import numpy as np
import torch

from reinforcement_learning.common.settings import Settings
from reinforcement_learning.common.user_code import module_files
from reinforcement_learning.errors import logger
from reinforcement_learning.learners.buffers.replay_buffer import ReplayBuffer
from reinforcement_learning.learners.registry import is_learner
from reinforcement_learning.policies.abilities import overrides
from reinforcement_learning.policies.classes import InParameters
from reinforcement_learning.policy import Policy

State = tuple[str, Any]  # A kind, and what is stored for it.

MOST_ITEMS = 20_000  # Of a list or a dict. More would take longer to save than to learn again.
_UNCHANGING = (Settings, InParameters, torch.device, torch.dtype, PurePath, ModuleType, Enum, range, Logger)
# By class: how to read its state, and how to set it.
_STATEFUL: dict[type, tuple[Any, Any]] = {
    ReplayBuffer: (ReplayBuffer.state, ReplayBuffer.restore),
    random.Random: (random.Random.getstate, random.Random.setstate),
    np.random.RandomState: (np.random.RandomState.get_state, np.random.RandomState.set_state),
    np.random.Generator: (
        lambda own: own.bit_generator.state,
        lambda own, state: setattr(own.bit_generator, "state", state),
    ),
    torch.Generator: (torch.Generator.get_state, torch.Generator.set_state),
}


def attributes_of(policy: Policy) -> State:
    return "attributes", _states_of(_attributes(policy), {id(policy)})


def restore_policy(policy: Policy, attributes: State | None, training_state: dict[str, Any]) -> None:
    """And name what begins anew. The policy's own `load_training_state` has the last word."""
    missing: list[tuple[str, Any, Any, int | None]] = []
    if attributes:
        _restore_inside(policy, attributes, "self", missing)
    policy.load_training_state(training_state)
    method = "training_state"
    keeps_more = policy.differs_in(method) if is_learner(policy) else overrides(policy, method)
    lost = [  # Its own methods may have restored these, which their traces show.
        name
        for name, holder, key, trace in missing
        if (not keeps_more if trace is None else trace != _trace(_members(holder).get(key)))
    ]
    if attributes is None and not keeps_more:  # An older file.
        kinds = ReplayBuffer | torch.optim.Optimizer
        lost = [f"self.{name}" for name, own in _attributes(policy).items() if isinstance(own, kinds)]
    if lost:
        names = f"{', '.join(lost[:8])} of {type(policy).__name__}"
        logger.warning(
            f"--resume cannot keep {names}. For that, define training_state and load_training_state."
        )


def _attributes(value: Any) -> dict[str, Any]:
    """A learner keeps its own. The device belongs to the machine."""
    own = (value.built_in_attributes or vars(value)) if is_learner(value) else ()
    return {name: inner for name, inner in vars(value).items() if name not in own and name != "device"}


def _members(value: Any) -> dict[Any, Any]:
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    return value if isinstance(value, dict) else getattr(value, "__dict__", {})


def _states_of(members: dict[Any, Any], seen: set[int]) -> dict[Any, State]:
    states = {key: _state_of(value, seen) for key, value in members.items()}
    return {key: state for key, state in states.items() if state}


def _state_of(value: Any, seen: set[int]) -> State | None:
    """None for what needs no keeping."""
    if isinstance(value, np.number | np.bool_):
        return "scalar", np.asarray(value)
    if _is_data(value):
        return "data", value.detach() if isinstance(value, torch.Tensor) else value
    if id(value) in seen or isinstance(value, _UNCHANGING):
        return None
    seen.add(id(value))
    if kind := next((kind for kind in _STATEFUL if isinstance(value, kind)), None):
        return "stateful", _STATEFUL[kind][0](value)
    if is_learner(value):
        state = None if value.evaluation_mode else value.training_state()
        return "learner", (value.weights(), state, _states_of(_attributes(value), seen))
    if hasattr(value, "load_state_dict") and not isinstance(value, type):
        state, inner = dict(value.state_dict()), _states_of(_plain_attributes(value), seen)
        return ("state_dict", (state, inner)) if _is_data(state) else ("lost", None)
    if isinstance(value, dict) and _is_data(dict(value)):
        return "contents", dict(value)
    if isinstance(value, deque | set) and _is_data(list(value)):
        return "contents", list(value)
    if isinstance(value, list | tuple | dict) and len(value) <= 100 and all(map(_is_key, _members(value))):
        return "items", _states_of(_members(value), seen)
    if _is_users(value) and hasattr(value, "__dict__") and not isinstance(value, list | dict | type):
        return "attributes", _states_of(_attributes(value), seen)
    return None if callable(value) else ("lost", _trace(value))


def _is_users(value: Any) -> bool:
    module = type(value).__module__
    return module in ("__main__", "types") or bool(module_files([module]))


def _plain_attributes(network: Any) -> dict[str, Any]:
    """Of the user's own layers, by their paths. `state_dict` has only tensors."""
    layers = network.named_modules() if isinstance(network, torch.nn.Module) else ()
    pairs = ((path, item) for path, layer in layers if _is_users(layer) for item in vars(layer).items())
    return {f"{path}.{name}": value for path, (name, value) in pairs if name[0] != "_" and name != "device"}


def _is_data(value: Any, depth: int = 0) -> bool:
    """Whether it comes back from a checkpoint as it was."""
    if type(value) in (list, tuple, dict):
        members = _members(value) if len(value) <= MOST_ITEMS and depth < 8 else {object(): None}
        return all(_is_key(key) and _is_data(inner, depth + 1) for key, inner in members.items())
    if type(value) is np.ndarray:
        is_numbers = value.dtype.kind in "biuf" and value.itemsize <= 8 and value.dtype.isnative
        return is_numbers or bool(value.dtype.names and not value.dtype.hasobject)
    if type(value) in (torch.Tensor, torch.nn.Parameter):
        return not (depth and value.requires_grad)  # An optimiser holds those, so they are set one by one.
    return isinstance(value, np.number | np.bool_) or _is_key(value)


def _is_key(value: Any) -> bool:
    is_plain = type(value) in (bool, int, float, str, type(None))
    return all(map(_is_key, value)) if type(value) is tuple else is_plain


def _trace(value: Any) -> int | None:
    """A checksum of a container's length, and of some of its items."""
    if not isinstance(value, Collection):
        return None
    items = islice(value.items() if isinstance(value, dict) else value, 0, None, len(value) // 64 + 1)
    return zlib.crc32(ascii([len(value), *items]).encode())


def _restore_inside(holder: Any, state: State, name: str, missing: list[Any]) -> None:
    members = _members(holder)
    for key, (kind, stored) in state[1].items():
        now, place = members.get(key), f"{name}.{key}" if state[0] == "attributes" else f"{name}[{key!r}]"
        if kind in ("data", "scalar"):
            _put(holder, key, now, stored[()] if kind == "scalar" else stored)
        elif kind == "lost" or now is None:  # It may be made only later.
            missing.append((place, holder, key, stored if kind == "lost" else None))
        elif kind == "stateful":
            next(restore for own, (_, restore) in _STATEFUL.items() if isinstance(now, own))(now, stored)
        elif kind == "state_dict":
            now.load_state_dict(stored[0])
            for path, inner in stored[1].items():
                layer, _, attribute = path.rpartition(".")
                _restore_inside(now.get_submodule(layer), ("attributes", {attribute: inner}), place, missing)
        elif kind == "contents":
            now.clear()
            (now.extend if isinstance(now, deque) else now.update)(stored)
        elif kind == "learner":
            now.load_weights(stored[0])
            if stored[1]:
                now.load_training_state(stored[1])
            _restore_inside(now, ("attributes", stored[2]), place, missing)
        else:
            _restore_inside(now, (kind, stored), place, missing)


def _put(holder: Any, key: Any, now: Any, stored: Any) -> None:
    """In place where that is possible, as an optimiser or a view may refer to the same memory."""
    if isinstance(now, torch.Tensor) and isinstance(stored, torch.Tensor):
        now.data = stored.to(now.device)
    elif isinstance(now, np.ndarray) and now.flags.writeable and _kind_of(now) == _kind_of(stored):
        now[...] = stored
    elif isinstance(holder, list):
        holder[key : key + 1] = [stored]
    elif not isinstance(holder, tuple):
        _members(holder)[key] = stored


def _kind_of(array: Any) -> tuple[Any, Any]:
    return getattr(array, "shape", None), getattr(array, "dtype", None)
