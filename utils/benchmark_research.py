"""What the research interface costs or gains: threads, users' kernels and `parallel_env`.

    python -m utils.benchmark_research

The two sides of each row take turns, so that a change in the machine's speed affects both.
"""

import os

from reinforcement_learning.training.setup import read_setup

os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from flatland.envs.observations import TreeObsForRailEnv
from flatland.envs.predictions import ShortestPathPredictorForRailEnv

from reinforcement_learning import VectorEnv, parallel_env
from reinforcement_learning.policies.baselines import ShortestPathPolicy
from reinforcement_learning.scenarios.suites import generated_suite
from reinforcement_learning.training.schedules import Conditions, Totals
from reinforcement_learning.training.trainer import Trainer
from utils.benchmark import fresh_env, record_actions

Steps = Iterator[int]  # Does some work, and yields how much.
KERNELS = "docs.examples.my_kernels"
LOOKOUT = "docs.examples.lookout:observe"
TURN_SECONDS = 0.5


def stepping(**arguments: Any) -> Steps:
    env, policy = VectorEnv(tests="4", **arguments), ShortestPathPolicy()
    decisions = env.reset()
    while True:
        before, decisions = env.train_steps, env.step(policy.act_batch(decisions)).decisions
        yield env.train_steps - before


def training(test: int | str, counted: str = "train_steps", **flags: Any) -> Steps:
    """PPO, with the defaults that `train` has for these flags."""
    trainer = Trainer(read_setup({"tests": test, **flags}))  # It writes nothing unless it is run.
    while True:
        totals = Totals()
        trainer.collector.collect(totals, Conditions(0.0, len(trainer.sources)), trainer.policy.step_batch)
        yield getattr(totals, counted)


def learning(observation: str) -> Steps:
    return training("0-4", "decisions", observation=observation)


def readmes_kernel() -> str:
    example = (Path(__file__).parents[1] / "README.md").read_text().split("```python\n")[1]
    module = Path(tempfile.mkdtemp(), "readme_example.py")
    module.write_text(example.split("\ntrain(")[0])
    sys.path.append(str(module.parent))
    return f"{module.stem}:observe"


def pettingzoo_steps(observation: str) -> Steps:
    env, random = parallel_env(tests="4", observation=observation), np.random.default_rng(0)
    for seed in count():
        seen = env.reset(seed)[0]
        while env.agents:
            moves = random.integers(1, 4, len(env.agents)).tolist()
            if observation == "route":
                moves = [seen[agent]["action_mask"].argmax() for agent in env.agents]
            seen = env.step(dict(zip(env.agents, moves, strict=True)))[0]
            yield 1


def stock_steps() -> Steps:
    source = generated_suite("flatland3")[4]
    actions = record_actions(source).tolist()
    while True:
        env = fresh_env(source)
        env.obs_builder = TreeObsForRailEnv(2, ShortestPathPredictorForRailEnv(30))
        env.obs_builder.reset(env)
        for row in actions:
            env.step(dict(enumerate(row)))
            yield 1


def report(name: str, without: Steps, with_it: Steps, seconds: float) -> None:
    done, spent = np.zeros(2), np.zeros(2)
    for turn in range(-2, round(seconds / TURN_SECONDS)):  # The first turns compile and load.
        for side, steps in enumerate((without, with_it)):
            began, amount = time.perf_counter(), 0
            while time.perf_counter() - began < TURN_SECONDS:
                amount += next(steps)
            if turn >= 0:
                done[side] += amount
                spent[side] += time.perf_counter() - began
    slow, fast = done / spent
    print(f"| {name} | {slow:,.0f} | {fast:,.0f} | {fast / slow:.2f} |", flush=True)


def main(
    parts: tuple[str, ...] = ("threads", "kernels", "observation", "pettingzoo"), seconds: float = 8
) -> None:
    print("| Per second | Without | With | Ratio |\n|---|---|---|---|")
    if "threads" in parts:
        report(
            "A second thread: train-steps of `VectorEnv`", stepping(threads=1), stepping(threads=2), seconds
        )
        wide = stepping(episodes=256, threads=1), stepping(episodes=256, threads=2)
        report("The same, with 256 episodes", *wide, seconds)
        report(
            "A second thread: train-steps of training",
            training(4, threads=1),
            training(4, threads=2),
            seconds,
        )
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as load:
            try:
                report(
                    "The same, beside a busy process", training(4, threads=1), training(4, threads=2), seconds
                )
            finally:
                load.kill()
    own = {"features": f"{KERNELS}:rivals,{KERNELS}:free_track", "reward_terms": f"{KERNELS}:standing_costs"}
    for test in (0, 4, 9) if "kernels" in parts else ():
        name = f"Two features and a reward term: train-steps of training, Test {test}"
        report(name, training(test), training(test, **own), seconds)
    if "observation" in parts:
        for name, kernel in (("`lookout`", LOOKOUT), ("The README's kernel", readmes_kernel())):
            route, ours = (training(4, "decisions", threads=1, observation=own) for own in ("route", kernel))
            report(f"{name} in place of `route`: decisions, on one core", route, ours, 2 * seconds)
        plain = "tests.observations.plain_builders:Lookout"
        for name, other in (
            ("`stateless = True` in a plain builder", plain),
            ("A kernel in its place", LOOKOUT),
        ):
            both = learning(f"{plain}ForAll"), learning(other)
            report(f"{name}: decisions of training, Tests 0 to 4", *both, 4 * seconds)
    for observation in ("tree", "route") if "pettingzoo" in parts else ():
        name = f"`parallel_env` on `{observation}`, against `RailEnv` with its tree: steps"
        report(name, stock_steps(), pettingzoo_steps(observation), seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--parts", choices=("threads", "kernels", "observation", "pettingzoo"), nargs="+")
    parser.add_argument("--seconds", type=float)
    main(**vars(parser.parse_args()))
