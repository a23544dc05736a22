import shlex
from pathlib import Path

import pytest

import expframe
from expframe import UserError
from expframe.runs.locking import locked
from tests.hooks.support import SETTINGS, counter
from tests.support import snapshot


def test_a_second_trainer_is_refused_and_told_of_the_first(project):
    project.count(*SETTINGS)
    with locked(Path("run")), pytest.raises(UserError, match=r"being trained by process \d+"):
        project.count(*SETTINGS)


def test_a_folder_that_is_not_a_run_is_never_written_into(project):
    before = snapshot(".")
    with pytest.raises(UserError, match="is not a run"):
        project.count("run_dir=.")
    assert snapshot(".") == before


def test_a_restart_that_cannot_begin_moves_nothing(project):
    project.count("run_dir=run")
    with pytest.raises(UserError, match="does not exist"):
        project.count("run_dir=run", "restart=true", "data.train.source=gone")
    assert not Path("run.old").exists()


def test_a_restart_through_a_link_can_warm_start_from_the_run_that_it_replaces(project):
    project.count("run_dir=run")
    Path("latest").symlink_to("run")
    project.count("run_dir=latest", "restart=true", "model.counter.init.checkpoint=run", "train.steps=2")
    assert (counter("run.old"), counter("run"), counter("latest")) == (5, 7, 7)


def test_a_restart_whose_weights_cannot_be_loaded_moves_nothing(project):
    project.count("run_dir=run")
    Path("run/checkpoints/step-4.data-00000-of-00001").write_bytes(b"")
    before = snapshot("run")
    with pytest.raises(UserError, match="damaged or incomplete"):
        project.count("run_dir=run", "restart=true", "model.counter.init.checkpoint=run")
    assert snapshot("run") == before


def test_a_restart_of_the_working_folder_asks_for_its_name(project, monkeypatch):
    project.count("run_dir=run")
    monkeypatch.chdir("run")
    with pytest.raises(UserError, match="Give the folder's name") as error:
        expframe.train(["run_dir=.", "restart=true", "train.steps=1"])
    assert not (project.path / "run.old").exists()
    expframe.train(shlex.split(str(error.value).splitlines()[-1])[3:])
    assert (counter(project.path / "run.old"), counter(project.path / "run")) == (5, 2)
