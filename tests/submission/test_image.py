"""The Dockerfile, built and run by buildah, on a base that is made of this machine's Python."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import generate_env, require, save_env

pytestmark = pytest.mark.slow

# For Python, its libraries, and pip's settings.
SHARED = [path for path in ("/usr", "/etc", "/opt", sys.base_prefix) if Path(path).exists()]
FOR_PIP = ("PIP_", "SSL_", "REQUESTS_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


@pytest.mark.installs
def test_the_image_holds_only_its_own_files_and_plays_as_the_platform_starts_it(kit, tmp_path):
    require(shutil.which("buildah"), "needs buildah")
    if subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("needs the right to mount")
    volumes = [f"--volume={path}:{path}:ro" for path in SHARED]

    def buildah(*arguments):
        store = ["--root", tmp_path / "store", "--runroot", tmp_path / "run", "--storage-driver", "vfs"]
        variables = os.environ | {"BUILDAH_ISOLATION": "chroot"}
        done = subprocess.run(["buildah", *store, *arguments], env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return (done.stdout + done.stderr).strip()

    base = buildah("from", "scratch")
    root = Path(buildah("mount", base))
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    (root / "tmp").mkdir()
    python = os.path.realpath(sys.executable)
    buildah("run", *volumes, base, python, "-m", "venv", "/venv")
    settings = [f"--env={name}={own}" for name, own in os.environ.items() if name.upper().startswith(FOR_PIP)]
    buildah("config", "--env=PATH=/venv/bin:/usr/bin", "--env=PIP_NO_COMPILE=0", *settings, base)
    buildah("commit", "--quiet", base, "localhost/base")

    bundle = tmp_path / "bundle"
    kit("bundle", "shortest-path", "--platform", "flatland3", "--flatland", "4.3.0", "--out", bundle)
    for later in ("notes.txt", ".env", "reinforcement_learning/.env"):
        (bundle / later).touch()
    buildah("build", "--pull-never", "--from=localhost/base", *volumes, "--tag=localhost/entry", bundle)
    pod = buildah("from", "--pull-never", "localhost/entry")
    held = Path(buildah("mount", pod), "submission")
    assert (held / "bundle.json").exists()
    assert not [*held.rglob(".env"), *held.glob("notes.txt"), *held.glob(".github")]

    save_env(generate_env(seed=3), tmp_path / "data" / "env.pkl")
    (tmp_path / "data" / "out").mkdir()
    command = (
        "flatland-trajectory-generate-from-policy --data-dir /data/out --env-path /data/env.pkl --ep-id e"
    )
    log = buildah("run", *volumes, f"--volume={tmp_path}/data:/data", pod, *command.split())
    assert ("plays shortest-path" in log, "Compiling" in log, "has failed" in log) == (True, False, False)
    assert (tmp_path / "data/out/event_logs/TrainMovementEvents.trains_arrived.tsv").exists()
