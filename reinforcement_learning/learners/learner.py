"""What the built-in learners share: a network, optimisers, and files."""

import copy
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from reinforcement_learning.batches import Decisions, Transitions
from reinforcement_learning.errors import KitError, first_line
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.learners import distributed
from reinforcement_learning.learners.buffers.rollout import Rollout
from reinforcement_learning.learners.hyperparameters import Hyperparameters
from reinforcement_learning.learners.own_loop import OwnLoopMethods
from reinforcement_learning.learners.sampling import epsilon_greedy
from reinforcement_learning.observations.builder import Builder
from reinforcement_learning.per_train import is_per_train
from reinforcement_learning.policy import Preferences


class Learner(OwnLoopMethods):
    """A subclass defines `_new_network`, `_prepare_to_learn` and `_learn`. `torch.manual_seed` seeds it."""

    algorithm: ClassVar[str]
    config_type: ClassVar[type[Hyperparameters]]
    samples_actions: ClassVar[bool] = False  # The network gives logits, not values.

    def __init__(
        self, state_size: int, action_size: int, in_parameters: Any = None, evaluation_mode: bool = False
    ) -> None:
        self.state_size, self.action_size, self.evaluation_mode = state_size, action_size, evaluation_mode
        self.config = self.config_type.from_object(in_parameters)
        self.device = _usable_device(self.config.device)
        self.network = self._new_network().to(self.device)
        self.random = np.random.default_rng(int(torch.randint(2**62, ())))
        self.progress = self.loss = 0.0
        self._metrics: dict[str, float] = {}
        self._optimisers: list[torch.optim.Adam] = []
        if not evaluation_mode:
            self._prepare_to_learn()

    @classmethod
    def for_builder(cls, builder: Builder, config: Hyperparameters, evaluation_mode: bool) -> Self:
        return cls(builder.size, builder.action_count, in_parameters=config, evaluation_mode=evaluation_mode)

    def _new_network(self) -> nn.Module:
        raise NotImplementedError

    def _prepare_to_learn(self) -> None:
        """Make the optimisers and buffers, which a policy that only plays does without."""
        raise NotImplementedError

    def _adam(
        self, network: nn.Module, rate: float, betas: tuple[float, float] = (0.9, 0.999)
    ) -> torch.optim.Adam:
        self._optimisers.append(torch.optim.Adam(network.parameters(), rate, betas, eps=1e-5, fused=True))
        return self._optimisers[-1]

    def _decayed(self, value: float) -> float:
        """Falls in a line to a twentieth, over the budget."""
        return value * (1 - 0.95 * self.progress)

    def _choose(self, decisions: Decisions, eps: float) -> np.ndarray:
        self.preferences = Preferences("value", self._outputs(decisions.observation)[0])
        return epsilon_greedy(self.preferences.values, decisions.mask, eps, self.random)

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        if is_per_train(self, "act"):
            return super().act_batch(decisions, eps)
        return self._choose(decisions, eps)

    def step_batch(self, transitions: Transitions) -> None:
        if is_per_train(self, "step"):
            super().step_batch(transitions)
        elif not self.evaluation_mode:
            self._learn(self._completed(transitions))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def _outputs(self, *inputs: np.ndarray) -> list[np.ndarray]:
        with torch.inference_mode():
            outputs = self.network(*map(self._tensor, inputs))
            return [output.cpu().numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]

    def _gradient_step(self, loss: Tensor, optimiser: torch.optim.Optimizer, max_norm: float) -> None:
        optimiser.zero_grad()
        loss.backward()
        parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
        distributed.average_gradients(parameters)
        norm = nn.utils.clip_grad_norm_(parameters, max_norm or float("inf"), foreach=True)
        if not norm.isfinite():  # Checked before the step, so that the weights stay sound.
            raise KitError("The loss is NaN or infinite. Lower --learning-rate, or check the rewards.")
        optimiser.step()
        self.loss = loss.item()

    @property
    def awaits_first_update(self) -> bool:  # type: ignore[override]
        return not any(optimiser.state for optimiser in self._optimisers)

    @property
    def shares_gradients(self) -> bool:  # type: ignore[override]
        return self.works_in_batches

    def reseed(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)

    def set_progress(self, fraction: float) -> None:
        self.progress = fraction

    def metrics(self) -> dict[str, float]:
        return {"loss": self.loss, **self._metrics}

    def for_evaluation(self) -> Self:
        player = copy.copy(self)
        player.evaluation_mode = True
        player.reseed(0)
        return player

    def weights(self) -> dict[str, Any]:
        return dict(self.network.state_dict())

    def load_weights(self, weights: dict[str, Any]) -> None:
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise ValueError("some weights are NaN or infinite")
        self.network.load_state_dict(weights)

    def training_state(self) -> dict[str, Any]:
        return {
            "optimisers": [optimiser.state_dict() for optimiser in self._optimisers],
            "random": self.random.bit_generator.state,
        }

    def load_training_state(self, state: dict[str, Any]) -> None:
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        self.random.bit_generator.state = state["random"]

    def save(self, filename: str | Path) -> None:
        sizes = {"size": self.state_size, "actions": self.action_size}
        Checkpoint(self.algorithm, sizes, self.config.plain(), self.weights()).write(Path(filename))

    def load(self, filename: str | Path) -> None:
        Checkpoint.read(Path(filename)).load_into(self, Path(filename))


class RolloutLearner(Learner):
    """Updates whenever `config.rollout_size` transitions have come in. A subclass defines `_update`."""

    def _prepare_to_learn(self) -> None:
        self.rollout = Rollout()

    def _learn(self, transitions: Transitions) -> None:
        self.rollout.add(transitions)
        if distributed.all_reduce_min(self.rollout.fresh) >= self.config.rollout_size:
            self._update()

    def update(self) -> None:
        """Learn now from the transitions collected so far."""
        if self.rollout.fresh:
            self._update()

    def _update(self) -> None:
        raise NotImplementedError

    def training_state(self) -> dict[str, Any]:
        return {**super().training_state(), "rollout": self.rollout.state()}

    def load_training_state(self, state: dict[str, Any]) -> None:
        super().load_training_state(state)
        self.rollout.restore(state["rollout"])


def mean_of_reports(reports: list[dict[str, Tensor]]) -> dict[str, float]:
    names = reports[0] if reports else ()
    return {name: torch.stack([report[name] for report in reports]).mean().item() for name in names}


def _usable_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise KitError(
            f"torch cannot use the device {name!r} ({first_line(error)}). Use --device cpu."
        ) from error
