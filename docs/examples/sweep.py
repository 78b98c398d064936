"""Two settings with three seeds each, and the table for a paper."""

from pathlib import Path

from reinforcement_learning import compare, train


def main(out: Path = Path("runs/sweep"), tests: str = "0-4", decisions: int = 1_000_000) -> None:
    for toll in (0, 4):
        for seed in range(3):
            folder = out / f"toll-{toll}-seed-{seed}"
            train(tests=tests, decisions=decisions, track_toll=toll, seed=seed, final_levels=0, out=folder)
    for row in compare([out, "shortest-path"], markdown=out / "table.md", report=out / "table.html"):
        print(row["group"], round(row["mean"], 3), row["verdict"])


if __name__ == "__main__":
    main()
