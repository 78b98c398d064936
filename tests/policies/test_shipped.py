"""A change to an observation, or to anything else that a checkpoint relies on, must not pass unnoticed."""

import tomllib

import pytest

from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.policies.spec import SHIPPED, shipped_folder
from tests.helpers import RULES, best_rules_score, data_path, settings_of, twin_score

# A little below what each scored when it was shipped, as rounding may tip a few decisions elsewhere.
SCORE_THRESHOLDS = {
    "ppo": 0.89,
    "dddqn": 0.88,
    "ppg": 0.87,
    "dmc": 0.845,
    "ppo-ecml": 0.87,
    "ppo-attention": 0.88,
}
SCORE_THRESHOLDS |= {"ppo-dispatch": 0.944, "ppo-dispatch-ecml": 0.95}
CONSTANT_ANSWERS = ("first-come", "utils.peers:Yielding")


@pytest.mark.slow
@pytest.mark.parametrize("name", SHIPPED)
def test_it_stays_above_its_score_threshold_and_rules_that_learn_nothing_below(name):
    episodes, rules = {"tests": "3-4"}, CONSTANT_ANSWERS if "dispatch" in name else RULES
    if name == "dmc":  # It only ties the tuned rule, as docs/results.md says.
        rules = ("shortest-path",)
    if name.endswith("-ecml"):
        episodes = {"suite": "ecml2026-dense", "tests": "2", "ecml_folder": data_path("ecml2026"), "count": 8}
    if name == "ppo-ecml":  # On so few episodes, one jam would outweigh its lead.
        rules = ("random",)
    assert twin_score(name, **episodes) > SCORE_THRESHOLDS[name] > best_rules_score(rules=rules, **episodes)


@pytest.mark.parametrize("name", SHIPPED)
def test_it_is_small_and_its_config_holds_the_settings_that_trained_it(name):
    path = shipped_folder() / f"{name}.pt"
    folder = ["--ecml-folder", str(data_path("ecml2026"))] if name.endswith("-ecml") else []
    config = Checkpoint.read(path).config
    stage = config.get("load_policy", "")
    if stage.startswith("../runs/"):  # Those are not shipped, but their configs are.
        del config["load_policy"]
        folder += ["--load-policy", name]
    while stage.startswith("../runs/"):
        earlier = shipped_folder() / f"{stage.removeprefix('../runs/')}.toml"
        assert settings_of(["--config", str(earlier), *folder])[0].decisions
        stage = tomllib.loads(earlier.read_text()).get("load_policy", "")
    run, learner, _ = settings_of(["--config", str(path.with_suffix(".toml")), *folder])
    assert config.items() <= (run.plain() | learner.plain()).items()
    assert path.stat().st_size < 5 * 10**6
