import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import PIN, ROOT, SMALL_RUN

pytestmark = pytest.mark.slow


@pytest.mark.installs
def test_the_wheel_works_read_only_outside_the_checkout_beside_a_users_utils(tmp_path):
    source, installed, home = tmp_path / "source", tmp_path / "installed", tmp_path / "my project"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info", "__pycache__")
    )
    pip = [sys.executable, "-m", "pip", "--quiet"]
    # By way of git, so that a file which it ignores is missed here too.
    shutil.copy(ROOT / ".gitignore", source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-q", "-m", "Test"]):
        subprocess.run([*git, *command], check=True)
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, f"git+{source.as_uri()}"], check=True
    )
    subprocess.run(
        [*pip, "install", "--no-deps", "--no-compile", "--target", installed, *tmp_path.glob("*.whl")],
        check=True,
    )
    assert {path.name.partition("-")[0] for path in installed.iterdir()} == {
        "reinforcement_learning",
        "flatland_kit",
        "bin",
    }
    files = set(installed.rglob("*"))
    assert {"py.typed", "__init__.pyi"} <= {path.name for path in files}
    for path in files:
        path.chmod(0o555)
    home.mkdir()
    (home / "utils.py").write_text("raise SystemExit('the kit imported the utils of its user')")
    variables = os.environ | {"PYTHONPATH": str(installed), "PYTHONDONTWRITEBYTECODE": "1"}

    def run(*arguments):
        command = [sys.executable, "-m", "reinforcement_learning", *map(str, arguments)]
        done = subprocess.run(command, cwd=home, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    tiny = ("--suite", "quick", "--tests", 0, "--levels", 1)
    try:
        run(
            "train", *SMALL_RUN, "--load-policy", "ppo", "--decisions", 50, "--evaluations", 0, "--out", "run"
        )
        run(
            "evaluate",
            "ppo",
            "dddqn",
            "ppg",
            "dmc",
            "ppo-ecml",
            *tiny,
            "--processes",
            1,
            "--report",
            "report.html",
        )
        run("replay", "run/best.pt", *tiny, "--out", "replay.html")
        run("bundle", "ppo", *PIN, "--out", "bundle")
        assert (home / "bundle" / "Dockerfile").exists()
        assert set(installed.rglob("*")) == files
    finally:
        for path in files:
            path.chmod(0o755)
