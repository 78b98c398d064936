"""Collection alone: two workers beside one, and a straggler with and without --stragglers.

python utils/benchmark_workers.py
"""

import threading
import time
from contextlib import closing

import psutil
import tyro

from reinforcement_learning.observations.route import RouteObservation
from reinforcement_learning.policies.ppo import PPOAgent, PPOConfig
from reinforcement_learning.training.config import RunConfig
from reinforcement_learning.training.distributor import Distributor
from reinforcement_learning.training.process_crew import ProcessCrew
from reinforcement_learning.training.schedules import Conditions, Totals
from reinforcement_learning.training.worker import Assignment


def slow_tenfold(process: psutil.Process, until: threading.Event) -> None:
    while not until.is_set():
        process.suspend()
        time.sleep(0.045)
        process.resume()
        time.sleep(0.005)


def decisions_per_second(seconds: float, workers: int, stragglers: int = 0, slowed: bool = False) -> float:
    config, builder = RunConfig(tests="3-5", workers=workers, stragglers=stragglers), RouteObservation()
    assignment = Assignment(config, PPOConfig(), config.sources(), builder.layout(), seed=(0,))
    finished = threading.Event()
    policy = PPOAgent(builder.size, builder.action_count, in_parameters=assignment.learner_config)
    with closing(Distributor(assignment, policy)) as distributor:

        def collect_for(duration: float) -> float:
            totals, began = Totals(), time.perf_counter()
            while time.perf_counter() - began < duration:
                distributor.collect(totals, Conditions(0.0, len(assignment.sources)), deliver=lambda _: None)
            return totals.decisions / (time.perf_counter() - began)

        collect_for(0.001)  # The workers start,
        collect_for(3)  # and their episodes get under way.
        assert isinstance(distributor.crew, ProcessCrew)
        brake = threading.Thread(
            target=slow_tenfold, args=(psutil.Process(distributor.crew.hands[0].process.pid), finished)
        )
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
    tyro.cli(main)
