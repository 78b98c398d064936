"""Collection alone: two workers beside one, and a straggler with and without --stragglers.

python -m utils.benchmark_workers
"""

import argparse
import threading
import time
from contextlib import closing

import psutil

from reinforcement_learning.learners.ppo import PPOConfig
from reinforcement_learning.observations.builder import RouteObservation
from reinforcement_learning.policies.classes import Recipe
from reinforcement_learning.training.schedules import Conditions, Totals
from reinforcement_learning.training.settings import RunSettings
from reinforcement_learning.training.workers.parallel_collector import ParallelCollector
from reinforcement_learning.training.workers.process_worker import ProcessWorker
from reinforcement_learning.training.workers.worker import WorkerSpec


def slow_tenfold(process: psutil.Process, until: threading.Event) -> None:
    while not until.is_set():
        process.suspend()
        time.sleep(0.045)
        process.resume()
        time.sleep(0.005)


def decisions_per_second(seconds: float, workers: int, stragglers: int = 0, slowed: bool = False) -> float:
    config, builder = RunSettings(tests="3-5", workers=workers, stragglers=stragglers), RouteObservation()
    spec = WorkerSpec(config, Recipe("ppo", PPOConfig(), {}), config.sources(), builder.layout(), seed=(0,))
    finished = threading.Event()
    policy = spec.policy.make(builder.layout(), evaluation_mode=False)
    with closing(ParallelCollector(spec, policy)) as collector:

        def collect_for(duration: float) -> float:
            totals, began = Totals(), time.perf_counter()
            while time.perf_counter() - began < duration:
                collector.collect(totals, Conditions(0.0, len(spec.sources)), deliver=lambda _: None)
            return totals.decisions / (time.perf_counter() - began)

        collect_for(0.001)  # The workers start,
        collect_for(3)  # and their episodes get under way.
        worker = collector.workers[0]
        assert isinstance(worker, ProcessWorker)
        brake = threading.Thread(target=slow_tenfold, args=(psutil.Process(worker.process.pid), finished))
        if slowed:
            brake.start()
        rate = collect_for(seconds)
        finished.set()
        if slowed:
            brake.join()
    return rate


def main(seconds: float = 10) -> None:
    one, two = decisions_per_second(seconds, 1), decisions_per_second(seconds, 2)
    waiting, dropping = (decisions_per_second(seconds, 2, stragglers, slowed=True) for stragglers in (0, 1))
    print("| Decisions a second | Without | With | Ratio |\n|---|---|---|---|")
    print(f"| A second worker | {one:,.0f} | {two:,.0f} | {two / one:.2f} |")
    print(
        f"| `--stragglers 1`, one of two slowed tenfold |"
        f" {waiting:,.0f} | {dropping:,.0f} | {dropping / waiting:.2f} |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--seconds", type=float)
    main(**vars(parser.parse_args()))
