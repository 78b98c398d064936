"""Every line of metrics in Weights & Biases. It works offline, and `wandb sync` uploads the run later."""

import os
from typing import Any

from reinforcement_learning import train


def main(**flags: Any) -> dict[str, Any]:
    """Returns the latest value of each metric."""
    os.environ["WANDB_ERROR_REPORTING"] = "false"  # Or it sends reports, also when it is offline.
    import wandb

    flags = {"suite": "quick", "minutes": 1} | flags
    settings = wandb.Settings(mode="offline", x_disable_stats=True, x_disable_machine_info=True)
    with wandb.init(project="flatland", config=flags, settings=settings) as run:
        train(callback=lambda line: run.log(line, step=line["decisions"]), **flags)
        run.log({}, commit=True)
        return dict(run.summary)


if __name__ == "__main__":
    main()
