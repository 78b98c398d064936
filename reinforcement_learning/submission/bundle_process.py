"""Writing a bundle in a process of its own.

That has the pinned flatland-rl, and sees the user's modules being imported, with the files that they read.
"""

import atexit
import gc
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from reinforcement_learning.common.files import atomic_folder
from reinforcement_learning.common.kept_code import SOURCES, adopt_code
from reinforcement_learning.common.user_code import MODULE_NAMES
from reinforcement_learning.errors import KitError, first_line, logger
from reinforcement_learning.policies.spec import PolicySettings
from reinforcement_learning.submission.bundle import fill_bundle
from reinforcement_learning.submission.bundle_packages import flatland_folders
from reinforcement_learning.submission.platforms import Target

_KIT_FOLDER = str(Path(__file__).resolve().parents[2])
# The kit is imported before the user's folders are searched, where a starter kit has a package of its name.
_PROGRAM = f"""
import pickle, sys
sys.path.insert(0, sys.argv[1])
import reinforcement_learning
sys.path[:] = pickle.load(sys.stdin.buffer)
from reinforcement_learning.common.imports import import_quickly
import_quickly("reinforcement_learning.stock.quick_import").import_flatland()
import_quickly("{__name__}").serve(*pickle.load(sys.stdin.buffer))
"""


def write_bundle(
    name: str, settings: PolicySettings, out: Path, target: Target, include: list[Path], envs: Path | None
) -> None:
    """Only if it then plays. Users' code is tried on `envs`, if that is given."""
    settings = PolicySettings.part_of(settings).frozen()
    with atomic_folder(out) as folder, tempfile.TemporaryDirectory() as scratch:
        paths, refusal = (
            [*flatland_folders(target.flatland, Path(scratch)), *sys.path],
            Path(scratch, "refusal"),
        )
        job = refusal, SOURCES, MODULE_NAMES, (folder, name, settings, target, include, envs)
        (given := Path(scratch, "job")).write_bytes(pickle.dumps(paths) + pickle.dumps(job))
        command = [sys.executable, "-P", "-c", _PROGRAM, _KIT_FOLDER]
        with (
            given.open("rb") as stdin,
            subprocess.Popen(command, stdin=stdin, stderr=subprocess.PIPE, errors="replace") as process,
        ):
            try:
                for line in process.stderr or ():  # A notebook would not show them otherwise.
                    logger.warning(line.rstrip())
                process.wait()
            finally:
                process.kill()
        if refusal.exists():
            raise KitError(refusal.read_text(encoding="utf-8", errors="surrogateescape"))
        if process.returncode:
            raise KitError(f"{name} has ended the process that tried it. Mend that, and bundle again.")


def serve(refusal: Path, sources: dict[str, Any], modules: dict[str, str], arguments: tuple) -> None:
    atexit.register(gc.freeze)  # Or Python would search all of torch for garbage on its way out.
    adopt_code(sources)
    MODULE_NAMES.update(modules)
    try:
        fill_bundle(*arguments)
    except (KitError, OSError) as error:
        text = (
            str(error)
            if isinstance(error, KitError)
            else f"Bundling failed ({first_line(error)}). Mend that."
        )
        refusal.write_text(text, encoding="utf-8", errors="surrogateescape")
    except KeyboardInterrupt:  # The caller has had it too.
        sys.exit(130)
