"""An exported network, with the description in its metadata that makes it a POLICY."""

import importlib.util
import json
import logging
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from reinforcement_learning.common.files import write_bytes
from reinforcement_learning.errors import KitError, first_line
from reinforcement_learning.formats.layout import Layout, read_layout
from reinforcement_learning.formats.migrations import upgrade_layout

METADATA_KEY = "flatland-kit"
_VERSION = 4


@dataclass
class OnnxDescription:
    algorithm: str
    layout: Layout
    samples_actions: bool
    recurrent_size: int  # The width of `hidden`.
    remembers_actions: bool = False  # The player ends `next_hidden` with its action, one-hot.
    greedy: bool = False  # It has probabilities, and yet takes the likeliest action.
    # What it was trained with, if that is known.
    flatland: str | None = None
    rewards: str | None = None

    def text(self) -> str:
        values = {name: value for name, value in vars(self).items() if name != "layout"}
        return json.dumps({"format_version": _VERSION, "observation": self.layout.stored(), **values})

    @classmethod
    def parse(cls, text: str, path: Path) -> Self:
        values = json.loads(text)
        version = values.pop("format_version")
        if version not in range(1, _VERSION + 1):
            raise KitError(f"{path} has format version {version}. Upgrade flatland-kit.")
        values["layout"] = read_layout(upgrade_layout(values.pop("observation"), version))
        return cls(**values)


def export_onnx(network: Any, description: OnnxDescription, path: Path) -> None:
    import torch  # Playing an ONNX file needs none.

    if not all(map(importlib.util.find_spec, ("onnx", "onnxscript"))):
        raise KitError("Exporting needs onnx and onnxscript. Install flatland-kit with its extra: [onnx].")
    inputs = {"observation": torch.zeros(2, description.layout.size)}
    if description.recurrent_size:
        inputs["hidden"] = torch.zeros(2, description.recurrent_size)
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It lists the optional packages that it misses.
    with warnings.catch_warnings(action="ignore"):
        try:
            program = torch.onnx.export(
                network.eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=["scores", "next_hidden"][: len(inputs)],
                dynamic_shapes=tuple({0: batch} for _ in inputs),
                dynamo=True,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise KitError(
                f"torch cannot export this network ({first_line(error.__cause__ or error)}). "
                "Let no branch of it depend on values, or bundle the checkpoint itself."
            ) from error
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with the paths of the exporting machine.
    model.metadata_props.add(key=METADATA_KEY, value=description.text())
    write_bytes(path, model.SerializeToString())
