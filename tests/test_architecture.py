import ast
import subprocess
import sys

import pytest

from tests.helpers import ROOT, child_environment

PACKAGE = ROOT / "reinforcement_learning"
# A package may import only from lower layers. The modules at the top level are below them all.
LAYER = {
    "railway": 1,
    "observations": 2,
    "policies": 3,
    "planning": 3,
    "evaluation": 4,
    "submission": 4,
    "training": 5,
    "cli": 6,
}


def imports_in(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("package", [*LAYER, ""])
def test_imports_point_one_way(package):
    for path in set((PACKAGE / package).glob("*.py")) - {PACKAGE / "__main__.py"}:
        for name in imports_in(path):
            top, *inner = name.split(".")
            assert top not in ("utils", "tests"), f"{path} imports {name}"
            assert top != "torch" or package in ("policies", "training"), f"{path} imports torch"
            if top == PACKAGE.name and inner[0] in LAYER and inner[0] != package:
                assert LAYER[inner[0]] < LAYER.get(package, 0), f"{path} imports {name}"


def test_every_package_has_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYER)


def test_the_planner_is_evaluated_without_torch():
    script = (
        "import sys; from reinforcement_learning.cli.main import main; "
        "main('evaluate planner --suite quick --tests 0 --levels 1'.split()); "
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], env=child_environment(), check=True)
