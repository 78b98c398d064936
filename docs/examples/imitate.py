"""Clone the planner, fine-tune the clone with PPO, and score both."""

from pathlib import Path
from statistics import mean

from reinforcement_learning import evaluate, train


def main(
    out: Path = Path("runs/imitate"), tests: str = "0-8", decisions: int = 1_000_000
) -> dict[str, float]:
    shared = {"tests": tests, "decisions": decisions, "evaluations": 2, "final_levels": 0}
    clone = train(policy="bc", teacher="planner", out=out / "clone", **shared)
    tuned = train(policy="ppo", load_policy=clone, out=out / "tuned", **shared)
    policies = {"clone": clone / "best.pt", "tuned": tuned / "best.pt", "shortest-path": "shortest-path"}
    rows = evaluate(list(policies.values()), tests=tests, levels=5)
    return {
        name: mean(row["score"] for row in rows if row["policy"] == str(policy))
        for name, policy in policies.items()
    }


if __name__ == "__main__":
    print(main())
