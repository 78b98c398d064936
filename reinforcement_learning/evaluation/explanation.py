"""The three answers of `explain`, in words and tables. Each claims only what was measured."""

from typing import Any, NamedTuple

import numpy as np

from reinforcement_learning.common.files import command_line
from reinforcement_learning.common.settings import flag
from reinforcement_learning.evaluation.results import (
    FATES,
    PENALTIES,
    SEED_SPREAD,
    PolicyResult,
    by_test,
    finding_of,
    masks_sentence,
    mean_of,
    paired_difference,
    ranked_by,
    with_margin,
)
from reinforcement_learning.formats.config_file import read_config
from reinforcement_learning.formats.run_folder import RunFolder

Cells = list[list[str]]  # The first row is the header.
MOST_LISTED = 12


class Section(NamedTuple):
    key: str
    question: str
    answer: str
    tables: list[Cells]
    method: str


def on_losses(ours: PolicyResult, rule: PolicyResult, episodes: str) -> Section:
    def table(heading: str, last: str, style: str, means: dict[str, list[float]]) -> Cells:
        rows = [[name, f"{a:{style}}", f"{b:{style}}", f"{a - b:+{style}}"] for name, (a, b) in means.items()]
        return [[heading, "Policy", rule.name, last], *rows]

    def losses(words: dict[str, tuple[str, str]], field: str) -> dict[str, list[float]]:
        def mean(result: PolicyResult, kind: str) -> float:
            return float(np.mean([getattr(episode, field)[kind] for episode in result.episodes]))

        means = [(name, [mean(ours, kind), mean(rule, kind)]) for kind, (name, _) in words.items()]
        return dict(sorted((own for own in means if any(own[1])), key=lambda own: own[1][1] - own[1][0]))

    field, points = ranked_by([ours]), losses(PENALTIES, "penalties")
    answer = f"Against {rule.name}: {finding_of(paired_difference(ours, rule))}."
    tests = {
        test: [mean_of(by_test(own.episodes)[test], field) for own in (ours, rule)]
        for test in by_test(ours.episodes)
    }
    tables = [
        table("Trains lost", "More", ".1%", losses(FATES, "fates")),
        table(field.title(), "Lead", ".3f", tests),
    ]
    if field == "score" and points:
        tables.insert(0, table("Points lost", "More", ".3f", points))
        name, (lost, lost_by_rule) = next(iter(points.items()))
        if lost - lost_by_rule >= 0.0005:
            answer += f' It loses {lost - lost_by_rule:.3f} more than that rule under "{name}".'
    method = (
        f"Both played the same {len(ours.episodes)} episodes of {episodes}. None was used for training, "
        f"or for choosing best.pt. Intervals are 95%. {masks_sentence(ours)}"
    )
    return Section("losses", "Where is the score lost?", answer, tables, method.strip())


def on_inputs(inputs: list[dict[str, Any]], varying: int, constant: list[str]) -> Section:
    question = "Which inputs matter?"
    if not inputs:
        return Section("inputs", question, "This policy is given no numbers that could be shuffled.", [], "")
    needed = [own["name"] for own in inputs if own["margin"] is not None and own["lost"] > own["margin"]]
    answer = f"It clearly needs: {'; '.join(needed)}." if needed else "None of these clearly does."
    cells = [["Input", "Score lost", "Choices changed"]]
    for own in inputs:
        changed = "" if np.isnan(own["choices_changed"]) else f"{own['choices_changed']:.1%}"
        cells.append([own["name"], with_margin(own["lost"], own["margin"], "+.3f"), changed])
    method = (
        "In each play, one input took its values from other decisions. One that costs nothing may have a "
        "twin among the others, or matter on other tests."
    )
    if len(inputs) < varying:
        method += f" Of {varying} that vary, these change most choices. More --seconds plays more."
    if constant:
        more = " and more" * (len(constant) > MOST_LISTED)
        method += f" These never varied: {', '.join(constant[:MOST_LISTED])}{more}."
    return Section("inputs", question, answer, [cells], method)


def on_training(run: RunFolder | None) -> Section:
    question, tag = "Would more training help?", "evaluation/scores_mean"
    lines = [line for line in run.read_metrics("evaluation") if line[tag] is not None] if run else []
    if not run or len(lines) < 2:
        return Section("training", question, "That takes a run with two scored evaluations or more.", [], "")
    last, settings = lines[-1], read_config(run.config)
    middle = min(lines[:-1], key=lambda line: abs(2 * line["decisions"] - last["decisions"]))
    gain = last[tag] - middle[tag]
    answer = "Probably: it was still rising." if gain > SEED_SPREAD else "This run cannot tell."
    answer += f" From {middle['decisions']:,} decisions to the end, its score changed by {gain:+.3f}."
    budget = next(name for name in ("minutes", "decisions", "n_episodes") if name in settings)
    longer = [
        "flatland-kit",
        "train",
        "--config",
        str(run.config),
        flag(budget),
        str(round(4 * settings[budget], 3)),
    ]
    method = (
        "The learning rate falls over a run, which flattens the end of every curve. To find out, train "
        f"again for longer: {command_line(longer)}"
    )
    cells = [[f"{line['decisions']:,}", f"{line[tag]:.3f}"] for line in lines]
    return Section("training", question, answer, [[["Decisions", "Score"], *cells]], method)
