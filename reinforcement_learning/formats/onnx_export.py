"""Writing a learner's network as an ONNX file."""

import importlib.util
import logging
import warnings
from pathlib import Path

import torch

from reinforcement_learning.errors import KitError, first_line
from reinforcement_learning.formats.onnx_file import METADATA_KEY, OnnxDescription
from reinforcement_learning.storage import atomic_writer


def export_onnx(network: torch.nn.Module, description: OnnxDescription, path: Path) -> None:
    if not all(map(importlib.util.find_spec, ("onnx", "onnxscript"))):
        raise KitError("Exporting needs onnx and onnxscript. Install flatland-kit with its extra: [onnx].")
    inputs = {"observation": torch.zeros(2, description.observation["size"])}
    if description.recurrent_size:
        inputs["hidden"] = torch.zeros(2, description.recurrent_size)
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It lists the optional packages that it misses.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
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
    with atomic_writer(path) as file:
        file.write(model.SerializeToString())
