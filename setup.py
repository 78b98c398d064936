"""Metadata is in pyproject.toml. This only puts checkpoints/ into the wheel, inside the package."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithCheckpoints(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            destination = Path(self.build_lib, "reinforcement_learning", "checkpoints")
            shutil.copytree("checkpoints", destination, dirs_exist_ok=True)


setup(cmdclass={"build_py": BuildWithCheckpoints})
