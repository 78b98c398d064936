"""Breakdowns that the user sets."""

import json

import numpy as np
import pytest

from reinforcement_learning import KitError, VectorEnv, compare, evaluate, generate, inspect, replay, train
from reinforcement_learning.scenarios.selection import EvaluationEpisodes
from tests.helpers import EAST, SMALL_FLAGS, data_path, drawn_env, generate_env, grid_of, metrics_of, save_env
from tests.helpers import train as service

FEW = {"processes": 1}


@pytest.fixture
def line(tmp_path):
    """Train 1 follows train 0, and train 2 has a track to itself. Each is just on time."""
    grid = grid_of([(0, 0), (0, 29)], [(2, 0), (2, 29)], shape=(3, 30))
    trains = [
        service((row, column), EAST, (row, column + 20), due=22) for row, column in ((0, 5), (0, 2), (2, 2))
    ]
    return save_env(drawn_env(grid, trains, step_limit=100), tmp_path / "line.pkl")


@pytest.fixture
def busy(tmp_path):
    return save_env(generate_env(n_agents=12, seed=2, malfunction_interval=80), tmp_path / "busy.pkl")


def results(rows):
    return [(row["score"], row["arrived"], row["steps"], row.get("delayed")) for row in rows]


def stock_breakdowns(**flags):
    """By episode, all that begin while no train moves: the step, the train and the length."""
    found = []
    for source, key in EvaluationEpisodes(**flags).cases():
        env, before, begun = source.open_env(key, "default"), {}, []
        for step in range(90):
            env.step({})
            now = {own.handle: own.malfunction_handler.malfunction_down_counter for own in env.agents}
            begun += [
                (step, handle, left + 1) for handle, left in now.items() if left > before.get(handle, 0)
            ]
            before = now
        found.append(begun)
    return found


@pytest.mark.parametrize("engine", ["compiled", "stock"])
def test_a_scripted_breakdown_costs_its_steps_and_delays_those_behind(line, engine):
    (row,) = evaluate("shortest-path", envs=line, breakdown="2@5+10", engine=engine, **FEW)
    assert (row["delayed"], row["breakdown_cost"]) == ("2: 10", pytest.approx(10 / (100 * 3)))
    (row,) = evaluate("shortest-path", envs=line, breakdown=["0@5+10", " 2 @ 5 + 500"], engine=engine, **FEW)
    assert row["delayed"].startswith("2: lost, 0: 10, 1: ")


def test_the_terminal_the_report_and_the_json_have_the_cost(kit, line, tmp_path):
    outputs = ("--report", tmp_path / "r.html", "--json", tmp_path / "r.json")
    printed = kit(
        "evaluate", "planner", "--envs", line, "--breakdown", "2@5+4", "--breakdown=2@6+30", *outputs
    )
    for text in (printed, (tmp_path / "r.html").read_text()):
        assert "costs planner 0.103 in score" in text and "train 2 of line by 31 steps" in text
    assert json.loads((tmp_path / "r.json").read_text())["policies"][0]["episodes"][0]["delayed"] == "2: 31"
    assert "No train arrives later" in kit("evaluate", "planner", "--envs", line, "--breakdown", "2@90+5")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["suite", "file", "listed", "ecml"])
@pytest.mark.parametrize("interval", [None, 0, 40])
def test_both_engines_give_the_same_results(kind, interval, busy, tmp_path):
    (listed := tmp_path / "metadata.csv").write_text(
        "test_id,env_id,n_agents,x_dim,y_dim,n_cities,seed\nTest_0,Level_0,5,30,30,2,4"
    )
    episodes = {
        "suite": {"suite": "quick", "tests": 0},
        "file": {"envs": busy},
        "listed": {"envs": listed},
    }.get(kind)
    episodes = episodes or {"suite": "ecml2026", "tests": 0, "ecml_folder": data_path("ecml2026")}
    levels = 1 if kind == "ecml" or interval == 0 else 2
    script = "0@0+400,1@9+25,2@60+40,3@100+300"
    flags = episodes | FEW | {"levels": levels, "breakdown_interval": interval, "breakdown": script}
    twin, stock = (evaluate("fixed-rule", engine=engine, **flags) for engine in ("compiled", "stock"))
    assert results(twin) == results(stock) and any(row["delayed"] for row in twin)


def test_a_script_leaves_the_random_breakdowns_of_other_trains_as_they_are(busy):
    (plain,), (scripted,) = stock_breakdowns(envs=busy), stock_breakdowns(envs=busy, breakdown="4@0+7")
    assert scripted[0] == (0, 4, 7)
    assert [own for own in scripted if own[1] != 4] == [own for own in plain if own[1] != 4] != []


def test_the_interval_replaces_a_files_and_keeps_its_durations(line, tmp_path):
    short = generate_env(n_agents=12, seed=2, malfunction_duration_min=2, malfunction_duration_max=3)
    (often,) = stock_breakdowns(envs=save_env(short, tmp_path / "short.pkl"), breakdown_interval=10)
    assert {steps for *_, steps in often} == {3, 4} and 60 < len(often) < 110
    assert {21 <= steps <= 51 for *_, steps in stock_breakdowns(envs=line, breakdown_interval=10)[0]} == {
        True
    }
    assert stock_breakdowns(envs=tmp_path / "short.pkl", breakdown_interval=0) == [[]]


@pytest.mark.parametrize("kind", ["suite", "file", "ecml"])
def test_an_environment_has_them_and_shows_a_scripted_one_only_when_it_happens(kind, busy):
    episodes = {"suite": {"suite": "quick", "maps": 1}, "file": {"envs": busy}}.get(kind)
    episodes = episodes or {"suite": "ecml2026-dense", "tests": 3, "ecml_folder": data_path("ecml2026")}

    def watch(**flags):
        env, seen = VectorEnv(episodes=2, **episodes, **flags), {}
        decisions = env.reset(seed=1)
        while (step := env.view(0).step) < 45:
            seen[step] = env.trains.malfunction.copy(), decisions.observation
            decisions = env.step(decisions.mask.argmax(axis=1)).decisions
        return seen

    calm, scripted = watch(breakdown_interval=0), watch(breakdown_interval=0, breakdown="1@30+9")
    assert not any(broken.any() for broken, _ in calm.values())
    assert all(np.array_equal(calm[step][1], scripted[step][1]) for step in calm if step <= 30)
    assert [scripted[step][0][:, 1].tolist() for step in (30, 31, 38, 39)] == [[0, 0], [8, 8], [1, 1], [0, 0]]
    # Each lasts over 20 steps, and at this interval 99% of trains have one by then.
    assert watch(breakdown_interval=5)[20][0][:, :4].all()


def test_a_files_first_draw_is_its_own_and_the_others_differ_and_replay(busy):
    own, *others = stock_breakdowns(envs=busy, levels=3)
    later = stock_breakdowns(envs=busy, levels=2, seed=1)
    assert [own] == stock_breakdowns(envs=busy) == later[:1]
    assert len({tuple(draw) for draw in (own, *others, later[1])}) == 4
    rows = evaluate("fixed-rule", envs=busy, levels=3, breakdown="0@9+9", **FEW)
    assert [row["episode"] for row in rows] == ["busy", "busy/Draw_1", "busy/Draw_2"]
    assert (
        replay("fixed-rule", envs=busy, episode="busy/Draw_2", breakdown="0@9+9").result.score
        == rows[2]["score"]
    )


@pytest.mark.parametrize("kind", ["suite", "file"])
def test_generated_files_hold_them(kind, busy, tmp_path):
    flags = {"suite": "quick", "tests": 0} if kind == "suite" else {"envs": busy}
    flags |= {"levels": 2, "breakdown_interval": 30, "breakdown": "2@3+70"}
    folder = generate(**flags, out=tmp_path / "set")
    assert stock_breakdowns(envs=folder) == stock_breakdowns(**flags)
    scores = [
        [row["score"] for row in evaluate("fixed-rule", **own, **FEW)] for own in ({"envs": folder}, flags)
    ]
    assert scores[0] == scores[1]
    assert "train 2 stands from step 3 to 73" in inspect(folder / "Test_0/Level_0.pkl")["Malfunctions"]
    env = VectorEnv(envs=folder, episodes=1, breakdown_interval=0)
    decisions = env.reset()
    while env.view(0).step < 40:
        decisions = env.step(decisions.mask.argmax(axis=1)).decisions
    assert env.trains.malfunction[0, :3].tolist() == [0, 0, 73 - env.view(0).step]


def test_a_run_trains_with_them_and_is_compared_with_them(tmp_path):
    flags = SMALL_FLAGS | {"tests": 0, "decisions": 600, "evaluations": 1}
    run = train(**flags, breakdown=[f"{handle}@0+9999" for handle in range(3)], out=tmp_path / "runs/a")
    assert metrics_of(run, "evaluation")[-1]["evaluation/completions_mean"] <= 0.25
    assert compare(run, levels=2, **FEW)[0]["arrived"] <= 0.25
    train(**flags, out=tmp_path / "runs/b")
    with pytest.raises(KitError, match=r"differ in breakdown, so .* with breakdown\.$"):
        compare(tmp_path / "runs", levels=2, **FEW)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--breakdown", "3@1+1"), "only the trains 0 to 2"),
        *(
            (("--breakdown", text), "TRAIN@STEP+STEPS")
            for text in ("1@5", "1@5+0", "1@5+9,", "a@1+1", "1@1+2000000")
        ),
        (("--breakdown-interval=-1",), "at least 0"),
        (("--breakdown-interval", "0.5"), "a whole number"),
        (("--levels", 2), "all draws would be the same"),
        (("--seed", 2), "Leave out --seed"),
    ],
)
def test_what_cannot_act_is_refused(refusal, line, flags, cause):
    assert cause in refusal("evaluate", "random", "--envs", line, *flags)
