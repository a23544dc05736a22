import shlex
from pathlib import Path

import pytest

import expframe
from expframe import UserError
from tests.hooks.support import counter
from tests.support import snapshot


def ways_out(error):
    return [shlex.split(line)[3:] for line in str(error.value).splitlines() if "python -m expframe" in line]


def test_a_changed_setting_stops_the_run_and_both_printed_ways_out_work(project):
    run = project.count("run_dir=run")
    before = snapshot("run")
    with pytest.raises(UserError, match=r"optimizer.lr: 1.0 -> 2.0") as error:
        project.count("run_dir=run", "optimizer.lr=2", "train.steps=5")
    assert snapshot("run") == before
    restart, fork = ways_out(error)
    assert counter(expframe.train(fork)) == 5 + 2
    assert counter(expframe.train(restart)) == 1 + 5 * 2
    assert (counter(run), counter("run.old")) == (11, 5)


def test_a_corpus_may_move_but_not_change(project):
    project.count("run_dir=run")
    Path("train.src").rename("moved.src")
    assert expframe.train(["run_dir=run", "data.train.source=moved.src", "train.steps=5"]).step == 5
    Path("moved.src").write_text(Path("moved.src").read_text().replace("cat", "cow", 1))
    with pytest.raises(UserError, match=r"data.train: its examples are not those"):
        expframe.train(["run_dir=run", "train.steps=6"])


def test_a_key_that_the_stored_config_lacks_is_no_difference(project):
    config = project.count("run_dir=run").path / "config.yaml"
    assert "  weight_decay: 0.0\n" in config.read_text()
    config.write_text(config.read_text().replace("  weight_decay: 0.0\n", ""))
    assert project.count("run_dir=run", "train.steps=5").step == 5
