"""Every snippet of the README and the guides, in the order in which a reader would run them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import make
from reinforcement_learning.cli.main import main
from tests.docs.small import shrink
from tests.helpers import EXAMPLES, ROOT, child_environment, data_path, free_port

pytestmark = pytest.mark.slow

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs/guides").glob("*.md"))]
# The shell expands the kit's commands and writes them down. This process, which is warm, then runs them.
SHELL = """
flatland-kit() { printf '%s\\t' "$@" >> "$COMMANDS"; echo >> "$COMMANDS"; }
make() { flatland-kit make "$@"; }
flatland-evaluator() { python -c "$EVALUATOR" "$@"; }
torchrun() {
  command torchrun --master-addr 127.0.0.1 --master-port "$FREE_PORT" "$@" \\
    --tests 0 --maps 1 --minutes 0.005 --evaluations 0 --final-levels 0
}
"""
# The real one, which has no flag for the port of our own Redis.
EVALUATOR = """
import os, redis
connect, port = redis.Connection.__init__, int(os.environ["REDIS_PORT"])
redis.Connection.__init__ = lambda self, **own: connect(self, **own | {"host": "127.0.0.1", "port": port})
from flatland.cli import evaluator
evaluator()
"""


def snippets(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "docs/examples", ignore=shutil.ignore_patterns("runs"))
    shutil.copy(ROOT / "run.py", tmp_path)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    shrink(monkeypatch.setattr)
    yield tmp_path
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def run_in_shell(text, request, commands):
    redis_port = str(request.getfixturevalue("redis_port")) if "flatland-evaluator" in text else ""
    if "model.pth" in text:
        shutil.copy(data_path("starter-kit/double_dueling_dqn_20000.pth"), "model.pth")
    variables = child_environment(
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        COMMANDS=str(commands),
        EVALUATOR=EVALUATOR,
        REDIS_PORT=redis_port,
        FREE_PORT=str(free_port()),
        GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
    )
    commands.write_text("")
    script = f"{SHELL}{text.replace('6379', redis_port)}for job in $(jobs -p); do wait $job; done"
    subprocess.run(["bash", "-ec", script], env=variables, check=True)
    for words in (line.split("\t")[:-1] for line in commands.read_text().splitlines()):
        if words[0] != "make":
            main(words)
            continue
        for module, *arguments in make.COMMANDS[words[1]][1]:  # Less `make test`, which is running.
            if module == "reinforcement_learning":
                main([*arguments, *words[2:]])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_snippet_runs(page, clone, monkeypatch, request):
    monkeypatch.chdir(clone if page.parent == ROOT else clone / "docs/examples")
    blocks = [(language, text) for language, text in snippets(page) if language != "text"]
    assert blocks
    for language, text in blocks:
        if file := re.match(r"# (\w+\.\w+)\n", text):
            Path(file[1]).write_text(text)
        elif language == "python":
            exec(text, {"__name__": "__main__"})
        else:
            assert language == "sh"
            run_in_shell(text, request, clone / "commands")
