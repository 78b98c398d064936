"""Score against training time, from the evaluations that runs made on their selection seeds.

python utils/plot_runs.py runs/ppo runs/dddqn --out docs/images/training.svg
"""

from pathlib import Path

import tyro

from reinforcement_learning.evaluation.charts import PALETTE, chart, svg_of
from reinforcement_learning.formats.run_folder import RunFolder


def main(runs: tyro.conf.Positional[tuple[Path, ...]], out: Path) -> None:
    with chart("minutes of training", "score on selection seeds") as axes:
        for index, run in enumerate(runs):
            lines = RunFolder(run).read_metrics("evaluation")
            minutes = [line["seconds"] / 60 for line in lines]
            scores = [line["evaluation/scores_mean"] for line in lines]
            axes.plot(
                minutes, scores, "o-", markersize=3, color=PALETTE[index % len(PALETTE)], label=run.name
            )
        axes.set_xlim(left=0)
        out.write_bytes(svg_of(axes))


if __name__ == "__main__":
    tyro.cli(main)
