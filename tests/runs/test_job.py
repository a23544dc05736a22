import shlex
import shutil
from pathlib import Path

import pytest

import expframe
from expframe import UserError
from tests.support import at, changed, checkpoint, snapshot


def reading(run):
    return checkpoint(run)["counter/table"][0, 0]


def ways_out(error):
    return [shlex.split(line)[3:] for line in str(error.value).splitlines() if "python -m expframe" in line]


def test_more_steps_continue_a_run_and_another_rate_makes_a_sibling(project, capsys):
    first = project.count()
    assert project.count("train.steps=6").path == first.path
    other = project.count("optimizer.lr=0.5")
    assert (reading(first), reading(other)) == (7, 3)
    assert f"{first.path.name} (optimizer.lr: not given -> 0.5)" in capsys.readouterr().out


def test_a_run_continues_from_its_stored_config_in_any_folder(project, monkeypatch):
    run = project.count()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert reading(expframe.train([at(run), "train.epochs=2"])) == 11


def test_a_changed_setting_stops_the_run_and_both_printed_ways_out_work(project):
    run = project.count("run_dir=run")
    before = snapshot("run")
    with pytest.raises(UserError, match=r"optimizer.lr: 1.0 -> 2.0") as error:
        project.count("run_dir=run", "optimizer.lr=2", "train.steps=5")
    assert snapshot("run") == before
    restart, fork = ways_out(error)
    assert reading(expframe.train(fork)) == 5 + 2
    assert reading(expframe.train(restart)) == 1 + 5 * 2
    assert (reading(run), reading("run.old")) == (11, 5)


def test_a_restart_that_cannot_begin_moves_nothing(project):
    project.count("run_dir=run")
    with pytest.raises(UserError, match="does not exist"):
        project.count("run_dir=run", "restart=true", "data.train.source=gone")
    assert not Path("run.old").exists()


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


def test_a_fork_takes_weights_optimizer_and_step_and_then_needs_no_parent(project):
    parent = project.count("optimizer.name=adam", "run_dir=parent")
    before, arguments = snapshot("parent"), ["fork_from=parent", "optimizer.lr=0.5"]
    fork = expframe.train([*arguments, "train.steps=6"])
    assert changed(checkpoint(parent, 4), checkpoint(fork, 4)) <= {"expframe/state"}
    assert snapshot("parent") == before
    shutil.rmtree("parent")
    assert reading(expframe.train([*arguments, "train.steps=8"])) == pytest.approx(7, abs=1e-3)


def test_a_fork_may_change_the_optimizer(project):
    project.count("run_dir=parent")
    fork = expframe.train(["fork_from=parent", "optimizer=adagrad", "train.steps=5"])
    assert reading(fork) == pytest.approx(5.05)


def test_a_fork_into_another_shape_is_refused_with_both(trained):
    with pytest.raises(UserError, match=r"is 9 x 12 in the model, and is 14 x 32 in"):
        expframe.train([at(trained).replace("run_dir", "fork_from"), "model.encoder.units=3"])
    assert not Path("outputs").exists()


def test_a_fork_that_changes_to_adam_begins_with_its_bias_correction(project):
    parent = project.count("train.steps=300", "train.eval_every=300")
    fork = expframe.train([f"fork_from={parent.path}", "optimizer=adam", "optimizer.lr=2", "train.steps=301"])
    assert checkpoint(fork)["counter/table"][0, 0] == pytest.approx(303)
