"""Three questions about a policy: where it loses, which inputs it needs, and whether to train on."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field

from reinforcement_learning.api.global_state import callers_state_kept
from reinforcement_learning.api.notebooks import framed
from reinforcement_learning.api.signatures import takes
from reinforcement_learning.common.files import check_outputs, write_text
from reinforcement_learning.common.kept_code import offer_code
from reinforcement_learning.common.settings import PositiveAmount
from reinforcement_learning.errors import KitError
from reinforcement_learning.evaluation.explanation import Section, on_inputs, on_losses, on_training
from reinforcement_learning.evaluation.importance import Shuffler, named_inputs
from reinforcement_learning.evaluation.rendering import render
from reinforcement_learning.evaluation.results import PolicyResult, paired_difference
from reinforcement_learning.evaluation.scoring import result_of
from reinforcement_learning.formats.config_file import read_config
from reinforcement_learning.formats.run_folder import RunFolder
from reinforcement_learning.policies.loading import load, rewards_of
from reinforcement_learning.policies.player import Player
from reinforcement_learning.policies.shared_flags import share_out_flags
from reinforcement_learning.policies.spec import (
    PolicyFile,
    PolicySettings,
    PolicySpec,
    best_rule,
    parse_policy,
)
from reinforcement_learning.policy import Policy
from reinforcement_learning.scenarios.map_pool import prepare_maps
from reinforcement_learning.scenarios.selection import EpisodeSettings
from reinforcement_learning.scenarios.sources import Case, Source
from reinforcement_learning.training.held_out import split_sources
from reinforcement_learning.training.settings import RunSettings
from reinforcement_learning.training.validation import selection_cases

USUAL_EPISODES, FEWEST_EPISODES, FEWEST_INPUTS, MAPS = 72, 4, 3, 2
FIRST_PLAY = 1 / 14  # The share of the time for one play of all episodes.


class ExplainSettings(PolicySettings, EpisodeSettings):
    seconds: PositiveAmount = Field(default=35, le=86_400)
    """About how long to play. With more, it plays more episodes, and shuffles more inputs."""
    report: Path | None = None
    """Write a page here."""


@dataclass
class Explanation:
    lead: float  # Over the rule.
    inputs: list[
        dict[str, Any]
    ]  # `name`, the score `lost` when it is shuffled, and its `margin`. Most first.
    sections: list[Section] = field(repr=False)
    page: str = field(repr=False)

    def _repr_html_(self) -> str:
        return framed(self.page)


@takes(ExplainSettings, without=["lookahead"])
def explain(policy: str | Path | type | Policy, **flags: Any) -> Explanation:
    """Say where a policy loses against the best rule, which inputs it needs, and whether to train on.

    A notebook shows the result as a page. It has the attributes `lead`, `inputs` and `page`.
    """
    options = ExplainSettings.from_arguments(flags)
    with callers_state_kept():
        return run_explanation(parse_policy(policy, options), options)


def run_explanation(spec: PolicySpec, options: ExplainSettings) -> Explanation:
    if options.lookahead:
        raise KitError("--lookahead would take too long to explain. Leave it out.")
    path = spec.path if isinstance(spec, PolicyFile) else None
    check_outputs({"--report": options.report}, [options.envs, path])
    run = RunFolder(path.parent) if path and RunFolder(path.parent).config.exists() else None
    sources, rewards, origin = _episodes(spec, run, options)
    cases = selection_cases(sources, max(USUAL_EPISODES, int(2 * options.seconds)), MAPS, draw=1)
    player = load(*share_out_flags([spec], cases[0]))
    rule = best_rule(player.builder.control.name)
    prepare_maps(filter(None, (source.map_for(key) for source, key in cases)), lambda: None)
    player.play_quickly(cases[:1], rewards)  # So that compiling takes nothing from the time.

    began, shuffler = time.monotonic(), Shuffler(player)
    ours = _play_while(player, cases, rewards, began + FIRST_PLAY * options.seconds, min(len(sources), 18))
    cases = cases[: len(ours.episodes)]
    theirs = _play(load(parse_policy(rule)), cases, rewards, rule)
    named = named_inputs(player.builder) if player.builder.observation.dtype is not object else {}
    changes, inputs, seconds = shuffler.ranked(named), [], 0.0  # type: ignore[var-annotated]
    for name, share in changes.items():
        if len(inputs) >= FEWEST_INPUTS and time.monotonic() + seconds > began + options.seconds:
            break
        start = time.monotonic()
        shuffler.shuffle(named[name])
        lost = paired_difference(ours, _play(player, cases, rewards))
        inputs.append(
            {"name": name, "lost": lost["mean"], "margin": lost["margin"], "choices_changed": share}
        )
        seconds = time.monotonic() - start
    inputs.sort(key=lambda own: -own["lost"])

    constant = [name for name in named if name not in changes]
    played = f"{origin}, drawn as in training on {MAPS} maps a test"
    sections = [on_losses(ours, theirs, played), on_inputs(inputs, len(changes), constant), on_training(run)]
    page = render("explanation.html", name=spec.name, sections=sections)
    if options.report:
        write_text(options.report, page)
    return Explanation(paired_difference(ours, theirs)["mean"], inputs, sections, page)


def _episodes(
    spec: PolicySpec, run: RunFolder | None, options: ExplainSettings
) -> tuple[list[Source], str, str]:
    """Their sources, rewards and origin. By default those of a run's closing table."""
    trained, is_chosen = rewards_of(spec), bool(options.suite or options.envs or options.is_own_test)
    if is_chosen or not run:
        options = options if is_chosen else options.replace(tests=options.tests or "0-8")
        rewards = options.rewards or (options.envs and trained) or options.reward_name
        return options.sources(), str(rewards), options.origin()
    given = EpisodeSettings.part_of(options).plain()
    given |= {"evaluation_tests": given.pop("tests")} if options.tests else {}
    settings = RunSettings.parse(read_config(run.config) | given)
    offer_code(run.config, [settings.reward_name], options.trust_files)
    origin = settings.replace(tests=settings.evaluation_tests or settings.tests).origin()
    return split_sources(settings).closing, settings.reward_name, origin


def _play(player: Player, cases: list[Case], rewards: str, name: str = "the policy") -> PolicyResult:
    pairs = zip(player.play_quickly(cases, rewards), cases, strict=True)
    return PolicyResult(name, [result_of(*pair, [0.0], {}) for pair in pairs], "compiled", rewards)


def _play_while(player: Player, cases: list[Case], rewards: str, end: float, at_a_time: int) -> PolicyResult:
    """The first episodes, for as long as there is time."""
    result = _play(player, cases[: max(at_a_time, FEWEST_EPISODES)], rewards)
    while len(result.episodes) < len(cases) and time.monotonic() < end:
        result.episodes += _play(player, cases[len(result.episodes) :][:at_a_time], rewards).episodes
    return result
