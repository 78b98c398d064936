"""The one trainer. It knows no algorithm: it collects, hands the policy its transitions, and keeps time."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import torch

from reinforcement_learning.errors import KitError, notify
from reinforcement_learning.policies import ranks, resolve
from reinforcement_learning.policies.hyperparameters import Hyperparameters
from reinforcement_learning.policies.learner import Learner
from reinforcement_learning.policies.player import seed_global_generators
from reinforcement_learning.policy import Policy
from reinforcement_learning.railway.map_pool import fill_cache
from reinforcement_learning.railway.sources import Purpose, Ticket
from reinforcement_learning.storage import write_text
from reinforcement_learning.training import schedules, torchrun
from reinforcement_learning.training.collector import Collector, stock_only_features
from reinforcement_learning.training.config import RunConfig, config_text
from reinforcement_learning.training.display import Display
from reinforcement_learning.training.distributor import Distributor
from reinforcement_learning.training.recorder import Recorder
from reinforcement_learning.training.run_folder import RunFolder
from reinforcement_learning.training.schedules import Totals
from reinforcement_learning.training.validation import selection_cases
from reinforcement_learning.training.worker import Assignment


class Trainer:
    def __init__(self, config: RunConfig, learner_config: Hyperparameters, folder: RunFolder) -> None:
        """Goes on from the folder's last.pt, if there is one. Nothing is written before `run`."""
        self.config, self.learner_config, self.folder = config, learner_config, folder
        self.totals = Totals()
        self._resumed_state: dict[str, Any] | None = None
        self._interrupted = False
        torch.set_num_threads(config.num_threads)
        self.sources = config.sources()
        self.selection_cases = (
            selection_cases(config.evaluation_sources(), config.n_evaluation_episodes)
            if config.evaluations
            else []
        )
        self._create_policy()
        self._create_collector()

    def _create_policy(self) -> None:
        config, resuming = self.config, self.folder.last.exists()
        policy_class = resolve.find_class(config.policy, resolve.LEARNERS)
        origin = self.folder.last if resuming else starting_checkpoint(config.load_policy)
        start = resolve.read_checkpoint(origin) if origin else None
        if start and origin:
            self.builder = resolve.checkpoint_builder(start, origin, config.observation, config.max_depth)
        else:
            self.builder = resolve.default_builder(policy_class, config.observation, config.max_depth)
        seed_global_generators(config.seed % 2**32)
        self.policy = resolve.construct(policy_class, self.builder, self.learner_config, False)
        self._warn_of_a_policy_that_forgets()
        if start and origin:
            start.load_into(self.policy, origin)
        if (config.save_replay_buffer or config.restore_replay_buffer) and not hasattr(
            self.policy, "save_replay_buffer"
        ):
            raise KitError(f"{config.policy} keeps no replay buffer to save or restore. Use --policy dddqn.")
        if config.restore_replay_buffer and not resuming:
            self.policy.load_replay_buffer(config.restore_replay_buffer)  # type: ignore[attr-defined]
        if start and resuming:
            if not (start.training and start.totals):
                raise KitError(f"{origin} holds only weights. Start from them with --load-policy.")
            self._resumed_state, self.totals = start.training, Totals(**start.totals)
            self.policy.load_training_state(start.training.pop("policy"))

    def _warn_of_a_policy_that_forgets(self) -> None:
        def defines(*names: str) -> bool:
            return any(getattr(type(self.policy), name) is not getattr(Policy, name) for name in names)

        if defines("step", "step_batch") and not (
            defines("save", "weights") and defines("load", "load_weights")
        ):
            notify(f"{self.config.policy} lacks save or load, so its checkpoints will play it untrained.")

    def _create_collector(self) -> None:
        config = self.config
        seed: tuple[int, ...] = (config.seed,)
        if ranks.count() > 1 and not (isinstance(self.policy, Learner) and self.policy.works_in_batches):
            raise KitError(
                f"Only the built-in learners share gradients. Train {config.policy} without torchrun."
            )
        if ranks.own() > 0:  # Equal weights, but other episodes and actions.
            seed = (config.seed, ranks.own(), self.totals.decisions)
            self.policy.reseed(hash(seed) % 2**32)
        self.collector: Collector | Distributor
        if config.workers:
            assignment = Assignment(config, self.learner_config, self.sources, self.builder.layout(), seed)
            self.collector = Distributor(assignment, self.policy)
        else:
            # A new budget must not change the number of episodes under way.
            lanes = len(self._resumed_state["collector"].get("lanes", ())) if self._resumed_state else None
            self.collector = Collector(
                config, self.learner_config.gamma, self.sources, self.policy, self.builder, seed, lanes
            )

    def run(self) -> bool:
        """False if Ctrl-C ended it early."""
        with ExitStack() as stack:
            stack.enter_context(closing(self.collector))
            recorder = None
            if ranks.own() == 0:
                stack.enter_context(closing(self.folder)).claim()
                write_text(self.folder.config, config_text(self.config, self.learner_config))
                self._prepare_episodes()
                recorder = Recorder(self, stack.enter_context(Display()), self._resumed_state)
            stack.enter_context(self._catching_interrupts())
            return self._spend_budget(recorder)

    def _prepare_episodes(self) -> None:
        if features := stock_only_features(self.config, self.sources, self.builder):
            notify(f"Training on the stock environment, which is much slower, for {', '.join(features)}.")
        else:
            tickets = [Ticket(Purpose.TRAINING, level) for level in range(self.config.maps)]
            cases = [
                *((source, ticket) for source in self.sources for ticket in tickets),
                *self.selection_cases,
            ]
            fill_cache(filter(None, (source.map_for(ticket) for source, ticket in cases)))
        if self._resumed_state:
            self.collector.restore(self._resumed_state.pop("collector"))

    def _spend_budget(self, recorder: Recorder | None) -> bool:
        config, totals = self.config, self.totals
        fraction, interrupted, clock = schedules.progress(config, totals), False, None
        while fraction < 1 and not interrupted:
            conditions = schedules.Conditions(
                schedules.epsilon(self.learner_config, fraction, totals.episodes),
                schedules.sources_in_play(config, fraction, len(self.sources)),
            )
            self.policy.set_progress(fraction)
            gained = Totals()
            self.collector.collect(gained, conditions, self.policy.step_batch)
            # The first collection is not timed, as it may have had to compile.
            clock, before = time.perf_counter(), clock
            gained.seconds = clock - (before or clock)
            gained, interrupted = torchrun.agree(gained, self._interrupted)
            totals.add(gained)
            fraction = schedules.progress(config, totals)
            if recorder:
                recorder.after_collection(conditions.eps, stopping=fraction == 1 or interrupted)
        if recorder and fraction == 1 and isinstance(self.policy, Learner) and not self.policy.has_learned:
            notify("The budget ended before the first update. Raise it, or lower --rollout-size.")
        return fraction == 1

    @contextmanager
    def _catching_interrupts(self) -> Iterator[None]:
        """Stop at the end of a step, where the state is whole. A second Ctrl-C stops at once."""

        def interrupt(number: int, _: Any) -> None:
            self._interrupted = True
            signal.signal(number, previous[number])

        previous: dict[int, Any] = {
            number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)
        }
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)


def starting_checkpoint(name: str | None) -> Path | None:
    if name is None:
        return None
    if path := resolve.checkpoint_path(str(name)):
        return path
    shipped = ", ".join(resolve.SHIPPED)
    raise KitError(f"--load-policy {name} is no checkpoint. Give a file, a run folder, or one of {shipped}.")
