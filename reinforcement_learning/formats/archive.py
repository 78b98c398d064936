"""Versioned files of tensors and plain data, which `torch.load(..., weights_only=True)` can read.

torch is imported only when a file is used, so that the planner and ONNX files play without it.
"""

import ast
import io
import pickle
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from reinforcement_learning.common.files import write_bytes
from reinforcement_learning.common.imports import import_quickly
from reinforcement_learning.errors import Damaged, KitError, first_line


def write_archive(path: Path, kind: str, version: int, contents: dict[str, Any]) -> None:
    import torch

    # Serialised first, because torch hides a full disk behind an error of its own.
    serialised = io.BytesIO()
    torch.save({"format": kind, "format_version": version, **_encode(contents)}, serialised)
    write_bytes(path, serialised.getbuffer())


def read_archive(path: Path, kind: str, newest_version: int) -> dict[str, Any]:
    torch = import_quickly("torch")
    if not path.is_file():
        raise KitError(f"{path} does not exist, or is no file. Check the path.")
    try:
        with zipfile.ZipFile(path) as container:  # torch does not verify the checksums that it writes.
            if damaged := container.testzip():
                raise ValueError(f"bad checksum in {damaged}")
    except Exception as error:
        with path.open("rb") as file:
            if not b"PK\x03\x04".startswith(start := file.read(4)) and any(start):
                raise Damaged(_foreign(path, kind)) from error
        raise Damaged(f"{path} is cut short or damaged ({first_line(error)}). Use another.") from error
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, pickle.UnpicklingError) as error:
        raise KitError(_foreign(path, kind)) from error
    if not isinstance(contents, dict) or contents.get("format") != kind:
        raise KitError(_foreign(path, kind))
    if contents.get("format_version") not in range(1, newest_version + 1):
        raise KitError(f"{path} has format version {contents.get('format_version')}. Upgrade flatland-kit.")
    return _decode(contents)


def _foreign(path: Path, kind: str) -> str:
    return f"{path} is no {kind}. Use one that the kit wrote, or load it in a class of your own."


def _encode(value: Any) -> Any:
    import torch

    if isinstance(value, np.ndarray):
        if value.dtype.names:  # With the names of its fields, so that a later version can add one.
            packed = torch.from_numpy(np.frombuffer(value.tobytes(), np.uint8).copy())
            fields = repr(np.lib.format.dtype_to_descr(value.dtype))
            return {"__packed__": packed, "fields": fields, "shape": list(value.shape)}
        return {"__array__": torch.from_numpy(value.copy())}
    if isinstance(value, dict):
        return {key: _encode(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_encode(inner) for inner in value)
    if isinstance(value, torch.Tensor):
        return value.cpu()
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_decode(inner) for inner in value)
    if not isinstance(value, dict):
        return value
    if "__array__" in value:
        return value["__array__"].numpy()
    if "__packed__" in value:
        records = np.frombuffer(value["__packed__"].numpy(), _record_type(value["fields"]))
        return records.reshape(value["shape"])
    return {key: _decode(inner) for key, inner in value.items()}


@cache
def _record_type(fields: str) -> np.dtype:
    return np.lib.format.descr_to_dtype(ast.literal_eval(fields))
