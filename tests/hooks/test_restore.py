import io
import json
import shutil
import signal
from contextlib import redirect_stdout
from pathlib import Path

import pytest

import expframe
from expframe import UserError
from expframe.core.tensorflow import tf
from expframe.runs.folder import RunFolder
from tests.support import changed, checkpoint, snapshot

SETTINGS = ("run_dir=run", "train.checkpoint_every=2", "logging.every=1", "hooks.s={_target_: plugins.Saboteur}")


def starts():
    return [(it["kind"], it["step"]) for it in json.loads(Path("run/run.json").read_text())["starts"]]


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_finishes_the_step_and_saves(project, name):
    handler = signal.getsignal(getattr(signal, name))
    Path("sabotage").write_text(f"3 {name}")
    with pytest.raises(KeyboardInterrupt):
        project.count(*SETTINGS, "train.steps=9")
    run = expframe.load("run")
    assert run.status == "interrupted"
    assert checkpoint(run)["counter/table"][0, 0] == run.step + 1 in (4, 5)
    assert signal.getsignal(getattr(signal, name)) is handler
    assert tf.executing_eagerly()


@pytest.mark.parametrize("deed", ["crash", "StopIteration"])
def test_after_a_crash_no_step_is_recorded_twice(project, deed):
    Path("sabotage").write_text(f"3 {deed}")
    with pytest.raises(RuntimeError, match=deed):
        project.count(*SETTINGS)
    assert expframe.load("run").status == "failed"
    run = project.count(*SETTINGS)
    assert [line["step"] for line in run.history if line["split"] == "train"] == [1, 2, 3, 4]
    assert starts() == [("first_run", 0), ("restore", 2)]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("data-00000-of-00001", lambda content: content[:20]),
        ("data-00000-of-00001", lambda content: bytes(byte ^ 1 for byte in content)),
        ("index", lambda content: b""),
        ("index", lambda content: content[:5] + b"x" + content[6:]),
    ],
)
def test_a_damaged_checkpoint_is_kept_aside_and_the_one_before_is_used(project, capsys, suffix, damage):
    project.count(*SETTINGS)
    file = Path(f"run/checkpoints/step-4.{suffix}")
    file.write_bytes(damaged := damage(file.read_bytes()))
    Path("run/checkpoints/checkpoint").unlink()
    run = project.count(*SETTINGS, "train.steps=6")
    assert (starts()[-1], checkpoint(run)["counter/table"][0, 0]) == (("restore", 2), 7)
    assert Path("run/checkpoints/damaged/step-4", file.name).read_bytes() == damaged
    assert "step 4 is damaged" in capsys.readouterr().err


def test_a_run_that_lost_its_checkpoints_is_not_begun_again(project):
    history = project.count(*SETTINGS).history
    shutil.rmtree("run/checkpoints")
    with pytest.raises(UserError, match="no checkpoint in it can be read"):
        project.count(*SETTINGS)
    assert expframe.load("run").history == history


def test_continuing_a_copy_never_touches_the_original(project):
    project.count(*SETTINGS)
    before = snapshot("run")
    shutil.copytree("run", "copy")
    assert expframe.train(["run_dir=copy", "train.steps=20"]).step == 20
    assert snapshot("run") == before


def test_a_second_trainer_is_refused_and_told_of_the_first(project):
    project.count(*SETTINGS)
    with RunFolder("run").locked(), pytest.raises(UserError, match=r"being trained by process \d+"):
        project.count(*SETTINGS)


def test_a_folder_that_is_not_a_run_is_never_written_into(project):
    before = snapshot(".")
    with pytest.raises(UserError, match="is not a run"):
        project.count("run_dir=.")
    assert snapshot(".") == before


@pytest.mark.parametrize(("lost", "kept"), [("index", 1), ("data*", 1), ("*", 0)])
def test_a_missing_checkpoint_falls_back_and_what_is_left_of_it_is_kept(project, capsys, lost, kept):
    project.count(*SETTINGS)
    for file in Path("run/checkpoints").glob(f"step-4.{lost}"):
        file.unlink()
    assert checkpoint(project.count(*SETTINGS))["counter/table"][0, 0] == 5
    assert (starts()[-1], len(list(Path("run").glob("checkpoints/damaged/step-4/*")))) == (("restore", 2), kept)
    assert "the checkpoint of step 4 is" in capsys.readouterr().err


@pytest.mark.parametrize("room", [0, 3000])
def test_a_full_disk_gives_a_clear_error_and_leaves_the_last_checkpoint_good(project, room):
    resource = pytest.importorskip("resource")
    settings = [*SETTINGS, "model.source_embedding.init.vectors=null", "model.source_embedding.dim=30"]
    project.embed(*settings)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room + (Path("run/run.json").stat().st_size if room else 0), limits[1]))
    try:
        with redirect_stdout(io.StringIO()), pytest.raises(UserError, match=r"cannot be written.*Make room"):
            project.embed(*settings, "train.steps=900")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    run = project.embed(*settings, "train.steps=90")
    assert not changed(checkpoint(run), checkpoint(project.embed(*settings, "train.steps=90", "run_dir=whole")))
    assert not list(Path("run").rglob("*.partial"))


def test_weights_that_overflow_after_a_finite_loss_reach_no_checkpoint(project):
    with pytest.raises(UserError, match="the sum of counter/table is inf at step 1"):
        project.count(*SETTINGS, "optimizer.lr=3e38", "train.checkpoint_every=1")
    assert checkpoint("run")["global_step"] == 0


def test_a_damaged_best_checkpoint_costs_the_test_score_and_not_the_run(project, capsys):
    settings = [*SETTINGS, *project.TEST, "model.counter.best_at=3", "train.eval_every=2"]
    project.count(*settings)
    Path("run/checkpoints/step-2.index").write_bytes(b"")
    run = project.count(*settings, "train.steps=6")
    assert (run.status, "test" in run.metrics) == ("finished", False)
    assert "checkpoint=last" in capsys.readouterr().err
