"""Put a run's best weights, and the config that trains them again, into checkpoints/.

python -m utils.ship_checkpoint runs/my-run ppo
"""

import argparse
from pathlib import Path

from reinforcement_learning.common.files import write_text
from reinforcement_learning.formats.checkpoint import Checkpoint
from reinforcement_learning.formats.config_file import config_text
from reinforcement_learning.formats.run_folder import RunFolder

SHIPPED = Path(__file__).parent.parent / "checkpoints"
# They are about one machine or one taste, and have no effect on the weights.
LOCAL_SETTINGS = (
    "ecml_folder",
    "final_levels",
    "checkpoint_seconds",
    "keep_checkpoints",
    "device",
    "threads",
)


def main(run: Path, name: str) -> None:
    checkpoint = Checkpoint.read(RunFolder(run).best)
    checkpoint.config = {key: value for key, value in checkpoint.config.items() if key not in LOCAL_SETTINGS}
    checkpoint.write(SHIPPED / f"{name}.pt")
    write_text(SHIPPED / f"{name}.toml", config_text(checkpoint.config, checkpoint.derived or ()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("run", type=Path)
    parser.add_argument("name")
    main(**vars(parser.parse_args()))
