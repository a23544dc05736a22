from dataclasses import dataclass
from itertools import product
from pathlib import Path

import pytest

from expframe.cli import main
from expframe.config.compose import compose
from expframe.config.overrides import parse
from expframe.config.stored import from_yaml, to_yaml
from expframe.runs import RunFolder, resolve
from tests.plugins import Pull
from tests.support import Project, snapshot

ASKS = "${oc.env:PRIVATE}"


@dataclass(frozen=True)
class Noted(Pull):
    note: str = ""


def test_any_text_survives_being_stored_and_composed_again():
    texts = list(map("".join, product(["", "${", "}", "\\", "$", "seed", "1e3"], repeat=3)))
    tree = {"seed": 1, "hooks": {"mine": {"text": f"\\\\{ASKS} '\n", "texts": texts}}}
    assert compose([], from_yaml(to_yaml(tree))) == tree


def test_the_command_can_still_interpolate_and_refer_to_stored_text(monkeypatch):
    monkeypatch.setenv("PRIVATE", "mine")
    tree = compose(parse([f"name={ASKS}", "head=${fork_from}"]), {"fork_from": ASKS})
    assert (tree["name"], tree["head"]) == ("mine", ASKS)


@pytest.fixture(scope="module")
def folder(module_folder):
    """Holds `theirs`, a run whose config asks for the environment, and for what only a command may ask."""
    with module_folder() as path:
        noted = f"model.decoder._target_={__name__}.Noted", f"model.decoder.note='\\{ASKS}'"
        Project(path).embed("run_dir=theirs", "train.steps=1", *noted)
        run = RunFolder("theirs")
        config = run.config() | {"name": ASKS, "output": "notes.txt", "restart": True, "cluster": {"workers": 1}}
        config["model"]["source_embedding"]["init"]["vectors"] = ASKS
        config["data"]["fields"]["source"]["vocab"]["path"] = ASKS
        run.write_config(config)
        return path


@pytest.mark.parametrize(
    "command",
    [
        "--cfg job run_dir=theirs",
        "--cfg job fork_from=theirs",
        "--cfg job mode=predict run_dir=theirs",
        "mode=inspect input=theirs",
        "mode=report input=theirs output=report.html",
        "-m fork_from=theirs seed=1,2 train.steps=1",
    ],
)
def test_no_way_into_a_run_reads_the_environment(folder, command, monkeypatch, capsys):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PRIVATE", "my-password")
    assert main(command.split()) == 0
    written = "".join(f"{path} {content}" for path, content in snapshot(".").items())
    assert "my-password" not in "".join([*capsys.readouterr(), written, *map(str, Path().rglob("*"))])


def test_a_part_of_a_run_is_taken_as_it_is_written(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PRIVATE", "my-password")
    job = resolve([*Project.EMBEDDING, "model.decoder={from_run: theirs}"])
    assert job.config.model["decoder"].create().note == ASKS


def test_a_stored_config_cannot_choose_what_a_command_writes_or_opens(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert resolve(["mode=predict", "run_dir=theirs"]).raw_config.output is None
    config = resolve(["run_dir=theirs"]).raw_config
    assert (config.restart, config.cluster.is_local) == (False, False)
