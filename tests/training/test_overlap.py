"""Learning while collecting gives the same weights however the two are scheduled."""

import threading

import pytest

from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.kernels.threads import Threads
from reinforcement_learning.training.checkpointing import Checkpointer
from reinforcement_learning.training.overlap import LEAST_TRAINS, OverlappingCollector
from tests.helpers import SMALL_RUN, same_weights

DECISIONS = 20_000


class Crash(Exception):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("policy", [("ppo", "--rollout-size", 4096), ("dddqn",)], ids=["ppo", "dddqn"])
def test_neither_the_threads_nor_a_crash_change_the_weights(kit, tmp_path, monkeypatch, policy):
    command = (
        "train",
        *SMALL_RUN,
        "--concurrent-trains",
        LEAST_TRAINS,
        "--policy",
        *policy,
        "--evaluations",
        0,
    )
    kit(*command, "--decisions", DECISIONS, "--threads", 1, "--out", tmp_path / "one")
    kit(*command, "--decisions", DECISIONS, "--threads", 1, "--seed", 1, "--out", tmp_path / "other")
    collect = OverlappingCollector.collect

    def collect_until_crash(self, *arguments):
        if next(chunks, None) is None:
            raise Crash
        collect(self, *arguments)

    with monkeypatch.context() as patch:
        chunks = iter(range(5))
        patch.setattr(OverlappingCollector, "collect", collect_until_crash)
        patch.setattr(Checkpointer, "is_due", lambda *_: True)
        with pytest.raises(Crash):
            kit(*command, "--decisions", DECISIONS, "--threads", 3, "--out", tmp_path / "many")
    assert 0 < Checkpoint.read(tmp_path / "many" / "last.pt").totals["decisions"] < DECISIONS
    kit("train", "--resume", tmp_path / "many")
    assert same_weights(tmp_path / "one", tmp_path / "many")
    assert not same_weights(tmp_path / "one", tmp_path / "other")


def test_shares_are_all_done_while_the_other_thread_is_busy():
    threads, released = Threads(4, 2), threading.Event()
    finish = threads.begin(lambda: released.wait(60))
    assert threads.map(list) == [[0, 1], [2, 3]]
    released.set()
    assert finish() is True


@pytest.mark.parametrize("count", [1, 2])
def test_an_error_in_the_job_reaches_the_caller(count):
    finish = Threads(4, count).begin(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        finish()
