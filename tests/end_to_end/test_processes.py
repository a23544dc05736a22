"""Tests in which the process is the point."""

import signal
from pathlib import Path

import numpy as np
import pytest

import expframe
from tests.support import WORDS, changed, checkpoint, process, rows, wait_for, write_lines

HANG_WHILE_FILLING = """
import pathlib, time
from expframe.cli import main
from expframe.vectors.store import VectorStore

VectorStore.take = lambda *_: (pathlib.Path("filling").touch(), time.sleep(600))
main()
"""


@pytest.mark.slow
def test_a_run_stopped_halfway_and_continued_in_a_new_process_is_bit_identical(project):
    settings = ["train.eval_every=4", "logging.every=3", "optimizer.schedule.warmup_steps=9", *project.TEST]
    whole = project.train(*settings, "train.steps=14", "run_dir=whole")
    halves = project.train(*settings, "train.steps=7", "run_dir=halves")
    with process("run_dir=halves", "train.steps=14") as child:
        assert child.communicate()[1] == ""
    assert halves.step == 14
    assert not changed(checkpoint(whole), checkpoint(halves))
    assert (whole.history, whole.metrics) == (halves.history, halves.metrics)


@pytest.mark.slow
def test_after_a_kill_while_vectors_load_the_same_command_loads_them_again(project):
    with process(*project.EMBEDDING, "run_dir=run", program=("-c", HANG_WHILE_FILLING)) as child:
        wait_for("filling", child)
    assert Path("run/run.json").exists()
    run = project.embed("run_dir=run")
    np.testing.assert_array_equal(rows(run, WORDS, step=0), list(project.vectors.values()))


@pytest.mark.slow
def test_sigterm_saves_and_exits_with_its_status(project):
    with process(*project.COUNTER, "run_dir=run", "train.steps=100000000", "train.eval_every=1000000") as child:
        wait_for("run/checkpoints/checkpoint", child)
        child.terminate()
        assert "Stopped and saved at step" in child.communicate()[0]
    assert child.returncode == 128 + signal.SIGTERM
    run = expframe.load("run")
    assert (run.status, checkpoint(run)["counter/table"][0, 0]) == ("interrupted", run.step + 1)


@pytest.mark.slow
def test_a_users_component_reader_metric_and_hook_work_like_ours(project):
    write_lines("pairs.txt", (f"{word} {word};{word.upper()}" for word in WORDS * 5))
    arguments = [
        *(argument for argument in project.SEQ2SEQ if not argument.startswith("data.")),
        "data.reader={_target_: plugins.PairReader, separator: ';'}",
        *["data.train.path=pairs.txt", "data.allow=[copies]", "metrics.bleu=null"],
        "model.gain={_target_: plugins.Gain, inputs: {x: source_embedding}, start: 3, freeze: {until_step: 2}}",
        "model.encoder.inputs.x=gain",
        "metrics.gap={_target_: plugins.LengthGap, offset: 500}",
        "hooks.tally={_target_: plugins.StepTally}",
        *["train.monitor=gap", "train.eval_every=1", "train.keep_last=9", "run_dir=run"],
    ]
    # Like the `expframe` script, this program does not have the working folder on its path.
    script = "import sys; sys.path.remove(''); from expframe.cli import main; sys.exit(main())"
    with process(*arguments, "train.steps=2", program=("-c", script)) as child:
        assert child.communicate()[1] == ""
    run = expframe.train(arguments)

    first, frozen, last = (checkpoint(run, step)["gain/gain"] for step in (0, 2, 4))
    assert abs(first.mean() - 3) < 0.3
    assert (first == frozen).all()
    assert (first != last).all()
    assert [line["sum"] for line in run.history if line["split"] == "hooks.tally"] == [1, 3, 6, 10]
    assert run.metrics["dev"]["gap"] == min(line["gap"] for line in run.history if line["split"] == "dev") >= 500


@pytest.mark.slow
def test_kills_change_nothing():
    with process("--kills=3", program=("-m", "benchmarks.kills")) as child:
        printed, errors = child.communicate()
    assert child.returncode == 0, (printed, errors)
    assert "stopped early True" in printed
    assert printed.endswith("(1 saving, 1 pruning, 1 loading): 0 runs differ\n")
