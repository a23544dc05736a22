import shutil
import sys
from dataclasses import make_dataclass
from pathlib import Path
from zipfile import ZipFile  # noqa: F401 (a config can name it through this module)

import pytest

import expframe
from expframe import UserError
from expframe.cli import main
from expframe.runs import RunFolder, resolve

EXPERIMENT = "+experiment=seq2seq_w2v"
PLACES = {"model.mine": "build", "metrics.mine": "__call__", "hooks.mine": "after_run", "data.reader": "read"}


class Writer:
    def __init__(self, file: str):
        Path(file).write_text("")


# Its __module__ is that of the standard library's `types`.
Duck = make_dataclass("Duck", [], namespace=dict.fromkeys(PLACES.values(), lambda *arguments: None))


@pytest.mark.parametrize(("key", "method"), PLACES.items())
def test_a_class_of_the_wrong_kind_is_never_constructed(key, method, capsys):
    assert main(["--cfg", "job", EXPERIMENT, f"{key}={{_target_: {__name__}.Writer, file: made}}"]) == 2
    assert f"{key}: {__name__}.Writer cannot serve here, as it has no method {method}" in capsys.readouterr().err
    assert not Path("made").exists()


@pytest.mark.parametrize("key", PLACES)
def test_a_class_with_the_method_needs_no_base_class(key):
    assert f"{__name__}.Duck" in str(resolve([EXPERIMENT, f"{key}._target_={__name__}.Duck"]).stored)


@pytest.mark.parametrize(
    "argument",
    [
        "hooks.mine={_target_: logging.FileHandler, filename: notes.txt, mode: w}",
        "data.reader={_target_: zipfile.ZipFile, file: notes.txt, mode: w}",
        f"data.reader={{_target_: {__name__}.ZipFile, file: notes.txt, mode: w}}",
        "hooks.mine._target_=this.Zen",
    ],
)
def test_the_standard_library_is_neither_imported_nor_constructed(argument):
    Path("notes.txt").write_text("mine")
    with pytest.raises(UserError, match="standard library"):
        resolve([EXPERIMENT, argument])
    assert (Path("notes.txt").read_text(), "this" in sys.modules) == ("mine", False)


def test_a_users_module_may_shadow_one_of_the_standard_library(monkeypatch, tmp_path):
    Path("wave.py").write_text("class Reader:\n    def read(self, split): ...\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "wave", None)  # So that it is forgotten after the test.
    del sys.modules["wave"]
    assert resolve([EXPERIMENT, "data.reader._target_=wave.Reader"]).raw_config.data.reader.cls.__name__ == "Reader"


def test_a_runs_config_is_held_to_the_same(project):
    run = RunFolder(shutil.move(project.count("train.steps=1").path, "theirs"))
    run.write_config(run.config() | {"hooks": {"mine": {"_target_": f"{__name__}.Writer", "file": "made"}}})
    for command in ("run_dir=theirs", "fork_from=theirs", "mode=evaluate run_dir=theirs"):
        assert main(command.split()) == 2
    with pytest.raises(UserError, match="no method after_run"):
        expframe.load("theirs").predict(["ant"])
    assert not Path("made").exists()
