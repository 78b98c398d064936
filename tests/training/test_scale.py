import importlib.util
import os
import pickle
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
import torch

from reinforcement_learning.common.batches import Decisions
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.observations.registry import make_builder
from reinforcement_learning.training.schedules import Conditions
from reinforcement_learning.training.workers.worker import Request, Worker, WorkerSpec
from tests.helpers import (
    OWN_CODE,
    ROOT,
    SMALL_RUN,
    child_environment,
    free_port,
    generate_env,
    kit_command,
    metrics_of,
    require,
    save_env,
    setup_of,
    wait_until,
)
from tests.learners.variants import flags_of

pytestmark = pytest.mark.slow


@contextmanager
def endless_training(folder, *options):
    command = kit_command("train", *SMALL_RUN, "--minutes", 30, "--evaluations", 0, "--out", folder, *options)
    process = psutil.Popen(command, env=child_environment())
    try:
        wait_until(lambda: metrics_of(folder) or process.poll() is not None)
        assert process.poll() is None
        yield process
    finally:
        for member in [*process.children(recursive=True), process] if process.poll() is None else ():
            member.kill()


def workers_of(process, sign):
    return [
        child
        for child in process.children(recursive=True)
        if is_alive(child) and sign in " ".join(child.cmdline())
    ]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def total(folder, tag):
    return sum(line[tag] for line in metrics_of(folder))


@pytest.mark.parametrize(
    "options",
    [flags_of("ppg-detach-ewma-recurrent"), flags_of("dmc-history"), [*flags_of("dddqn-n-step"), *OWN_CODE]],
    ids=["ppg", "dmc", "dddqn-own-code"],
)
def test_every_kind_of_learner_trains_and_resumes_with_workers(kit, tmp_path, options):
    kit(
        "train",
        *SMALL_RUN,
        *options,
        "--workers",
        1,
        "--decisions",
        6000,
        "--evaluations",
        1,
        "--out",
        tmp_path,
    )
    before = Checkpoint.read(tmp_path / "last.pt")
    kit("train", "--resume", tmp_path, "--decisions", before.totals["decisions"] + 4000)
    after = Checkpoint.read(tmp_path / "last.pt")
    assert after.totals["decisions"] >= before.totals["decisions"] + 4000
    assert any(not torch.equal(after.weights[name], tensor) for name, tensor in before.weights.items())


@pytest.mark.parametrize(
    ("options", "sign"), [((), "spawn_main"), (("--ray", "local"), "ray::Worker")], ids=["local", "ray"]
)
def test_a_killed_worker_is_replaced_and_a_killed_learner_leaves_nobody(tmp_path, options, sign):
    require(not options or importlib.util.find_spec("ray"), "needs the extra: ray")
    with endless_training(tmp_path, *flags_of("ppo"), "--workers", 2, *options) as learner:
        listening = [
            c.laddr.ip
            for p in learner.children(recursive=True)
            for c in p.net_connections()
            if c.status == "LISTEN"
        ]
        assert all(address.endswith(("127.0.0.1", "::1")) for address in listening)
        assert not workers_of(learner, "dashboard/dashboard.py"), "it would ask cloud metadata addresses"
        workers_of(learner, sign)[0].kill()
        wait_until(lambda: total(tmp_path, "workers/restarts") == 1)
        lines = len(metrics_of(tmp_path))
        wait_until(lambda: len(metrics_of(tmp_path)) > lines)
        assert len(workers_of(learner, sign)) == 2
        family, agents = learner.children(recursive=True), workers_of(learner, "Agent")
        learner.kill()
        learner.wait()
        for agent in agents:  # Ray's own two try for a minute to report the end, before they go.
            agent.kill()
        wait_until(lambda: not any(map(is_alive, family)))


def test_a_schedulers_sigterm_to_learner_and_workers_saves_and_exits_with_143(tmp_path):
    with endless_training(tmp_path, *flags_of("ppo"), "--workers", 1, "--checkpoint-seconds", 0) as learner:
        family = [learner, *learner.children(recursive=True)]
        for member in family:
            member.terminate()
        assert learner.wait() == 143
        assert Checkpoint.read(tmp_path / "last.pt").totals["decisions"] > 0
        wait_until(lambda: not any(map(is_alive, family)))


def test_learning_goes_on_without_a_straggler_whose_stale_data_is_dropped(tmp_path):
    with endless_training(tmp_path, *flags_of("ppo"), "--workers", 2, "--stragglers", 1) as learner:
        straggler, lines = workers_of(learner, "spawn_main")[0], len(metrics_of(tmp_path))
        straggler.send_signal(signal.SIGSTOP)
        wait_until(lambda: len(metrics_of(tmp_path)) > lines + 2)
        assert metrics_of(tmp_path)[-1]["workers/dropped_transitions"] == 0
        dropped = total(tmp_path, "workers/dropped_transitions")
        straggler.send_signal(signal.SIGCONT)
        wait_until(lambda: total(tmp_path, "workers/dropped_transitions") > dropped)


def test_a_source_takes_its_file_along_to_a_worker(tmp_path):
    from reinforcement_learning.scenarios.selection import EpisodeSettings
    from reinforcement_learning.scenarios.sources import EpisodeKey, Purpose

    file = save_env(generate_env(seed=1), tmp_path / "env.pkl")
    sent = pickle.dumps(EpisodeSettings(envs=file).sources())
    file.unlink()
    assert len(pickle.loads(sent)[0].draw_episode(EpisodeKey(Purpose.TRAINING, 0), "default").trains) == 7


def test_two_ranks_end_with_equal_weights_and_one_writes(tmp_path):
    variants = ["ppg-detach-ewma-recurrent", "ppo-critic-free", "dmc", "dddqn-prioritised"]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--master-addr",
        "127.0.0.1",
    ]
    launch += ["--master-port", str(free_port()), str(ROOT / "tests" / "training" / "rank_script.py")]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    subprocess.run(
        [*launch, tmp_path, *variants], env=child_environment(GLOO_SOCKET_IFNAME=loopback), check=True
    )
    for variant in variants:
        first, second = (torch.load(tmp_path / f"{variant}-{rank}.pt") for rank in range(2))
        torch.testing.assert_close(first["weights"], second["weights"], rtol=0, atol=0)
        torch.testing.assert_close(first["weights"], Checkpoint.read(tmp_path / variant / "last.pt").weights)
        assert first["loss"] != second["loss"], "they learned, and from different episodes"
        assert len([name for name in os.listdir(tmp_path / variant) if name.startswith("events")]) == 1


def test_workers_are_told_the_progress_and_each_has_its_device(kit, refusal, tmp_path):
    options = (
        "--policy",
        "tests.training.user_classes:ReportsFromWorkers",
        "--decisions",
        12_000,
        "--evaluations",
        0,
    )
    kit("train", *SMALL_RUN, *options, "--workers", 2, "--worker-device", "cpu:0, cpu:1", "--out", tmp_path)
    last = metrics_of(tmp_path)[-1]
    assert (last["training/devices"], last["training/progress"] > 0.3) == (2, True)
    assert "--workers" in refusal("train", "--workers", 1, "--worker-device", "cpu,cpu")


def test_a_worker_explores_although_its_policy_plays_greedily():
    config, recipe, *_ = setup_of(*SMALL_RUN, "--greedy")
    layout = make_builder(config).layout()
    weights = pickle.dumps(recipe.make(layout, evaluation_mode=True).weights())
    worker = Worker(WorkerSpec(config, recipe, config.sources(), layout, seed=(0,)))
    rows = worker.serve(Request(500, Conditions(0.0, 1), weights)).transitions
    greedy = recipe.make(layout, evaluation_mode=True)
    greedy.load_weights(pickle.loads(weights))
    assert (greedy.act_batch(Decisions(rows.slot, rows.observation, rows.mask)) != rows.action).mean() > 0.2
