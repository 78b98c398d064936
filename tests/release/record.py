"""Writes what the tests of a release compare against. Run it in a checkout of that release:

    python -m tests.release.record tests/release/COMMIT

It uses the public interface, so that the tests can repeat each step on today's code.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from reinforcement_learning import RouteObservation, TreeObservation
from reinforcement_learning.cli.main import main
from reinforcement_learning.formats.checkpoint import Checkpoint
from tests.helpers import crowded_loop, varied_env

OWN = "tests.release.user_code"
SMALL = "--suite quick --tests 0-1 --maps 2 --concurrent-trains 24 --hidden-size 8 --batch-size 32"
SMALL += " --evaluations 2 --n-evaluation-episodes 2 --final-levels 0"
_PPO = "--rollout-size 128"
_KERNELS = f"--features {OWN}:lateness,{OWN}:company --reward-terms {OWN}:standing"
RUNS = {
    "attention": f"{_PPO} --network attention --attention-size 4 --attention-heads 2 --neighbours 2",
    "dispatch": "--control dispatch --plays 2 --rollout-size 64",
    "dmc-history": f"--policy dmc {_PPO} --buffer-size 60 --history 2",
    "own-features": f"{_PPO} {_KERNELS} --hold-steps 3 --network {OWN}:Scaled --factor 0.5",
    "bc": f"--policy bc {_PPO} --buffer-size 100",
    "ppg-recurrent": f"--policy ppg {_PPO} --policy-iterations 2 --recurrent-size 4",
    "versions": f"{_PPO} --observation route-v1 --control signals-v2",
    "tree": "--policy dddqn --buffer-size 60 --buffer-min-size 32 --max-depth 1",
    "ppo-critic-free": f"{_PPO} --critic False --buffer-size 100 --max-depth 1 --control signals",
    "own-subclass": f"--policy {OWN}:Cautious {_PPO}",
    "own-policy": f"--policy {OWN}:PickledNetwork --buffer-size 40",
    "own-wrapper": f"--policy {OWN}:PickledLearners",
}
EXPORTED = ("attention", "dispatch", "dmc-history", "own-features")
DECISIONS = 450  # For a run, and as many again when it is resumed.
EPISODES = {
    "generated": lambda: varied_env(3, n_agents=25),
    "stops": lambda: varied_env(6, n_agents=12, line_length=3),
    "loop": lambda: crowded_loop(2, trains=12, rewards="ecml2026", breakdowns=(0.03, 1, 9)),
}
BUILDERS = {"route": lambda: RouteObservation(version=1), "tree": lambda: TreeObservation(2)}


def kit(*arguments):
    main([str(argument) for argument in arguments])


def scores_of(policy):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "scores.json"
        kit("evaluate", policy, *["--suite", "quick", "--levels", 1, "--processes", 1], "--json", file)
        episodes = json.loads(file.read_text())["policies"][0]["episodes"]
    return [[episode[name] for name in ("score", "arrived", "steps")] for episode in episodes]


def ending_of(run):
    """The totals of a run, and the size of each of its weights."""
    last = Checkpoint.read(run / "last.pt")
    arrays = last.weights.values()
    totals = [last.totals[name] for name in ("train_steps", "decisions", "episodes")]
    return {"totals": totals, "weights": [float(np.abs(np.asarray(array, float)).sum()) for array in arrays]}


def resumed(run):
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(run, Path(folder) / "run")
        kit("train", "--resume", copy, "--decisions", ending_of(run)["totals"][1] + DECISIONS)
        return ending_of(copy)


def trace_of(builder_name, episode_name):
    """Every train's values, mask and Flatland action at every step, under random legal choices."""
    env, builder, random = EPISODES[episode_name](), BUILDERS[builder_name](), np.random.default_rng(0)
    env.obs_builder = builder
    builder.reset(env)
    handles, steps = env.get_agent_handles(), []
    observations = builder.get_many(handles)
    while not env.dones["__all__"] and len(steps) < 250:
        odds = builder.masks * ([6, 2, 1] if builder.action_count == 3 else [1, 3, 9, 3, 1])
        choices = {h: random.choice(len(odds[h]), p=odds[h] / odds[h].sum()) for h in builder.deciding}
        actions = builder.env_actions(choices)
        asked = np.isin(handles, builder.deciding)
        steps.append((list(observations.values()), builder.masks, asked, list(actions.values())))
        observations = env.step(actions)[0]
    columns = map(np.array, zip(*steps, strict=True))
    return dict(zip(("values", "masks", "asked", "actions"), columns, strict=True))


def record(folder):
    scores = {}
    for name, flags in RUNS.items():
        run = folder / name
        kit("train", *SMALL.split(), *flags.split(), "--decisions", DECISIONS, "--out", run)
        for local in (*run.glob("events.*"), *run.glob(".*lock")):  # They name the machine, or are empty.
            local.unlink()
        scores[name] = scores_of(run / "last.pt")
    for name in EXPORTED:
        kit("export", folder / name / "last.pt", "--onnx", folder / f"{name}.onnx")
        scores[f"{name}.onnx"] = scores_of(folder / f"{name}.onnx")
    (folder / "expected.json").write_text(json.dumps({"scores": scores}) + "\n")


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    record(Path(sys.argv[1]))
