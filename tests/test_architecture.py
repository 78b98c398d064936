import ast
import graphlib
import subprocess
import sys

import numba
import numpy as np
import pytest

from reinforcement_learning import Policy, PPOAgent
from reinforcement_learning.errors import KitError
from reinforcement_learning.kernels.cache import _read_module, source_digest
from reinforcement_learning.kernels.compiler import inline_jit
from reinforcement_learning.stock import internals
from tests.helpers import ROOT, child_environment

PACKAGE = ROOT / "reinforcement_learning"
FILES = sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__main__.py"})
# A package may import only from the rows below its own. `policy` and `errors` are open to all.
ROWS = (
    "cli", "api", "training", "evaluation submission", "policies", "learners", "envs", "observations",
    "control scenarios", "planning stock", "railway", "kernels formats", "common",
)  # fmt: skip
DEPTH = {package: depth for depth, row in enumerate(ROWS) for package in row.split()}


def package_of(path):
    return path.relative_to(PACKAGE).parts[0]


def imports_in(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_down():
    for path in FILES:
        own = package_of(path)
        for name in imports_in(path):
            top, inner, *_ = [*name.split("."), ""]
            assert top not in ("utils", "tests", "unittest"), f"{path} imports {name}"
            assert top != "llvmlite" or own == "kernels", f"{path} imports {name}"
            assert (top, inner) != ("numba", "core") or own == "kernels", f"{path} imports {name}"
            assert top != "torch" or own in ("learners", "training", "formats"), f"{path} imports torch"
            if top == PACKAGE.name and inner in DEPTH and inner != own:
                assert DEPTH[inner] > DEPTH.get(own, DEPTH["formats"]), f"{path} imports {name}"


def test_no_import_runs_in_a_circle():
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in FILES}
    graphlib.TopologicalSorter({name: set(imports_in(path)) for name, path in modules.items()}).prepare()


def test_the_interface_is_short_and_a_learner_has_few_parents():
    members = {*vars(Policy), *Policy.__annotations__} - set(vars(type("Empty", (), {"__annotations__": {}})))
    assert (Policy.__bases__, len(members) <= 27) == ((object,), True)
    assert [kind.__name__ for kind in PPOAgent.__mro__] == ["PPOAgent", "Learner", "Policy", "object"]


def test_every_package_has_its_row_and_the_root_holds_only_public_names():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(DEPTH)
    assert {path.stem for path in PACKAGE.glob("*.py")} == {"__init__", "__main__", "errors", "policy"}


def test_only_stock_reaches_into_private_attributes():
    not_flatlands = {
        "_replace",
        "_make",
        "_asdict",
        "_fields",
        "_field_defaults",
        "_getvalue",
        "_utils",
        "_rebuild_tensor_v2",
        "_rebuild_parameter",
    }
    not_flatlands |= {"_exit", "_updating", "_cache", "_cache_file", "_definitions"}
    not_flatlands |= {"_data_layout", "_function_pass_manager", "_numba_type_"}
    for path in (path for path in FILES if package_of(path) != "stock"):
        tree = ast.parse(path.read_text())
        own = not_flatlands | {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and node.attr.startswith("_") and node.attr[1] != "_":
                assert ast.unparse(node.value) == "self" or node.attr in own, f"{path}:{node.lineno}"


@pytest.mark.parametrize(
    "use", [internals.elapsed_steps, internals.itemised_rewards, internals.forget_drawn_numbers]
)
def test_a_private_attribute_that_is_gone_is_named(use):
    with pytest.raises(KitError, match=r"has no Later\._"):
        use(type("Later", (), {})())


def test_the_kernel_cache_is_keyed_on_all_that_a_module_imports_and_nothing_else(tmp_path):
    sources = {
        "kit/one/kernel.py": "from kit.two.deep.helper import twice",
        "kit/two/deep/helper.py": "from kit.three import constants",
        "kit/three/constants.py": "LIMIT = 1",
        "kit/one/unrelated.py": "",
    }

    def digest_after_editing(edited):
        for name, source in sources.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(source + "\nMORE = 2" * (name == edited))
        _read_module.cache_clear()
        return source_digest(tmp_path / "kit/one/kernel.py", tmp_path)

    assert [digest_after_editing(name) != digest_after_editing(None) for name in sources] == [True] * 3 + [
        False
    ]


@pytest.mark.slow
def test_a_damaged_or_unwritable_kernel_cache_costs_only_time(tmp_path):
    (tmp_path / "twice.py").write_text(
        "from reinforcement_learning.kernels.compiler import jit\n"
        "@jit\ndef one(x): return x\n@jit\ndef two(x): return 2 * x\n"
        "@jit\ndef three(x): return 3 * x\n"
    )
    script = "from twice import *; print([(f(2), len(f.stats.cache_hits)) for f in (one, two, three)])"

    def run(cache="cache", first=""):
        variables = child_environment(FLATLAND_KIT_CACHE=str(tmp_path / cache))
        done = subprocess.run(
            [sys.executable, "-c", first + script], cwd=tmp_path, env=variables, capture_output=True
        )
        return (done.stdout + done.stderr).decode()

    run()
    (code,), (index,) = tmp_path.rglob("*.one-*.nbc"), tmp_path.rglob("*.two-*.nbi")
    code.write_bytes(code.read_bytes()[:1000] + bytes(1000) + code.read_bytes()[2000:])
    index.write_bytes(b"")
    assert run() == "[(2, 0), (4, 0), (6, 1)]\n"
    assert run() == "[(2, 1), (4, 1), (6, 1)]\n"
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)); "
    for printed in (run("twice.py/cache"), run("full", first=full_disk)):
        result, notice = printed.splitlines()
        assert (result, "FLATLAND_KIT_CACHE" in notice) == ("[(2, 0), (4, 0), (6, 0)]", True)


@pytest.mark.slow
@pytest.mark.parametrize("damage", ["truncate", "delete", "zero"])
def test_a_damaged_index_and_then_a_full_disk_give_no_other_signatures_code(tmp_path, damage):
    (tmp_path / "half.py").write_text(
        "from reinforcement_learning.kernels.compiler import jit\n@jit\ndef half(x): return x[0] / 2\n"
    )

    def run(kind, first=""):
        script = f"{first}import numpy, half; print(half.half(numpy.array([3], {kind!r})))"
        variables = child_environment(FLATLAND_KIT_CACHE=str(tmp_path / "cache"))
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, env=variables, capture_output=True
        )
        return done.stdout

    run("i8")
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes({"truncate": index.read_bytes()[:40], "zero": bytes(500)}.get(damage, b""))
    if damage == "delete":
        index.unlink()
    # The new index fits on the disk, and the machine code does not.
    assert run("f8", "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)); ") == b"1.5\n"
    assert run("f8") == run("i8") == b"1.5\n"


def test_the_planner_is_evaluated_without_torch_or_matplotlib():
    script = (
        "import sys; from reinforcement_learning.cli.main import main; "
        "main('evaluate planner --suite quick --tests 0 --levels 1'.split()); "
        "assert not {'torch', 'matplotlib'} & sys.modules.keys(); "
        "from flatland.envs.rail_env_shortest_paths import plt; plt.figure()"
    )
    subprocess.run([sys.executable, "-c", script], env=child_environment(), check=True)


def test_only_the_listed_modules_index_without_counting_from_the_end():
    def before(rows, row, column):
        rows[row, column] += 10
        return rows[row, column], rows[-1, -1]

    def looked_up_in(module):
        before.__module__ = f"reinforcement_learning.{module}"
        part = inline_jit(before)
        return numba.njit(lambda rows, row: part(rows, row, 0))(np.arange(6).reshape(3, 2)[1:], -1)

    assert [looked_up_in(own) for own in ("planning.sipp", "control.signals.order")] == [(14, 5), (10, 5)]
