import os
import subprocess
import sys

import flatland
import pytest

from reinforcement_learning import KitError, evaluate
from reinforcement_learning.envs.engines import StockEngine, fastest_engine
from reinforcement_learning.observations.builder import RouteObservation
from reinforcement_learning.submission.bundle_packages import flatland_folders
from tests.helpers import ROOT

pytestmark = pytest.mark.slow

ON_4_2_6 = (
    "tests/railway/test_simulator.py::test_twin_equals_stock_on_generated_episodes",
    "tests/railway/test_simulator.py::test_twin_equals_stock_at_dead_ends_and_symmetric_switches",
    "tests/railway/test_simulator.py::test_twin_equals_stock_on_public_files",
)


@pytest.mark.installs
def test_the_twin_equals_flatland_4_2_6_too(tmp_path):
    (folder,) = flatland_folders("4.2.6", tmp_path)
    program = "import flatland, pytest; assert flatland.__version__ == '4.2.6'; exit(pytest.main())"
    done = subprocess.run(
        [sys.executable, "-c", program, "-q", *ON_4_2_6],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": folder},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr


def test_an_unknown_version_is_never_simulated(monkeypatch):
    monkeypatch.setattr(flatland, "__version__", "5.0.0")
    assert fastest_engine([], RouteObservation(), "default") is StockEngine
    with pytest.raises(KitError, match=r"cannot run flatland-rl 5\.0\.0"):
        evaluate("ppo", suite="quick", lookahead=2, processes=1)
