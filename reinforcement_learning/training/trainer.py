"""The one trainer. It knows no algorithm: it collects, hands the policy its transitions, and keeps time."""

import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch

from reinforcement_learning.common.files import command_line, write_text
from reinforcement_learning.common.interrupts import HeldInterrupts, Interrupted
from reinforcement_learning.common.kept_code import offer_code, sources_of, write_code
from reinforcement_learning.common.settings import flag
from reinforcement_learning.common.user_code import names_code, short_name
from reinforcement_learning.envs.engines import stock_only_features
from reinforcement_learning.errors import KitError, logger
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.formats.config_file import config_text
from reinforcement_learning.formats.layout import Layout
from reinforcement_learning.kernels.progress import bar_while_compiling
from reinforcement_learning.learners import distributed
from reinforcement_learning.learners.hyperparameters import Exploration
from reinforcement_learning.learners.networks import widening
from reinforcement_learning.learners.registry import ALGORITHMS, is_learner
from reinforcement_learning.observations.registry import BuilderSettings, make_builder
from reinforcement_learning.policies.abilities import overrides
from reinforcement_learning.policies.baselines import RandomPolicy
from reinforcement_learning.policies.builders import builder_for
from reinforcement_learning.policies.classes import InParameters
from reinforcement_learning.policies.loading import restore
from reinforcement_learning.policies.player import WARM_UP, seed_global_generators
from reinforcement_learning.policy import Policy
from reinforcement_learning.training import schedules
from reinforcement_learning.training.assembly import builder_of_run, first_case, prepare_episodes
from reinforcement_learning.training.attributes import restore_policy
from reinforcement_learning.training.checkpointing import (
    Checkpointer,
    global_generators,
    read_latest,
    refuse_changed_files,
    restore_global_generators,
)
from reinforcement_learning.training.collector import Collector
from reinforcement_learning.training.held_out import split_sources
from reinforcement_learning.training.metrics import Callback, Display, MetricsLog
from reinforcement_learning.training.overlap import LEAST_TRAINS, OverlappingCollector
from reinforcement_learning.training.pace import pace_sentence
from reinforcement_learning.training.schedules import Totals
from reinforcement_learning.training.settings import RunSettings
from reinforcement_learning.training.setup import Setup
from reinforcement_learning.training.validation import Validator
from reinforcement_learning.training.workers import torchrun
from reinforcement_learning.training.workers.parallel_collector import ParallelCollector
from reinforcement_learning.training.workers.worker import WorkerSpec

MOST_IDLE_EPISODES = 100


class Trainer:
    def __init__(self, setup: Setup, callback: Callback | None = None) -> None:
        """Goes on from the folder's last.pt, if there is one. Nothing is written before `run`."""
        self.setup, self.config, self.folder = setup, setup.run, setup.folder
        config = self.config
        self.totals, self._callback = Totals(), callback
        self._must_stop: Callable[[], bool] = lambda: False
        self._lines, self.was_stopped = 0, False
        self._resumed_state: dict[str, Any] | None = None
        torch.set_num_threads(config.num_threads)
        self.split = split_sources(config)
        self.sources = self.split.training
        self._all_sources = config.sources() if self.split.has_held_out_files else self.sources
        self._create_policy()
        self._create_collector()
        self._validator = Validator(config, self.builder.layout(), self.split.selection)
        self._checkpointer = Checkpointer(self.setup, self.builder.layout(), self._all_sources)

    def _create_policy(self) -> None:
        config, folder, recipe, latest = self.config, self.folder, self.setup.recipe, read_latest(self.folder)
        origin = latest[0] if latest else config.starting_checkpoint()
        start = latest[1] if latest else Checkpoint.read(origin) if origin else None
        self._last_is_damaged = bool(latest) and origin == folder.previous and folder.last.exists()
        if start and latest:
            offer_code(latest[0], start.code_names(), self.setup.trusts_code)
            own = {name: value for name, value in vars(config).items() if names_code(str(value))}
            self.builder = builder_for(
                start.layout, origin, BuilderSettings.parse(own), first_case(self.sources)
            )
            # Before version 4, an argument kept its default beside a learner's flag of the same name.
            unset = recipe.config.flags().keys() - start.arguments.keys()
            arguments = {name: value for name, value in recipe.arguments.items() if name not in unset}
            self.setup = self.setup._replace(recipe=recipe._replace(arguments=arguments))
        else:
            if start and origin:
                offer_code(origin, start.code_names(), self.setup.trusts_code)
            self.builder = builder_of_run(config, recipe.network, start, self.sources)
        seed_global_generators(config.seed % 2**32)
        InParameters.take_unread()
        self.policy = self._new_policy()
        _check_abilities(self.policy, config, resuming=bool(latest))
        if is_learner(self.policy):  # Not for the one chunk of overlap.py: see docs/results.md.
            self.policy.data_is_stale = bool(config.workers or config.plays > 1)
        if start and origin:
            self._start_from(start, origin)
        if latest:
            self._resume(*latest)
        elif config.restore_replay_buffer:
            self.policy.load_replay_buffer(config.restore_replay_buffer)

    def _code_names(self) -> list[str]:
        return [*self.setup.code_names(), *self.builder.layout().code_names()]

    def _new_policy(self) -> Any:
        return self.setup.recipe.make(self.builder.layout(), evaluation_mode=False)

    def _resume(self, path: Path, latest: Checkpoint) -> None:
        if not (latest.training and latest.totals):
            raise KitError(f"{path} holds only weights. Start from them with --load-policy.")
        refuse_changed_files(latest.training.get("files"), self._all_sources, self.folder)
        self._resumed_state, self.totals = latest.training, Totals(**latest.totals)
        restore_policy(self.policy, latest.training.pop("attributes", None), latest.training.pop("policy"))

    def _start_from(self, start: Checkpoint, origin: Path) -> None:
        fits = not isinstance(start.layout, Layout) or start.layout.fits(self.builder.layout())
        narrow = self.builder if fits else make_builder(layout=start.layout)  # type: ignore[arg-type]
        network, device = start.config.get("network", "mlp"), self.setup.recipe.device
        if fits and short_name(network) == short_name(self.setup.recipe.network):
            start.load_into(self.policy, origin)
        elif (
            is_learner(self.policy)
            and narrow.control.name == self.builder.control.name
            and (
                short_name(narrow.name) == short_name(self.builder.name)
                or not narrow.observation.needs_stock_env
            )
            and widening.extends(self.builder.parts, narrow.parts)
            and widening.start_from(restore(start, origin, narrow.layout(), device), self.policy)
        ):
            logger.info(f"Starting from {origin}, with weights of 0 for all that it did not see.")
        else:
            raise KitError(
                f"{origin} was trained on {narrow.layout()}, with the network {network}, and cannot be "
                "widened to this. A built-in learner can add --features, and go from route to neighbours and "
                "from mlp to attention. Otherwise, train anew."
            )

    def _create_collector(self) -> None:
        config, recipe = self.config, self.setup.recipe
        seed: tuple[int, ...] = (config.seed,)
        if config.workers or distributed.world_size() > 1:  # The processes have the cores between them.
            config = config.replace(threads=config.threads or 1)
        if distributed.rank() > 0:  # Equal weights, but other episodes and actions.
            seed = (config.seed, distributed.rank(), self.totals.decisions)
            self.policy.reseed(hash(seed) % 2**32)
        self.collector: Collector | OverlappingCollector | ParallelCollector
        if config.workers:
            spec = WorkerSpec(
                config, recipe, self.sources, self.builder.layout(), seed, sources_of(self._code_names())
            )
            self.collector = ParallelCollector(spec, self.policy)
            return
        saved = self._resumed_state["collector"] if self._resumed_state else {}
        overlaps = "actor" in saved if saved else self._can_overlap()
        actor: Any = self._new_policy() if overlaps else self.policy
        num_envs = len(saved.get("envs", ()))  # A new budget must not change the episodes under way.
        collector = Collector(config, recipe.config, self.sources, actor, self.builder, seed, num_envs)
        self.collector = OverlappingCollector(collector, actor, self.policy) if overlaps else collector

    def _can_overlap(self) -> bool:
        """A user's class may share anything between acting and learning, if only torch's generator."""
        config = self.config
        return (
            config.policy in ALGORITHMS
            and not names_code(self.setup.recipe.network)
            and config.concurrent_trains >= LEAST_TRAINS
            and not (config.n_episodes or distributed.world_size() > 1)
            and not stock_only_features(self.sources, self.builder, config.reward_name)
        )

    def run(self, when_ready: Callable[[], None] = lambda: None) -> None:
        """A signal saves the run, and raises `Interrupted`. `when_ready` is called once kernels are there."""
        with ExitStack() as stack:
            stack.enter_context(closing(self.collector))
            log = None
            if distributed.rank() == 0:  # Only it writes.
                stack.enter_context(closing(self.folder)).claim()
                if self._last_is_damaged:  # Or the next save would put it in the whole one's place.
                    self.folder.last.replace(self.folder.path / "last.pt.damaged")
                if not self._resumed_state:
                    self.folder.unsaved_mark.touch()
                self.folder.metrics.touch()
                write_code(self.folder.code, self._code_names())
                write_text(self.folder.config, config_text(self.setup.plain(), self.setup.derived))
                others = self._validator.cases
                prepare_episodes(self.config, self.builder, self.sources, others, self._compile)
                if self._resumed_state:
                    self.collector.restore(self._resumed_state.pop("collector"))
                when_ready()
                self._checkpointer.begin(self.totals, self._resumed_state)
                log = MetricsLog(self.folder, stack.enter_context(Display()), self.totals, self._callback)
                stack.enter_context(closing(log))
            interrupts = stack.enter_context(HeldInterrupts())
            if distributed.world_size() == 1:  # Ranks must learn equally often, and stop together.
                self._must_stop = interrupts.is_overdue
            self._spend_budget(log, interrupts)
            # Only the first rank has the callback.
            self.was_stopped = not distributed.all_reduce_min(int(not (log and log.asks_to_stop)))
        if log and log.error:
            raise log.error
        is_cut_short = schedules.progress(self.config, self.totals) < 1 and not self.was_stopped
        if interrupts.received or is_cut_short:
            hint = f"Saved. To go on: flatland-kit train --resume {command_line([str(self.folder.path)])}"
            raise Interrupted(interrupts.received or signal.SIGTERM, hint)  # Another rank may have had it.

    def _compile(self) -> None:
        """Collect one small episode on the side, which needs the kit's kernels and meets no user's code."""
        builder, totals = make_builder(layout=self.builder.layout()).stand_in(), Totals()
        has_planner = getattr(self.setup.recipe.config, "teacher", None) == "planner"
        learning = Exploration().replace(teacher="planner" if has_planner else None)
        config = self.config.replace(maps=1, reward_terms=None)
        has_bursts = isinstance(self.collector, OverlappingCollector) and self.collector.has_bursts
        policy = self.policy.for_evaluation() if has_bursts else RandomPolicy()
        collector = Collector(config, learning, [WARM_UP], policy, builder, 0, config.plays)
        collector.allow_bursts()
        with bar_while_compiling():
            while not totals.episodes:
                collector.collect_towards(1, totals, schedules.Conditions(0.0, 1), lambda _: None)

    def _spend_budget(self, log: MetricsLog | None, interrupts: HeldInterrupts) -> None:
        config, totals = self.config, self.totals
        fraction, interrupted, clock = schedules.progress(config, totals), False, None
        # A signal may have cut the latest evaluation short.
        if log and self._validator.is_due(self._progress_at_last_evaluation(), fraction, totals.seconds):
            self._evaluate(log)
            self._checkpointer.save(self.policy, totals, self.collector.state(), is_final=True)
        while fraction < 1 and not interrupted:
            conditions = schedules.Conditions(
                schedules.epsilon(self.setup.recipe.config, fraction, totals.episodes),
                schedules.sources_in_play(config, fraction, len(self.sources)),
                fraction,
            )
            self.policy.set_progress(fraction)
            gained = Totals()
            self.collector.collect(gained, conditions, self.policy.step_batch, self._must_stop)
            # The clock starts after the first decisions, as acting may have had to compile.
            now = time.perf_counter()
            gained.seconds, clock = now - (clock or now), now if clock or gained.decisions else None
            is_told_to_stop = bool(interrupts.received or (log and log.asks_to_stop))
            gained, interrupted = torchrun.agree(gained, is_told_to_stop)
            totals.add(gained)
            if not totals.decisions and totals.episodes >= MOST_IDLE_EPISODES:
                raise KitError(
                    f"No train was ever asked in {totals.episodes} episodes, so there is nothing to learn. "
                    "See with flatland-kit inspect whether any can depart and arrive."
                )
            fraction, fraction_before = schedules.progress(config, totals), fraction
            if log:
                interrupted = self._record(log, conditions.eps, fraction_before, fraction, interrupted)
        if log:
            self._note_what_had_no_effect(is_finished=fraction == 1)

    def _note_what_had_no_effect(self, is_finished: bool) -> None:
        if self.builder.mask:
            lines = self.folder.read_metrics("training")
            counts = (int(sum(line.get(f"mask/{tag}", 0) for line in lines)) for tag in ("acted", "ignored"))
            self.builder.mask.report(self.builder.control, *counts)
        if not is_finished:
            return
        if is_learner(self.policy) and self.policy.awaits_first_update:
            logger.warning("The budget ended before the first update. Raise it, or lower --rollout-size.")
        if not self.totals.episodes:
            logger.warning(
                "No training episode ended, so there is no training score. Raise the budget, or lower "
                "--concurrent-trains."
            )
        recipe = self.setup.recipe
        unread = InParameters.take_unread() & recipe.plain().keys() - {*self.setup.derived, *recipe.arguments}
        if unread and not (is_learner(self.policy) or self.config.workers):
            flags = ", ".join(map(flag, sorted(unread)))
            logger.warning(f"{recipe.algorithm} never read {flags} from its in_parameters.")

    def _record(self, log: MetricsLog, eps: float, before: float, fraction: float, interrupted: bool) -> bool:
        """Log, validate and save, each when it is due. Returns whether the run is interrupted by then."""
        policy, totals, stopping = self.policy, self.totals, fraction == 1 or interrupted
        if stopping or log.is_due(totals):
            metrics = self.collector.take_stats().metrics(self.builder.control.action_names)
            metrics |= {f"training/{name}": float(value) for name, value in policy.metrics().items()}
            logged = log.log_training(totals, fraction, metrics | {"training/epsilon": eps})
            self._lines += 1
            if self._lines == 2 and not stopping:  # The times of the first may include compiling.
                logger.info(pace_sentence(logged, self.config, self.builder, policy))
        if self._validator.is_due(before, fraction, totals.seconds):
            self._evaluate(log)
        interrupted = interrupted or self._must_stop()  # A resume then evaluates the very same weights.
        if stopping or interrupted or self._checkpointer.is_due(totals):
            self._checkpointer.save(policy, totals, self.collector.state(), is_final=stopping or interrupted)
        return interrupted

    def _evaluate(self, log: MetricsLog) -> None:
        generators = global_generators()
        if scores := self._validator.validate(self.policy, self._must_stop):
            is_best = self._checkpointer.keep_if_best(self.policy, self.totals, self._validator.worth(scores))
            log.log_evaluation(self.totals, scores, is_best)
        else:  # A resume plays it from its beginning.
            restore_global_generators(generators)

    def _progress_at_last_evaluation(self) -> float:
        lines = self.folder.read_metrics("evaluation")
        totals = Totals(*(lines[-1][field.name] for field in fields(Totals))) if lines else Totals()
        return schedules.progress(self.config, totals)


def _check_abilities(policy: Policy, config: RunSettings, resuming: bool) -> None:
    wants_buffer = config.save_replay_buffer or config.restore_replay_buffer
    if wants_buffer and not overrides(policy, "save_replay_buffer"):
        raise KitError(f"{config.policy} keeps no replay buffer to save or restore. Use --policy dddqn.")
    if distributed.world_size() > 1 and not is_learner(policy):
        raise KitError(f"Only the built-in learners share gradients. Train {config.policy} without torchrun.")
    can_be_stored = overrides(policy, "save", "weights") and overrides(policy, "load", "load_weights")
    if overrides(policy, "step", "step_batch") and not (can_be_stored or resuming):
        raise KitError(
            f"{config.policy} would lose all that it learns. Give it save(filename) and load(filename)."
        )
