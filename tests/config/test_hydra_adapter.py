import re

from tests.support import CHECKOUT


def test_only_the_adapter_imports_more_of_hydra_than_its_exceptions():
    imports = re.compile(r"^\s*(?:from|import) hydra\b(?!\.errors )", re.MULTILINE)
    importers = [path.name for path in (CHECKOUT / "expframe").rglob("*.py") if imports.search(path.read_text("utf-8"))]
    assert importers == ["hydra_adapter.py"]
