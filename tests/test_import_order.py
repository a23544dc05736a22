import ast
import subprocess
import sys

import pytest

from tests.support import CHECKOUT

WITHOUT_TENSORFLOW = ["files", "config", "vectors", "data", "metrics", "runs", "report"]
WITH_TENSORFLOW = ["contract", "sources", "graft", "layers", "components", "graph", "inference", "hooks", "training"]
LAYERS = ["core", *WITHOUT_TENSORFLOW[:-2], "demo", *WITHOUT_TENSORFLOW[-2:], *WITH_TENSORFLOW, "modes", "sweep", "cli"]


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_every_package_has_its_place():
    assert {path.parent.name for path in CHECKOUT.glob("expframe/*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("package", LAYERS)
def test_a_package_imports_only_those_before_it(package):
    names = {name for path in (CHECKOUT / "expframe" / package).rglob("*.py") for name in imported_packages(path)}
    used = {name.split(".")[1] for name in names if name.startswith("expframe.")}
    assert used <= set(LAYERS[: LAYERS.index(package) + 1])


def test_the_lower_packages_and_the_command_line_load_without_tensorflow():
    paths = [path for package in WITHOUT_TENSORFLOW for path in (CHECKOUT / "expframe" / package).rglob("[a-z]*.py")]
    modules = [".".join(path.relative_to(CHECKOUT).with_suffix("").parts) for path in paths]
    code = f"import sys, expframe.cli, {', '.join(modules)}; expframe.load; print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-B", "-c", code], cwd=CHECKOUT, text=True) == "False\n"
