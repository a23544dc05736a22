"""mode=reproduce: what it passes, what it names, and what it leaves behind."""

import json
import os
import re
import shutil
import signal
import tempfile
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe.cli import main
from expframe.core import devices
from expframe.files.inputs import files_in
from expframe.graph import session
from expframe.hooks import Hook
from tests.hooks.support import manifest
from tests.hub import NEW, OLD, mock_hub
from tests.huggingface.support import CLASSIFY, copy_model, edit_json, write_corpus
from tests.support import CHECKOUT, TINY_MODELS, process, sentences, snapshot, write_lines, write_vectors

FORMAT_1 = CHECKOUT / "tests" / "fixtures" / "format_1"
SABOTEUR = "hooks.s={_target_: plugins.Saboteur}"
MEDDLER = f"hooks.m={{_target_: {__name__}.Meddler}}"


class Meddler(Hook):
    """Nudges the weights at the step that the file `meddle` names, stops at that in `stop`, and notes each step."""

    def begin(self):
        from expframe.core import v1

        offset = v1.global_variables("decoder/offset:")[0]
        self.nudge = offset.assign_add(np.full(offset.shape, float(os.environ.get("NUDGE", 0.5)), np.float32))

    def after_run(self, run_context, run_values):
        Path("last_step").write_text(str(self.step))
        if Path(f"meddle-{self.step}").exists():
            run_context.session.run(self.nudge)
        if Path(f"stop-{self.step}").exists():
            run_context.request_stop()


@pytest.fixture
def reproduce(capfd, tmp_path, monkeypatch):
    """Gives the status and all that was printed, and checks that the run is untouched and no scratch is left."""
    (scratch := tmp_path / "scratch").mkdir()

    def command(*arguments, run="run"):
        before = snapshot(run)
        capfd.readouterr()
        with monkeypatch.context() as patch:
            patch.setattr(tempfile, "tempdir", str(scratch))
            patch.setenv("TMPDIR", str(scratch))
            status = main(["mode=reproduce", f"run_dir={run}", *arguments])
        assert snapshot(run) == before
        assert not list(scratch.glob("expframe-*"))
        return status, "".join(capfd.readouterr())

    return command


def edit_unseen(path, old, new):
    """Keeps the file's size and time."""
    status, content = Path(path).stat(), Path(path).read_bytes()
    assert old in content and len(old) == len(new)
    Path(path).write_bytes(content.replace(old, new, 1))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def edit_manifest(change):
    change(content := manifest("run"))
    Path("run/run.json").write_text(json.dumps(content))


def test_a_run_that_crashed_and_was_extended_is_reproduced_at_each_stage(project, reproduce):
    settings = ("run_dir=run", "train.checkpoint_every=2", SABOTEUR, "optimizer.schedule.warmup_steps=3")
    Path("sabotage").write_text("3 crash")
    with pytest.raises(RuntimeError):
        project.embed(*settings, "logging.every=1")
    assert "at step 2 are bit-identical" in reproduce()[1]
    project.embed(*settings, "logging.every=3")
    project.embed(*settings, "logging.every=4", "train.steps=11")
    status, output = reproduce()
    assert status == 0 and "at step 11 are bit-identical" in output
    assert "Checkpoints compared: 8, 10, 11. Logged losses compared: 6" in output

    Path("run/metrics.jsonl").write_text("".join(Path("run/metrics.jsonl").read_text().splitlines(True)[3:]))
    assert reproduce("hooks.s=null")[0] == 0


def test_a_run_that_stopped_early_or_that_a_hook_stopped_is_reproduced(project, reproduce):
    project.count("run_dir=early", "model.counter.best_at=1", "train.eval_every=1", "train.patience=2", "train.steps=9")
    assert "at step 3 are bit-identical" in reproduce(run="early")[1]
    Path("stop-2").touch()
    assert [project.embed("run_dir=run", MEDDLER).step for _ in range(2)] == [2, 4]
    assert "at step 4 are bit-identical" in reproduce()[1]


def test_an_edited_line_is_found_in_its_file_although_the_corpus_is_cached(project, reproduce):
    for name in ("train.src", "train.tgt"):
        Path(name).write_text(Path(name).read_text() * 200)
    project.embed("run_dir=run", "train.steps=1")
    assert list(Path(os.environ["EXPFRAME_CACHE"], "corpora").iterdir())
    edit_unseen("train.tgt", b"CAT", b"DOG")
    status, output = reproduce()
    assert status == 1 and f"data.train.target: {project.path / 'train.tgt'} has changed" in output
    assert "train.src" not in output and "Training" not in output

    edit_manifest(lambda content: content.pop("inputs"))  # As an earlier release left it.
    status, output = reproduce()
    assert status == 1 and "train.tgt gives other examples" in output and "dev.src" not in output


def test_files_may_move_and_are_named_when_they_are_gone_or_changed(project, reproduce):
    write_lines("words.txt", project.vectors)
    project.embed("run_dir=run", "data.fields.source.vocab.path=words.txt")
    Path("moved").mkdir()
    for name in ("train.src", "vectors.txt"):
        shutil.move(name, "moved")
    moved = ["data.train.source=moved/train.src", "model.source_embedding.init.vectors=moved/vectors.txt"]
    for given, missing in ([], "train.src"), (moved[:1], "vectors.txt"):
        status, output = reproduce(*given)
        assert status == 2 and f"{missing} does not exist" in output and "give its key the new place" in output
    Path("dev.src").write_bytes(Path("dev.src").read_bytes().replace(b"\n", b"\r\n"))
    status, output = reproduce(*moved)
    assert status == 0 and "dev.src has changed, but the examples are the same" in output

    edit_unseen("moved/vectors.txt", b"0.1", b"0.2")
    status, output = reproduce(*moved)
    assert status == 1 and "model.source_embedding: moved/vectors.txt is not what the run read" in output
    write_vectors("moved/vectors.txt", project.vectors)
    edit_unseen("words.txt", b"ant\nbee", b"bee\nant")
    status, output = reproduce(*moved)
    assert status == 1 and "data.fields.source.vocab.path: words.txt has changed" in output
    edit_manifest(lambda content: content.pop("inputs"))
    status, output = reproduce(*moved)
    assert status == 1 and "words.txt gives another vocabulary" in output


def test_a_corpus_that_an_edit_has_made_unreadable_is_a_difference_and_a_shard_is_named(project, reproduce):
    for number in (1, 2):
        write_lines(f"part-{number}.tsv", (f"{text}\t{text.upper()}" for text in sentences(20, number)))
    command = [argument for argument in project.COUNTER if not argument.startswith("data.train")]
    expframe.train([*command, "run_dir=run", "data.train.path='part-*.tsv'"])
    Path("part-2.tsv").write_text(Path("part-2.tsv").read_text() + "one\ttoo\tmany\n")
    status, output = reproduce()
    assert status == 1 and "has changed, in part-2.tsv\n" in output and "can no longer be read" in output


@pytest.mark.parametrize(
    ("settings", "expected", "last_step"),
    [
        (["logging.every=1"], "part at step 7.\n  At step 7, the training loss is", 7),
        (["train.eval_every=4"], "part after step 4, and by step 8.\n  At step 8, the dev loss is", 8),
        (["train.eval_every=99", "train.checkpoint_every=3", "train.keep_last=9"], "after step 3, and by step 6", 6),
    ],
)
def test_training_stops_at_the_first_record_that_differs(project, reproduce, settings, expected, last_step):
    project.embed("run_dir=run", MEDDLER, "train.steps=20", *settings)
    Path("meddle-6").touch()
    status, output = reproduce()
    assert status == 1 and expected in output and "Nothing that the run recorded of its environment differs" in output
    assert Path("last_step").read_text() == str(last_step)


def test_a_difference_in_the_last_bits_of_the_last_step_is_found_and_the_environment_is_blamed(
    project, reproduce, monkeypatch
):
    project.embed("run_dir=run", MEDDLER, "logging.every=1")
    edit_manifest(lambda content: content["starts"][0]["versions"].update(numpy="0.1"))
    Path("meddle-4").touch()
    monkeypatch.setenv("NUDGE", "1e-9")
    status, output = reproduce()
    assert status == 1 and re.search(r"part at step 4\.\n  At step 4, 1 of .* differ: decoder/offset\.", output)
    assert f'versions.numpy: "0.1" -> "{np.__version__}"' in output

    Path("meddle-2").touch()
    monkeypatch.setenv("NUDGE", "nan")
    status, output = reproduce()
    assert status == 1 and "At step 3, the loss is nan this time" in output


def test_a_fork_begins_from_its_own_step_of_a_parent_that_has_gone_on(project, reproduce):
    project.embed("run_dir=parent")
    write_lines("new.src", sentences(40, "new"))
    expframe.train(
        ["fork_from=parent", "run_dir=run", "train.steps=7", "data.train={source: new.src, target: new.src}"]
    )
    project.embed("run_dir=parent", "train.steps=5")
    assert reproduce()[0] == 0
    project.embed("run_dir=parent", "train.steps=6", "train.keep_last=1")
    status, output = reproduce()
    assert status == 2 and "forked from step 4" in output and "that checkpoint is gone" in output
    project.embed("run_dir=other", "seed=1")
    status, output = reproduce("fork_from=other")
    assert status == 1 and "fork_from: other/checkpoints/step-4 has changed" in output


def test_a_warm_start_takes_the_checkpoint_that_it_took_and_names_one_that_has_changed(project, reproduce):
    project.embed("run_dir=first")
    project.embed("run_dir=run", "model.decoder.init.checkpoint=first")
    project.embed("run_dir=first", "train.steps=5")
    assert reproduce()[0] == 0
    project.embed("run_dir=first", "optimizer.lr=0.5", "restart=true")
    status, output = reproduce()
    assert status == 1 and "model.decoder: first/checkpoints/step-4 has changed" in output


def test_a_moved_run_on_tables_from_python_is_reproduced_with_its_threshold_between_evaluations(reproduce):
    rows = [{"text": text, "label": sorted(set(text.split()))[:2]} for text in sentences(60, 0)]
    command = ["+experiment=multilabel_w2v", "run_dir=old", "model.encoder.widths=[1]", "logging.samples=0"]
    for steps in (3, 5):
        expframe.train([*command, f"train.steps={steps}", "train.eval_every=9"], data={"train": rows})
    shutil.move("old", "run")
    status, output = reproduce()
    assert status == 0 and "compared: 0, 3, 5." in output


def test_the_files_of_a_hugging_face_folder_are_checked(reproduce):
    write_corpus()
    model = copy_model()
    expframe.train([*CLASSIFY, "model.encoder.path=model", "run_dir=run", "train.steps=0", "tuning=frozen"])
    weights = model / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
    edit_json(model / "config.json", hidden_dropout_prob=0.5)
    status, output = reproduce()
    assert status == 1
    assert re.findall(r"model/(\S+) has changed", output) == ["config.json", "model.safetensors"]


@pytest.mark.slow
def test_a_model_on_the_hub_is_taken_from_its_recorded_commit(reproduce, monkeypatch):
    write_corpus()
    files = {name: file.read_bytes() for name, file in files_in(TINY_MODELS / "bert").items()}
    with mock_hub({OLD: files, NEW: files | {"config.json": b"{}", "tokenizer.json": b"{}"}}, monkeypatch) as hub:
        expframe.train([*CLASSIFY, "model.encoder.path=hf:org/tiny", "run_dir=run", "train.steps=2", "tuning=frozen"])
        hub.main = NEW
        assert reproduce()[0] == 0


@pytest.mark.parametrize(
    "argument", ["train.steps=9", "seed=1", "restart=true", "cluster.workers=2", "data.header=true"]
)
def test_a_setting_that_would_make_it_another_training_is_refused(trained, reproduce, argument):
    status, output = reproduce(argument, run=trained.path)
    assert status == 2 and argument.partition("=")[0].removesuffix(".workers") in output


def test_a_damaged_newest_checkpoint_is_not_passed_over(project, reproduce):
    project.count("run_dir=run")
    Path("run/checkpoints/step-0.data-00000-of-00001").write_bytes(b"")
    status, output = reproduce()
    assert status == 0 and "It is not compared" in output
    Path("run/checkpoints/step-4.data-00000-of-00001").write_bytes(b"")
    status, output = reproduce()
    assert status == 2 and "step 4 in run is missing or damaged" in output


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_ends_it_and_removes_the_scratch_folder(project, reproduce, name):
    project.count("run_dir=run", SABOTEUR)
    Path("sabotage").write_text(f"2 {name}")
    status, output = reproduce()
    assert status == 128 + getattr(signal, name) and "Training it again" in output and "To continue" not in output


@pytest.mark.slow
def test_a_run_that_was_killed_is_reproduced_under_its_own_threads_and_onednn(project, reproduce, monkeypatch):
    command = [*project.EMBEDDING, "run_dir=run", SABOTEUR, "train.checkpoint_every=2", "logging.every=1"]
    settings = ("env", "TF_NUM_INTRAOP_THREADS=5", "TF_ENABLE_ONEDNN_OPTS=0")
    Path("sabotage").write_text("3 SIGKILL")
    for status in (-signal.SIGKILL, 0):
        with process(*command, before=settings) as child:
            errors = child.communicate()[1]
            assert child.returncode == status, errors
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))
    monkeypatch.delenv("TF_NUM_INTRAOP_THREADS", raising=False)
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    status, output = reproduce()
    assert status == 0 and "TF_ENABLE_ONEDNN_OPTS=0" in output and "bit-identical" in output


@pytest.mark.slow
@pytest.mark.parametrize("name", ["graft", "translation", "stopped_early"])
def test_a_run_of_the_first_release_is_checked_and_trained_again(reproduce, monkeypatch, name):
    shutil.copytree(FORMAT_1 / "project", ".", dirs_exist_ok=True)
    shutil.copytree(FORMAT_1 / name, "run")
    edit_manifest(lambda content: [start.pop(key) for start in content["starts"] for key in ("threads", "onednn")])
    status, output = reproduce()
    # Another processor gives other last digits.
    assert "match their checksums" in output and ("bit-identical" if status == 0 else "trainings part") in output


def test_the_recorded_threads_reach_the_session_without_another_process(project, reproduce, monkeypatch):
    project.count("run_dir=run")
    edit_manifest(lambda content: content["starts"][0].update(threads=5))
    monkeypatch.delenv("TF_NUM_INTRAOP_THREADS", raising=False)
    monkeypatch.setattr(devices, "sessions_have_own_threads", lambda: True)
    monkeypatch.setattr(session, "threads", lambda: seen.append(devices.threads()) or 1)
    seen = []
    status, output = reproduce()
    assert (status, set(seen)) == (0, {5}) and "own settings" not in output
