import re

from expframe.config.files import ConfigFiles
from tests.support import CHECKOUT, write_experiment


def test_only_the_adapter_imports_more_of_hydra_than_its_exceptions():
    imports = re.compile(r"^\s*(?:from|import) hydra\b(?!\.errors )", re.MULTILINE)
    importers = [path for path in (CHECKOUT / "expframe").rglob("*.py") if imports.search(path.read_text("utf-8"))]
    assert {path.parent.name for path in importers} == {"hydra_adapter"}


def test_a_merge_is_not_reused_once_a_users_file_or_the_variable_that_chooses_it_has_changed(monkeypatch):
    def seed():
        return ConfigFiles().load(["+experiment=own"]).seed

    for value in (1, 2):
        write_experiment("own", seed=value)
        write_experiment(f"seed{value}", seed=value)
        assert seed() == value
    write_experiment("own", defaults=[{"/experiment@_global_": "${oc.env:BASE}"}])
    for value in (1, 2):
        monkeypatch.setenv("BASE", f"seed{value}")
        assert seed() == value
