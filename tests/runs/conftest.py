"""Runs with vocabularies and a component's own file, which tests may spoil."""

import shutil
from pathlib import Path

import pytest

import expframe
from tests.support import CHECKOUT, copy_project

FORMAT_1 = CHECKOUT / "tests" / "fixtures" / "format_1"


@pytest.fixture(scope="session")
def _reviews_project(module_folder):
    with module_folder() as folder:
        shutil.copytree(FORMAT_1 / "project", ".", dirs_exist_ok=True)
        expframe.train(["+experiment=own", "run_dir=run", "train.steps=2", "logging.samples=0", "data.root=."])
        return folder


@pytest.fixture
def new_run(_reviews_project):
    """A classifier in the folder `run`, with its corpus `reviews.txt` beside it and some inputs in `in.txt`."""
    copy_project(_reviews_project)
    Path("in.txt").write_text("A small owl!\nThe tired yak\n")
    return Path("run")


@pytest.fixture
def old_run(new_run):
    """The same kind of run in its place, from before runs had checksums."""
    shutil.rmtree(new_run)
    return shutil.copytree(FORMAT_1 / "own_classes", new_run)
