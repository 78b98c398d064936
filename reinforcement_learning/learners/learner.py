"""What the built-in learners share: a network, optimisers, hidden states, and files.

Each learner's file has its algorithm, from the top: `make_network`, `_act`, `take_in`, `_update`, `loss_of`.
"""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from reinforcement_learning.common.batches import Decisions, Transitions
from reinforcement_learning.common.code_copies import code_beside
from reinforcement_learning.common.kept_code import name_for, offer_code, pinned, write_code
from reinforcement_learning.common.per_train import LearnerCalls, goes_train_by_train
from reinforcement_learning.common.user_code import is_pinned
from reinforcement_learning.errors import KitError, first_line
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.formats.layout import Layout, Sizes
from reinforcement_learning.learners import distributed
from reinforcement_learning.learners.buffers.hidden_states import HiddenStates
from reinforcement_learning.learners.buffers.rollout import Rollout
from reinforcement_learning.learners.constructors import construct_policy, constructor_settings
from reinforcement_learning.learners.hyperparameters import Hyperparameters, network_class
from reinforcement_learning.learners.networks.compiled_actor import CompiledActor
from reinforcement_learning.learners.networks.encoders import Inputs
from reinforcement_learning.learners.sampling import Preferences
from reinforcement_learning.observations.parts import Parts, unnamed
from reinforcement_learning.policy import Policy

Arrays = dict[str, np.ndarray]


class Extras:
    """What a learner keeps from acting, for its update. The arrays travel side by side in a `note`."""

    def __init__(self, **shapes: tuple[int, ...]) -> None:
        """Each has one number for a row, with the shape (), or one vector."""
        self._columns: dict[str, int | slice] = {}
        self.size = 0
        for name, shape in shapes.items():
            start, self.size = self.size, self.size + math.prod(shape)
            self._columns[name] = slice(start, self.size) if shape else start

    def of(self, note: np.ndarray) -> Arrays:
        """As views, which can be written to."""
        return {name: note[:, columns] for name, columns in self._columns.items()}


class Learner(Policy):
    """A subclass defines the methods that raise here. `torch.manual_seed` seeds it."""

    algorithm: ClassVar[str]
    config_type: ClassVar[type[Hyperparameters]]
    samples_actions: ClassVar[bool] = False
    remembers_actions: ClassVar[bool] = False  # A hidden state ends with the action taken, one-hot.
    preferences: Preferences | None = None
    compiled_actor: CompiledActor | None = None
    data_is_stale = False  # Transitions may be a whole update old, as from workers.
    # One that is made from two sizes learns these from a file or an environment.
    layout: Layout | None = None
    trained_rewards: str | None = None
    derived: list[str] | None = None  # The settings that the user did not choose.
    built_in_attributes: set[str] | None = None
    given_arguments: dict[str, Any] | None = None  # Of a subclass's constructor.

    def __init__(
        self,
        state_size: int,
        action_size: int,
        in_parameters: Any = None,
        evaluation_mode: bool = False,
        parts: Parts | None = None,
    ) -> None:
        of_subclass = set(vars(self))
        self.state_size, self.action_size, self.evaluation_mode = state_size, action_size, evaluation_mode
        self.parts = parts or unnamed(state_size)
        self.config = in_parameters
        if not isinstance(in_parameters, self.config_type):
            given = self.config_type.given_in(in_parameters)
            self.config = self.config_type.parse(self.config_type.own_loop_defaults | given)
            self.derived = sorted(self.config.plain().keys() - given.keys())
        self.device = _usable_device(self.config.device)
        inputs = Inputs(
            state_size, self.parts, network_class(self.config.network), self.config.network_options()
        )
        before = set(vars(self))
        self.network = self.make_network(inputs).to(self.device).eval()
        of_subclass |= vars(self).keys() - {*before, "network"}
        self.random = np.random.default_rng(int(torch.randint(2**62, ())))
        self.hidden, self.note_size = HiddenStates(self.hidden_width), self.extras.size
        self.rollout = Rollout()
        self.progress = self.loss = 0.0
        self._metrics: dict[str, float] = {}
        self._logged: dict[str, list[Tensor]] = {}
        self._optimisers: list[torch.optim.Adam] = []
        self._calls = LearnerCalls(self)
        if not evaluation_mode:
            self._prepare_optimisers()
            self._prepare_buffers()
        # `training_state` keeps these, and --resume the others.
        self.built_in_attributes = {*vars(self), *dir(self._built_in_class())} - of_subclass

    @classmethod
    def from_layout(
        cls, layout: Layout, config: Any, arguments: dict[str, Any], evaluation_mode: bool
    ) -> Self:
        """As the kit makes one. A subclass's constructor gets those arguments that it names."""
        learner = construct_policy(cls, layout, config, arguments, evaluation_mode)
        if len(layout.parts) > 1 and learner.parts != layout.parts:
            raise KitError(
                f"{layout.observation} has several parts. Let {cls.__name__} take `parts`, and pass that on."
            )
        learner.layout, learner.given_arguments = layout, arguments
        if learner.is_built_in and CompiledActor.fits(learner.network):  # Nobody will replace a layer.
            learner.compiled_actor = CompiledActor(learner.network)
        return learner

    def make_network(self, inputs: Inputs) -> nn.Module:
        raise NotImplementedError

    def _prepare_optimisers(self) -> None:
        """And any copies of the network. A policy that only plays does without these, and the buffers."""
        raise NotImplementedError

    def _prepare_buffers(self) -> None:
        raise NotImplementedError

    def _act(self, decisions: Decisions, eps: float) -> tuple[np.ndarray, Arrays]:
        """The actions, and the extras by name."""
        raise NotImplementedError

    def take_in(self, transitions: Transitions) -> None:
        """Keep these, and update when that is due."""
        raise NotImplementedError

    @property
    def hidden_width(self) -> int:
        """Of what the network carries from one of a train's decisions to its next."""
        return 0

    @cached_property
    def extras(self) -> Extras:
        return Extras()

    def act(self, handle: int, state: Any, eps: float = 0.0, mask: Any = None) -> int:
        """As `Policy.act`. `mask` says which actions are legal."""
        return self._per_train().act(handle, state, eps, mask)

    def step(
        self,
        handle: int,
        state: Any,
        action: int,
        reward: float,
        next_state: Any,
        done: bool,
        mask: Any = None,
        next_mask: Any = None,
    ) -> None:
        """As `Policy.step`. It continues a train's trajectory if `state` is its last `next_state`."""
        if not self.evaluation_mode:
            self._per_train().step(handle, state, action, reward, next_state, done, mask, next_mask)

    def act_batch(self, decisions: Decisions, eps: float = 0.0) -> np.ndarray:
        self.check_size(decisions.observation)
        if decisions.layout and not self.evaluation_mode and decisions.layout.size == self.state_size:
            self.layout = decisions.layout
        if goes_train_by_train(type(self), "act"):
            return self._per_train().act_batch(decisions, eps)
        return self.choose(decisions, eps) if len(decisions.slot) else np.zeros(0, np.int64)

    def step_batch(self, transitions: Transitions) -> None:
        if self.evaluation_mode:
            return
        if self.note_size and np.shape(transitions.note)[1:] != (self.note_size,):
            raise KitError(f"This learner needs its notes back. Give VectorEnv note_size={self.note_size}.")
        self.take_in(self._per_train().through_own_methods(transitions))

    def choose(self, decisions: Decisions, eps: float) -> np.ndarray:
        actions, extras = self._act(decisions, eps)
        if decisions.note is not None:
            for name, kept in self.extras.of(decisions.note).items():
                kept[:] = extras[name]
        return actions

    def check_size(self, observations: np.ndarray) -> None:
        if observations.shape[1] != self.state_size:
            raise KitError(
                f"This policy takes {self.state_size} values, and was given {observations.shape[1]}. "
                "Use the observation that it was made for."
            )

    def _per_train(self) -> LearnerCalls:
        if "_calls" not in vars(self) or self._calls.policy is not self:  # It is an older pickle, or a copy.
            self._calls = LearnerCalls(self)
        return self._calls

    def _follow_network(self) -> None:
        """A user may have replaced the network, or a part of it, since the optimisers were made."""
        own = [value for value in vars(self).values() if isinstance(value, torch.optim.Optimizer)]
        groups = [group for optimiser in self._optimisers + own for group in optimiser.param_groups]
        trained = {id(parameter) for group in groups for parameter in group["params"]}
        if not self.evaluation_mode and not trained.issuperset(map(id, self.network.parameters())):
            self.network.to(self.device)
            self._optimisers = []
            self._prepare_optimisers()

    def _adam(
        self, network: nn.Module, rate: float, betas: tuple[float, float] = (0.9, 0.999)
    ) -> torch.optim.Adam:
        self._optimisers.append(torch.optim.Adam(network.parameters(), rate, betas, eps=1e-5, fused=True))
        return self._optimisers[-1]

    def _decayed(self, value: float) -> float:
        """Falls in a line to a twentieth, over the budget."""
        return value * (1 - 0.95 * self.progress)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def outputs(self, observation: np.ndarray, hidden: Any = None) -> list[np.ndarray]:
        """The actions' scores, and the next hidden state if there is one."""
        if self.compiled_actor:
            return [self.compiled_actor(observation)]
        inputs = (observation, hidden) if self.hidden_width else (observation,)
        with torch.inference_mode():
            outputs = self.network(*map(self._tensor, inputs))
            return [output.cpu().numpy() for output in (outputs if isinstance(outputs, tuple) else [outputs])]

    @contextmanager
    def _updating(self) -> Iterator[None]:
        """Dropout and the like act only in here."""
        self._follow_network()
        self.network.train()
        self._logged = {}
        try:
            yield
            self._metrics |= {name: torch.stack(own).mean().item() for name, own in self._logged.items()}
        finally:
            self.network.eval()

    def _gradient_step(self, loss: Tensor, optimiser: torch.optim.Optimizer, max_norm: float) -> None:
        optimiser.zero_grad()
        loss.backward()
        parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
        distributed.average_gradients(parameters)
        norm = nn.utils.clip_grad_norm_(parameters, max_norm or float("inf"))
        if not norm.isfinite():  # Checked before the step, so that the weights stay sound.
            raise KitError("The loss is NaN or infinite. Lower --learning-rate, or check the rewards.")
        optimiser.step()
        self.loss = loss.item()

    @property
    def awaits_first_update(self) -> bool:
        return not any(optimiser.state for optimiser in self._optimisers)

    def reseed(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)

    def reset(self, env: Any = None) -> None:
        self.release_slots(slice(None))

    def start_episode(self, train: bool) -> None:
        self.release_slots(slice(None))

    def release_slots(self, slots: slice) -> None:
        self.hidden.clear(slots)

    def set_progress(self, fraction: float) -> None:
        self.progress = fraction

    def metrics(self) -> dict[str, float]:
        return {"loss": self.loss, **self._metrics}

    def for_evaluation(self) -> Self:
        player = copy.copy(self)
        player.evaluation_mode, player.hidden = True, HiddenStates(self.hidden_width)
        player.reseed(0)
        return player

    def weights(self) -> dict[str, Any]:
        return dict(self.network.state_dict())

    def load_weights(self, weights: dict[str, Any]) -> None:
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise ValueError("some weights are NaN or infinite")
        self._follow_network()
        self.network.load_state_dict(weights)

    def training_state(self) -> dict[str, Any]:
        return {
            "optimisers": [optimiser.state_dict() for optimiser in self._optimisers],
            "random": self.random.bit_generator.state,
            "hidden": self.hidden.rows,
            "rollout": self.rollout.state(),
        }

    def load_training_state(self, state: dict[str, Any]) -> None:
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        self.random.bit_generator.state = state["random"]
        self.hidden.rows = state["hidden"]
        self.rollout.restore(state["rollout"])

    def save(self, filename: str | Path) -> None:
        # One that the user has made may keep its constructor's arguments by their names.
        arguments = self.given_arguments or constructor_settings(type(self)).own(vars(self))
        settings = self.config.plain() | ({"rewards": self.trained_rewards} if self.trained_rewards else {})
        settings["network"] = pinned(settings["network"])
        algorithm = self.algorithm if self.is_built_in else pinned(name_for(type(self)))
        stored = algorithm, self.stored_layout(), settings, self.weights()
        checkpoint = Checkpoint(*stored, derived=self.derived, arguments=arguments)
        checkpoint.write(Path(filename))
        write_code(code_beside(Path(filename)), checkpoint.code_names())

    def load(self, filename: str | Path) -> None:
        checkpoint = Checkpoint.read(Path(filename))
        checkpoint.load_into(self, Path(filename))
        offer_code(Path(filename), filter(is_pinned, checkpoint.code_names()), trusted=False)
        if isinstance(checkpoint.layout, Layout):
            self.layout, self.trained_rewards = checkpoint.layout, checkpoint.config.get("rewards")

    def stored_layout(self) -> Layout | Sizes:
        return self.layout or Sizes(self.state_size, self.action_size)

    @classmethod
    def _built_in_class(cls) -> type:
        return next(kind for kind in cls.__mro__ if kind.__module__.startswith(__package__))

    @property
    def is_built_in(self) -> bool:
        """And no user's subclass."""
        return type(self) is self._built_in_class()

    def differs_in(self, *methods: str) -> bool:
        """From its built-in parent."""
        return any(getattr(type(self), name) is not getattr(self._built_in_class(), name) for name in methods)

    def log(self, **numbers: Tensor | float) -> None:
        """From `loss_of`. The mean of each over an update goes into the metrics."""
        for name, number in numbers.items():
            self._logged.setdefault(name, []).append(torch.as_tensor(number).detach().float())


def _usable_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise KitError(
            f"torch cannot use the device {name!r} ({first_line(error)}). Use --device cpu."
        ) from error
