"""A change to an observation, or to anything else that a checkpoint relies on, must not pass unnoticed."""

import numpy as np
import pytest

from reinforcement_learning.evaluation.scoring import evaluate
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.policies.choice import PolicyChoice
from reinforcement_learning.policies.names import SHIPPED, shipped_folder
from reinforcement_learning.scenarios.selection import EvaluationChoice
from tests.helpers import data_path, settings_of

# What each scored on these episodes when it was shipped. Rounding may tip a few decisions elsewhere.
SCORES = {"ppo": 0.880, "dddqn": 0.937, "ppg": 0.933, "dmc": 0.918, "ppo-ecml": 0.983}
TOLERANCE = 0.02


def fixed_episodes(name):
    if name == "ppo-ecml":
        return EvaluationChoice(envs=data_path("ecml2026/example_curriculum.zip")).cases()[12::9], "ecml2026"
    return EvaluationChoice(tests="1-3", levels=3, seed=77).cases(), "default"


@pytest.mark.parametrize("name", SHIPPED)
def test_its_score_has_not_dropped(name):
    (result,) = evaluate([PolicyChoice(name)], *fixed_episodes(name), processes=1)
    assert np.mean([episode.score for episode in result.episodes]) > SCORES[name] - TOLERANCE


@pytest.mark.parametrize("name", SHIPPED)
def test_it_is_small_and_its_config_holds_the_settings_that_trained_it(name):
    path = shipped_folder() / f"{name}.pt"
    run, learner, _ = settings_of(["--config", str(path.with_suffix(".toml"))])
    assert Checkpoint.read(path).config.items() <= (run.plain() | learner.plain()).items()
    assert path.stat().st_size < 5 * 10**6
