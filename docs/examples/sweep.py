"""Two settings with three seeds each, and the table for a paper."""

import subprocess
import sys
from pathlib import Path

from reinforcement_learning import train


def main(out: Path = Path("runs/sweep"), tests: str = "0-4", decisions: int = 1_000_000) -> None:
    for toll in (0, 4):
        for seed in range(3):
            folder = out / f"toll-{toll}-seed-{seed}"
            train(tests=tests, decisions=decisions, track_toll=toll, seed=seed, final_levels=0, out=folder)
    files = ["--markdown", out / "table.md", "--report", out / "table.html"]
    subprocess.run(
        [sys.executable, "-m", "reinforcement_learning", "compare", out, "shortest-path", *files], check=True
    )


if __name__ == "__main__":
    main()
