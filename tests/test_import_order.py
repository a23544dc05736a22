"""The layout of the package: what may import what, what loads TensorFlow, and two rules of style."""

import ast
import subprocess
import sys
from functools import cache
from importlib.util import resolve_name

import pytest

from tests.support import CHECKOUT

# Each package or top-level module imports only those before it.
ORDER = [
    "core",
    "files",
    "config",
    "huggingface",
    "vectors",
    "data",
    "metrics",
    "analysis",
    "demo",
    "runs",
    "report",
    "contract",
    "sources",
    "graft",
    "layers",
    "components",
    "graph",
    "inference",
    "serving",
    "hooks",
    "training",
    "modes",
    "sweep",
    "cli",
    "api",
    "__init__",
    "__main__",
]
WITHOUT_TENSORFLOW = [*ORDER[: ORDER.index("report") + 1], "sweep", "cli", "api"]

FILES = sorted(path.relative_to(CHECKOUT) for path in CHECKOUT.glob("expframe/**/*.py"))


@cache
def syntax(file):
    return ast.parse((CHECKOUT / file).read_text("utf-8"))


def owner(file):
    """The package or top-level module that a file belongs to."""
    return file.parts[1].removesuffix(".py")


def imported_owners(tree, package):
    """The packages and top-level modules of expframe that a module of `package` imports, in functions too."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    owners = {[*name.split("."), "__init__"][1] for name in names if name.partition(".")[0] == "expframe"}
    return {name if name in ORDER else "__init__" for name in owners}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import numpy, expframe.graph.builder", {"graph"}),
        ("def later():\n    from expframe.hooks import Hook", {"hooks"}),
        ("from expframe import api, vectors", {"api", "vectors"}),
        ("from expframe import UserError", {"__init__"}),
        ("import expframe", {"__init__"}),
        ("from . import fields\nfrom ..graph.builder import Model\nfrom .. import cli", {"data", "graph", "cli"}),
    ],
)
def test_every_kind_of_import_is_seen(code, expected):
    assert imported_owners(ast.parse(code), "expframe.data") == expected


def test_every_package_and_top_level_module_has_its_place():
    assert set(map(owner, FILES)) == set(ORDER)


@pytest.mark.parametrize("name", ORDER)
def test_each_imports_only_those_before_it(name):
    later = set(ORDER[ORDER.index(name) + 1 :])
    files = [file for file in FILES if owner(file) == name]
    wrong = {str(file): imported_owners(syntax(file), ".".join(file.parent.parts)) & later for file in files}
    assert {file: owners for file, owners in wrong.items() if owners} == {}


def loaded_by(code):
    """The modules that a fresh interpreter holds after running `code`."""
    command = [sys.executable, "-B", "-c", f"{code}; import sys; print(*sys.modules)"]
    return set(subprocess.check_output(command, cwd=CHECKOUT, text=True).split())


def test_the_lower_packages_the_command_line_and_the_api_load_without_tensorflow():
    paths = [file.with_suffix("") for file in FILES if owner(file) in WITHOUT_TENSORFLOW]
    modules = [".".join(path.parts).removesuffix(".__init__") for path in paths]
    assert "tensorflow" not in loaded_by(f"import {', '.join(modules)}; expframe.load")


def test_importing_expframe_loads_no_large_library():
    assert not {"hydra", "numpy", "tensorflow"} & loaded_by("import expframe")


@pytest.mark.slow
def test_keras_is_imported_only_when_it_is_used():
    unused = "from expframe.core import tf; import sys; tf.Graph(); assert 'keras' not in sys.modules"
    assert "keras" in loaded_by(f"{unused}; from tensorflow.keras import layers; tf.keras.optimizers.Adam()")


def test_every_package_and_module_has_a_docstring():
    assert [str(file) for file in FILES if not ast.get_docstring(syntax(file))] == []


def test_no_variable_is_called_it():
    # These attributes hold the names of variables, of parameters, and of what `except ... as` binds.
    def is_called_it(node):
        return any(getattr(node, attribute, None) == "it" for attribute in ("id", "arg", "name", "asname"))

    places = {f"{file}:{node.lineno}" for file in FILES for node in ast.walk(syntax(file)) if is_called_it(node)}
    assert sorted(places) == []
