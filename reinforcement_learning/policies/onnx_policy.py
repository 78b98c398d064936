"""An exported network as a policy. It needs onnxruntime, and no torch."""

from pathlib import Path
from typing import Any

import numpy as np

from reinforcement_learning.common.batches import Decisions
from reinforcement_learning.errors import KitError, first_line
from reinforcement_learning.formats.onnx_file import METADATA_KEY, OnnxDescription
from reinforcement_learning.learners.buffers.hidden_states import HiddenStates
from reinforcement_learning.learners.sampling import Preferences, epsilon_greedy, masked_softmax, sample
from reinforcement_learning.policy import Policy


class OnnxPolicy(Policy):
    def __init__(self, path: Path) -> None:
        try:
            import onnxruntime
        except ImportError as error:
            raise KitError(
                f"{path} needs onnxruntime. Install flatland-kit with its extra: [onnx]."
            ) from error
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
            text = self._session.get_modelmeta().custom_metadata_map[METADATA_KEY]
        except Exception as error:
            raise KitError(
                f"{path} is missing, damaged or not ours ({first_line(error)}). Use flatland-kit export."
            ) from error
        self.description = OnnxDescription.parse(text, path)
        self.samples_actions = self.description.samples_actions
        self.hidden = HiddenStates(self.description.recurrent_size)
        self.reseed(0)

    def reseed(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def reset(self, env: Any = None) -> None:
        self.hidden.clear()

    def release_slots(self, slots: slice) -> None:
        self.hidden.clear(slots)

    def outputs(self, observation: np.ndarray, hidden: np.ndarray) -> list[np.ndarray]:
        inputs = {"observation": observation, **({"hidden": hidden} if hidden.shape[1] else {})}
        return self._session.run(None, inputs)

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        scores, *next_hidden = self.outputs(decisions.observation, self.hidden.read(decisions.slot))
        if self.samples_actions:
            self.preferences = Preferences("probability", masked_softmax(scores, decisions.mask))
        else:
            self.preferences = Preferences("value", scores)
        if self.samples_actions and not self.description.greedy:
            actions = sample(self.preferences.values, self._random)
        else:
            actions = epsilon_greedy(scores, decisions.mask, eps, self._random)
        if next_hidden:
            taken = np.eye(scores.shape[1])[actions] if self.description.remembers_actions else None
            self.hidden.write(decisions.slot, next_hidden[0], taken)
        return actions
