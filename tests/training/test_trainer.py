from pathlib import Path

import pytest

from expframe import UserError
from expframe.runs.locking import locked
from tests.hooks.support import SETTINGS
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
