import gc
import os
import shutil
import subprocess
import tempfile

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["XDG_STATE_HOME"] = tempfile.mkdtemp()  # Where the kit notes which copies of code it wrote.
for display in ("DISPLAY", "WAYLAND_DISPLAY"):  # Everything must work without a screen.
    os.environ.pop(display, None)
gc.set_threshold(50_000)  # Importing and compiling make many objects, and little garbage.

import pytest  # noqa: E402
import redis  # noqa: E402

from reinforcement_learning.cli.main import main  # noqa: E402
from tests.helpers import SMALL_RUN, free_port, require, wait_until  # noqa: E402


def pytest_collection_modifyitems(items):
    """The longest begin first, so that no core idles at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("installs"))


@pytest.fixture(scope="session", autouse=True)
def one_core():
    """The other has tests of its own, so helper processes that nobody asked for would only take time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
        yield


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})


@pytest.fixture
def kit(capsys):
    """Runs a command in this process, and returns what it printed."""

    def run(*arguments):
        capsys.readouterr()
        main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return printed.out + printed.err

    return run


@pytest.fixture
def refusal():
    """Runs a command that must fail, and returns its one line."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        assert isinstance(stop.value.code, str), "exits non-zero, with a message"
        assert "\n" not in stop.value.code
        return stop.value.code

    return run


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "run"
    options = ("--decisions", 30_000, "--rollout-size", 1024, "--checkpoint-seconds", 0.3, "--evaluations", 2)
    main([str(word) for word in ("train", *SMALL_RUN, *options, "--out", folder)])
    return folder


@pytest.fixture(scope="session")
def sweep(tmp_path_factory):
    """Three seeds of two settings, in folders named SETTING-SEED."""
    folder = tmp_path_factory.mktemp("sweep")
    options = ("--load-policy", "ppo", "--decisions", 1200, "--rollout-size", 512, "--evaluations", 2)
    for number, bonus in enumerate((1.5, 0)):
        for seed in range(3):
            own = ("--arrival-bonus", bonus, "--seed", seed, "--out", folder / f"{number}-{seed}")
            main([str(word) for word in ("train", *SMALL_RUN, *options, *own)])
    return folder


@pytest.fixture
def redis_port(tmp_path):
    require(shutil.which("redis-server"), "needs redis-server")
    port = free_port()
    server = subprocess.Popen(
        ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""], cwd=tmp_path
    )

    def answers():
        try:
            return redis.Redis("127.0.0.1", port).ping()
        except redis.ConnectionError:
            return False

    try:
        wait_until(answers)
        yield port
    finally:
        server.kill()
        server.wait()
