import shutil
from pathlib import Path

import pytest

import expframe
from expframe import UserError
from expframe.core import tf, v1
from tests.hooks.support import SETTINGS, counter, manifest, starts
from tests.support import Project, at, changed, checkpoint, snapshot


@pytest.fixture(scope="module")
def _trained_once(module_folder):
    with module_folder() as folder:
        return Project(folder).count(*SETTINGS).path


@pytest.fixture
def four_steps(project, _trained_once):
    """A run of four steps in the folder `run`."""
    return expframe.load(shutil.copytree(_trained_once, "run"))


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("data-00000-of-00001", lambda content: content[:20]),
        ("data-00000-of-00001", lambda content: bytes(byte ^ 1 for byte in content)),
        ("index", lambda content: b""),
        ("index", lambda content: content[:5] + b"x" + content[6:]),
    ],
)
def test_a_damaged_checkpoint_is_kept_aside_and_the_one_before_is_used(project, four_steps, capsys, suffix, damage):
    file = Path(f"run/checkpoints/step-4.{suffix}")
    file.write_bytes(damaged := damage(file.read_bytes()))
    Path("run/checkpoints/checkpoint").unlink()
    run = project.count(*SETTINGS, "train.steps=6")
    assert (starts()[-1], checkpoint(run)["counter/table"][0, 0]) == (("restore", 2), 7)
    assert Path("run/checkpoints/damaged/step-4", file.name).read_bytes() == damaged
    assert "step 4 is damaged" in capsys.readouterr().err


@pytest.mark.parametrize(("lost", "kept"), [("index", 1), ("data*", 1), ("*", 0)])
def test_a_missing_checkpoint_falls_back_and_what_is_left_of_it_is_kept(project, four_steps, capsys, lost, kept):
    for file in Path("run/checkpoints").glob(f"step-4.{lost}"):
        file.unlink()
    assert checkpoint(project.count(*SETTINGS))["counter/table"][0, 0] == 5
    assert (starts()[-1], len(list(Path("run").glob("checkpoints/damaged/step-4/*")))) == (("restore", 2), kept)
    assert "the checkpoint of step 4 is" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [
        ("Session", "run", lambda: tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")),
        ("Session", "run", MemoryError),
        ("train", "NewCheckpointReader", lambda: tf.errors.OpError(None, None, "step-4.index; Permission denied", 2)),
    ],
)
def test_an_error_that_shows_no_damage_changes_nothing_in_the_run(project, four_steps, monkeypatch, owner, name, error):
    before, original = snapshot("run"), getattr(getattr(v1, owner), name)

    def failing_on_step_4(*arguments, **options):
        if "step-4" in str(arguments):
            raise error()
        return original(*arguments, **options)

    monkeypatch.setattr(getattr(v1, owner), name, failing_on_step_4)
    with pytest.raises(UserError, match="step-4 cannot be read now"):
        project.count(*SETTINGS, "train.steps=6")
    assert snapshot("run") == before


@pytest.mark.parametrize("suffix", ["index", "data-00000-of-00001"])
def test_a_fork_falls_back_from_a_damaged_checkpoint_and_leaves_its_parent_alone(four_steps, capsys, suffix):
    file = Path(f"run/checkpoints/step-4.{suffix}")
    file.write_bytes(file.read_bytes()[:-1])
    before = snapshot("run")
    fork = expframe.train(["fork_from=run", "train.steps=3"])
    assert (manifest(fork)["forked_from"]["step"], counter(fork)) == (2, 4)
    assert "so the fork begins from step 2" in capsys.readouterr().err
    assert snapshot("run") == before


def test_a_run_that_lost_its_checkpoints_is_not_begun_again(project, four_steps):
    history = four_steps.history
    shutil.rmtree("run/checkpoints")
    with pytest.raises(UserError, match="no checkpoint in it can be read"):
        project.count(*SETTINGS)
    assert expframe.load("run").history == history


def test_continuing_a_copy_never_touches_the_original(four_steps):
    before = snapshot("run")
    shutil.copytree("run", "copy")
    assert expframe.train(["run_dir=copy", "train.steps=20"]).step == 20
    assert snapshot("run") == before


def test_a_fork_takes_weights_optimizer_and_step_and_then_needs_no_parent(project):
    parent = project.count("optimizer.name=adam", "run_dir=parent")
    before, arguments = snapshot("parent"), ["fork_from=parent", "optimizer.lr=0.5"]
    fork = expframe.train([*arguments, "train.steps=6"])
    assert changed(checkpoint(parent, 4), checkpoint(fork, 4)) <= {"expframe/state"}
    assert snapshot("parent") == before
    shutil.rmtree("parent")
    assert counter(expframe.train([*arguments, "train.steps=8"])) == pytest.approx(7, abs=1e-3)


def test_a_fork_may_change_the_optimizer(project):
    project.count("run_dir=parent")
    fork = expframe.train(["fork_from=parent", "optimizer=adagrad", "train.steps=5"])
    assert counter(fork) == pytest.approx(5.05)


def test_a_fork_into_another_shape_is_refused_with_both(trained):
    with pytest.raises(UserError, match=r"is 9 x 12 in the model, and is 14 x 32 in"):
        expframe.train([at(trained).replace("run_dir", "fork_from"), "model.encoder.units=3"])
    assert not Path("outputs").exists()


def test_a_fork_that_changes_to_adam_begins_with_its_bias_correction(project):
    parent = project.count("train.steps=300", "train.eval_every=300")
    fork = expframe.train([f"fork_from={parent.path}", "optimizer=adam", "optimizer.lr=2", "train.steps=301"])
    assert checkpoint(fork)["counter/table"][0, 0] == pytest.approx(303)
