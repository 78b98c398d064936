"""Writing a learner's network as an ONNX file that is a POLICY in its own right."""

import importlib.util
import json
import logging
import warnings
from pathlib import Path

import torch

from reinforcement_learning.errors import KitError
from reinforcement_learning.policies.choice import PolicyChoice
from reinforcement_learning.policies.learner import Learner
from reinforcement_learning.policies.onnx_policy import FORMAT_VERSION, METADATA_KEY
from reinforcement_learning.policies.resolve import LEARNERS, find_class, resolve
from reinforcement_learning.storage import atomic_writer


def export_onnx(choice: PolicyChoice, path: Path) -> None:
    policy, builder = resolve(choice)
    # A subclass may act in ways that its network does not show.
    if not isinstance(policy, Learner) or type(policy) is not find_class(policy.algorithm, LEARNERS):
        raise KitError(
            f"{choice.name} cannot be exported: only {', '.join(LEARNERS)} checkpoints can. Bundle it."
        )
    if not all(map(importlib.util.find_spec, ("onnx", "onnxscript"))):
        raise KitError("Exporting needs onnx and onnxscript. Install flatland-kit with its extra: [onnx].")
    recurrent_size = getattr(policy.config, "recurrent_size", 0)
    inputs = {"observation": torch.zeros(2, builder.size)}
    if recurrent_size:
        inputs["hidden"] = torch.zeros(2, recurrent_size)
    batch = torch.export.Dim("batch")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It lists the optional packages that it misses.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            policy.network.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=["scores", "next_hidden"][: len(inputs)],
            dynamic_shapes=tuple({0: batch} for _ in inputs),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    description = {
        "format_version": FORMAT_VERSION,
        "algorithm": policy.algorithm,
        "observation": builder.layout(),
        "samples_actions": policy.samples_actions,
        "recurrent_size": recurrent_size,
    }
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # Stack traces, with the paths of the exporting machine.
    model.metadata_props.add(key=METADATA_KEY, value=json.dumps(description))
    with atomic_writer(path) as file:
        file.write(model.SerializeToString())
