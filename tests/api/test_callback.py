import contextlib
import json
import random

import numpy as np
import pytest
import torch

from reinforcement_learning import load_policy, train
from tests.helpers import SMALL_FLAGS, metrics_of, same_weights

RUN = SMALL_FLAGS | {"decisions": 8000, "rollout_size": 512, "evaluations": 4, "policy": "ppo"}


@pytest.mark.slow
def test_it_gets_every_line_and_has_no_effect_on_a_policy_that_draws_from_the_global_generators(tmp_path):
    lines, drawn = [], []

    def meddle(line):
        lines.append(line)
        drawn.append((random.random(), np.random.rand(), torch.rand(1).item()))
        return 17  # As file.write does.

    flags = RUN | {"policy": "docs.examples.mappo:MAPPO"}
    del flags["rollout_size"]
    watched, plain = train(**flags, callback=meddle, out=tmp_path / "a"), train(**flags, out=tmp_path / "b")
    assert lines == [json.loads(line) for line in (watched / "metrics.jsonl").read_text().splitlines()]
    assert len(set(np.ravel(drawn))) == 3 * len(lines) >= 15
    assert same_weights(watched, plain)


@pytest.mark.parametrize("raises", [False, True])
def test_a_stopped_run_is_saved_and_resumes_to_the_weights_of_an_unbroken_one(tmp_path, raises):
    def stop(line):
        if raises and line["kind"] == "evaluation":
            raise SystemExit
        return np.equal(line["kind"] == "evaluation", True)

    with pytest.raises(SystemExit) if raises else contextlib.nullcontext():
        train(**RUN, callback=stop, out=tmp_path / "a")
    assert 2000 <= metrics_of(tmp_path / "a")[-1]["decisions"] < 2500
    load_policy(tmp_path / "a")
    assert same_weights(train(resume=tmp_path / "a"), train(**RUN, out=tmp_path / "b"))
