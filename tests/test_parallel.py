import os
import time
from pathlib import Path

import pytest

from reinforcement_learning import KitError
from reinforcement_learning.common.processes import Helpers


def meet(folder, parent, fault):
    """This process waits in its job until a helper has taken the other."""
    if os.getpid() == parent:
        while not Path(folder, "taken").exists():
            time.sleep(0.01)
        return "parent"
    Path(folder, "taken").touch()
    if fault == "raises":
        raise KitError("from the helper")
    return os._exit(1) if fault == "dies" else "helper"


def run_jobs(function, jobs, processes):
    with Helpers(processes) as helpers:
        yield from helpers.share(function, jobs)


def test_this_process_and_its_helper_share_the_jobs(tmp_path):
    results = dict(run_jobs(meet, [(tmp_path, os.getpid(), None)] * 2, processes=2))
    assert (sorted(results), sorted(results.values())) == ([0, 1], ["helper", "parent"])


@pytest.mark.parametrize(("fault", "message"), [("raises", "from the helper"), ("dies", "process died")])
def test_a_helpers_fault_is_reported(tmp_path, fault, message):
    with pytest.raises(KitError, match=message):
        list(run_jobs(meet, [(tmp_path, os.getpid(), fault)] * 2, processes=2))
