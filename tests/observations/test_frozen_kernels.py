"""A kernel is a value: fixed when an environment begins, repeatable, and named when it fails."""

import enum
import math
import random
import signal
import subprocess
import sys
import time
from collections import namedtuple
from pathlib import Path
from types import ModuleType

import numba
import numpy as np
import pytest

from reinforcement_learning import KitError, VectorEnv, evaluate, kernel, train
from reinforcement_learning.common.kept_code import import_code, name_for
from tests.helpers import SMALL_FLAGS, child_environment, kit_command, same_weights, wait_until
from tests.observations import faulty_kernels

SMALL = {"suite": "quick", "episodes": 2, "maps": 2}
SCALE, DEPART, TABLE = 1.0, True, np.arange(1000.0)
Pair = namedtuple("Pair", "near far", defaults=[2.0])
Turn = enum.IntEnum("Turn", "LEFT FORWARD")
ODD = Pair(np.float32(0.5), (math.inf, np.array([[1, 2]], np.int8)))
settings = ModuleType("settings")
settings.SCALE = 1.0


@numba.njit
def _scale():
    return SCALE


@kernel
def scales(view, handle):
    return SCALE, _scale(), settings.SCALE, TABLE[1]


@kernel
def may_depart(view, handle, action):
    return DEPART or action == 2


@kernel
def noisy(view, handle):
    return view.trains[handle].on_map, np.random.normal(), random.random()


def first_values(env):
    return env.reset().observation[0].tolist()


def test_each_environment_keeps_the_values_that_it_began_with(monkeypatch):
    envs = []
    for value in (1.0, 2.0, 3.0):
        monkeypatch.setitem(globals(), "SCALE", value)
        monkeypatch.setitem(globals(), "TABLE", TABLE.copy())
        monkeypatch.setattr(settings, "SCALE", -value)
        TABLE[1] = 10 * value
        envs.append(VectorEnv(**SMALL, observation=scales))
    assert list(map(first_values, envs)) == [[value, value, -value, 10 * value] for value in (1, 2, 3)]


def test_kernels_from_a_loop_keep_their_own_defaults_and_closures():
    features = []
    for factor in (1.0, 2.0, 3.0):

        @kernel
        def times(view, handle, factor=factor):
            return factor

        features.append(times)
    features += map(lambda own: kernel(lambda view, handle: own), (4, 5))
    assert first_values(VectorEnv(**SMALL, features=features))[96:] == [1, 2, 3, 4, 5]


def test_a_frozen_kernel_gives_what_its_function_gives():
    def with_limit(limit):
        def clipped(value):
            return min(value, limit)

        return kernel(clipped)

    low, high = with_limit(1.5), with_limit(2.5)

    @kernel
    def mixed(view: "Unknown", handle: int, turn=Turn.FORWARD):  # noqa: F821
        """It reads every kind of value."""
        squares = [np.square(own) for own in range(handle)]
        limit = max(low(3.0), high(3.0))
        return (
            Pair(ODD.near + (turn == Turn.FORWARD), ODD.far[0]),
            ODD.far[1][0, 1],
            TABLE[999],
            squares[-1],
            math.sqrt(limit),
        )

    assert import_code(name_for(mixed))(0, 4) == mixed.py_func(0, 4)


def test_a_digest_ignores_comments_and_layout_and_nothing_else(tmp_path):
    def digest(body, number=1):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.py"
        path.write_text(
            f"from reinforcement_learning import kernel\nN = {number}\n@kernel\ndef f(v, h):{body}"
        )
        exec(compile(path.read_text(), path, "exec"), names := {"__name__": "m"})
        return name_for(names["f"])

    same = digest(" return N + h"), digest('\n  """Text."""\n  # Why\n  return (N+\n  h)  # so\nM = 3')
    assert same[0] == same[1]
    assert (
        len({same[0], digest(" return h + N"), digest(" return N + h", 2), digest(" return N + h", 1.0)}) == 4
    )


def test_a_kernel_without_source_is_frozen_too():
    exec("def f(view, handle, more=2):\n    return N + more", names := {"N": 1, "__name__": "__main__"})
    env = VectorEnv(**SMALL, observation=kernel(names["f"]))
    names["N"] = 5
    assert first_values(env) == [3]


@pytest.mark.slow
@pytest.mark.parametrize("mask", [may_depart, f"{__name__}:may_depart"], ids=["object", "name"])
def test_a_changed_variable_reaches_every_process(monkeypatch, mask):
    monkeypatch.setitem(globals(), "DEPART", False)
    rows = evaluate("shortest-path", suite="quick", levels=12, mask=mask, processes=2)
    assert {row["arrived"] for row in rows} == {0}


def test_noise_in_a_kernel_repeats_with_the_seed(tmp_path):
    flags = SMALL_FLAGS | {"observation": noisy, "decisions": 1500, "evaluations": 0}
    runs = [train(**flags, threads=threads, out=tmp_path / str(threads)) for threads in (1, 2)]
    assert same_weights(*runs)
    few = {"suite": "quick", "levels": 1, "processes": 1}
    twin, stock = ([row["score"] for row in evaluate(runs[0], **few, engine=e)] for e in ("auto", "stock"))
    assert twin == stock
    env, noise = VectorEnv(**SMALL, observation=noisy), []
    decisions = env.reset()
    while len(noise) < 500:
        noise += decisions.observation[:, 1:].tolist()
        decisions = env.step(decisions.mask.argmax(axis=1)).decisions
    np.testing.assert_allclose([np.mean(noise, 0), np.std(noise, 0)], [[0, 0.5], [1, 0.29]], atol=0.15)


@pytest.mark.parametrize(
    ("name", "cause", "line"),
    [
        ("fancy", "-1 as an index", "view.rows[view.exits["),
        ("fancy_pair", "-1 as an index", "view.distances[0, view.exits"),
        ("fancy_far", "out of bounds", "10**6"),
        ("via_njit", "-1 as an index", "view.rows[node]"),
        ("via_njit_far", "out of bounds", "view.rows[node]"),
        ("towards_neg", "-1 as a goal", None),
        ("column_slice", "-1 as an index", "view.distances[:,"),
        ("row_slice", "-1 as an index", "0), :]"),
        ("split", "another size", None),
        ("split_around", "another size", None),
        ("text", "no number", None),
        ("forgets", "returned None", None),
        ("asserts", "too late", "assert view.step"),
        ("divides", "division by zero", None),
        ("nothing", "returned 0 numbers", None),
        ("huge", "1 to 50,000", None),
        ("misspelt", "no field 'sped'. Did you mean 'speed'?", None),
        ("undefined", "SIGHT, which is not defined", None),
        ("reads_a_list", "NAMES, which is a list", None),
        ("as_tuple", "no truth value", None),
        ("as_array", "no truth value", None),
        ("nan", "no truth value", None),
    ],
)
def test_a_slip_gets_one_line_with_the_kernel_its_line_and_the_cause(name, cause, line):
    use = "mask" if cause == "no truth value" else "observation"
    with pytest.raises(KitError) as refusal:
        env = VectorEnv(**SMALL, **{use: f"{faulty_kernels.__name__}:{name}"})
        decisions = env.reset()
        for _ in range(40):
            decisions = env.step(decisions.mask.argmax(axis=1)).decisions
    message, lines = str(refusal.value), Path(faulty_kernels.__file__).read_text().splitlines()
    assert name in message and cause in message and "\n" not in message
    if line:
        number = next(number for number, text in enumerate(lines, 1) if line in text)
        assert f"faulty_kernels.py, line {number}:" in message


@pytest.mark.slow
@pytest.mark.parametrize(("number", "caller"), [(signal.SIGTERM, "command"), (signal.SIGINT, "script")])
def test_the_second_signal_ends_a_kernel_that_never_returns(tmp_path, number, caller):
    flags = {
        "observation": f"{faulty_kernels.__name__}:endless",
        "suite": "quick",
        "maps": 2,
        "out": str(tmp_path),
    }
    script = [
        sys.executable,
        "-c",
        f"from reinforcement_learning import train; train(**{flags}, final_levels=0)",
    ]
    command = kit_command(
        "train", *(f"--{name}={value}" for name, value in flags.items()), "--final-levels=0"
    )
    with subprocess.Popen(
        command if caller == "command" else script, env=child_environment(), stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            wait_until(lambda: list(tmp_path.glob("events.*")))
            time.sleep(3)  # It is 20 steps from its endless loop.
            for _ in range(2):
                process.send_signal(number)
                time.sleep(0.3)
            assert "endless does not return" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 128 + number
