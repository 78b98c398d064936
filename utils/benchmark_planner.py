"""The planner's scores beside the official heuristic's, and its time and memory.

    python -m utils.benchmark_planner DATA_FOLDER [--parts flatland3 files ...]

DATA_FOLDER holds ecml2026/ and scenarios/, as docs/architecture.md describes.
"""

import resource
from pathlib import Path

import tyro

from reinforcement_learning.evaluation.scoring import evaluate
from reinforcement_learning.evaluation.summary import summarise
from reinforcement_learning.policies.choice import PolicyChoice
from reinforcement_learning.scenarios.map_pool import MapRecipe
from reinforcement_learning.scenarios.selection import EvaluationChoice, evaluation_cases
from reinforcement_learning.scenarios.sources import EpisodeKey, GeneratedSource, Source

PEER = "utils.official_heuristic:OfficialHeuristic"


def report(
    name: str,
    cases: list[tuple[Source, EpisodeKey]],
    rewards: str,
    policies: tuple[str, ...],
    processes: int | None,
) -> None:
    choices = [PolicyChoice(policy) for policy in policies]
    for result in evaluate(choices, cases, rewards, processes):
        summary, episodes = summarise(result.episodes), result.episodes
        cells = [
            name,
            "planner" if result.name == "planner" else "official heuristic",
            len(episodes),
            f"{summary['score']:.4f}"
            + (f" ±{summary['score_margin']:.4f}" if summary["score_margin"] else ""),
            f"{summary['arrived']:.1%}",
            f"{summary['deadlocked']:.1%}",
            f"{max(episode.first_step_seconds for episode in episodes):.1f}",
            f"{max(episode.slowest_step_seconds for episode in episodes):.2f}",
        ]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main(
    data: tyro.conf.Positional[Path],
    parts: tuple[str, ...] = ("flatland3", "disrupted", "curriculum", "files", "ecml2026", "large", "huge"),
    levels: int = 3,
    tests: str = "0-14",
    policies: tuple[str, ...] = ("planner", PEER),
    processes: int | None = None,
) -> None:
    def files(name: str) -> EvaluationChoice:
        return EvaluationChoice(envs=data / name, rewards="ecml2026")

    scenarios = ("example_1_scenario", "example_2_scenario", "olten")
    choices = {
        "flatland3": {f"flatland3, Tests {tests}": EvaluationChoice(tests=tests, levels=levels)},
        "disrupted": {
            "disrupted": EvaluationChoice(suite="flatland3-disrupted", tests="0,2,3,4,6,8", levels=levels)
        },
        "curriculum": {"curriculum": files("ecml2026/example_curriculum.zip")},
        "files": {name: files(f"scenarios/{name}.pkl") for name in scenarios},
        "ecml2026": {
            f"ecml2026, Test {test}": EvaluationChoice(
                suite="ecml2026", ecml_folder=data / "ecml2026", tests=str(test), levels=levels
            )
            for test in range(7)
        },
    }
    print(
        "| Episodes | Policy | Count | Score | Arrived | Deadlocked | First step, s | Slowest later step, s |"
    )
    print("|---" * 8 + "|")
    for part in parts:
        if part == "huge":
            source = GeneratedSource(
                "2,000 trains", 99, 2000, MapRecipe(60, 60, 17), malfunction_interval=36_000
            )
            report(source.name, evaluation_cases([source], levels=1), "default", ("planner",), processes=1)
        elif part == "large":  # The fifth scenario of a test has the most trains.
            hardest = EvaluationChoice(suite="ecml2026", ecml_folder=data / "ecml2026", tests="5")
            report(
                "ecml2026, 532 trains", [hardest.case_named("Test_5/Level_4")], "ecml2026", ("planner",), 1
            )
        for name, choice in choices.get(part, {}).items():
            report(name, choice.cases(), choice.reward_name, policies, processes)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(f"\nPeak memory of a process: {peak / 2**20:.2f} GB")


if __name__ == "__main__":
    tyro.cli(main)
