"""Any processor can compute in bfloat16, if slowly, so only its instructions are mocked."""

import json
from contextlib import ExitStack

import numpy as np
import pytest

import expframe
from expframe.cli import main
from expframe.core import warn_once
from expframe.runs import precision, resolve
from expframe.training.trainer import Trainer
from tests.graph.support import train
from tests.huggingface.support import CLASSIFY, write_corpus
from tests.support import TINY_MODELS, at, changed, checkpoint

HALF = "train.precision=bfloat16"


@pytest.fixture
def instructions(monkeypatch):
    warn_once.cache_clear()
    return lambda are_there: monkeypatch.setattr(precision, "has_bfloat16", lambda: are_there)


def recorded(run):
    return [start["precision"] for start in json.loads((run.path / "run.json").read_text())["starts"]]


def test_auto_goes_by_the_first_device_and_a_moved_run_continues_exactly(project, instructions, capsys):
    instructions(False)
    plain = train("train.precision=auto", "run_dir=plain")
    assert (recorded(plain), changed(checkpoint(plain), checkpoint(train()))) == (["float32"], set())
    instructions(True)
    whole = train("train.precision=auto", "run_dir=whole")
    train("train.precision=auto", "run_dir=halves", "train.steps=2")
    assert "Multiplying in bfloat16" in (output := capsys.readouterr()).out and "slower" not in output.err
    instructions(False)
    halves = train("train.precision=auto", "run_dir=halves")
    assert recorded(halves) == ["bfloat16"] * 2 and "bfloat16 is slower here" in capsys.readouterr().err
    assert not changed(checkpoint(whole), checkpoint(halves))
    assert "middle/kernel" in changed(checkpoint(whole), checkpoint(plain))
    assert checkpoint(whole)["middle/kernel"].dtype == checkpoint(whole)["middle/kernel/adam_v"].dtype == np.float32
    assert main(["mode=reproduce", at(halves)]) == 0


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["lstm", "pretrained"])
def test_weights_are_multiplied_in_bfloat16_and_nothing_is_summed_in_it_or_rounded_within_a_loop(project, kind):
    write_corpus()
    lstm = [*project.SEQ2SEQ, "model.decoder.layers=2", "optimizer=muon"]
    command = lstm if kind == "lstm" else [*CLASSIFY, f"model.encoder.path={TINY_MODELS / 'bert'}"]
    with ExitStack() as cleanup:
        ops = Trainer(resolve([*command, HALF]), cleanup).model.step.graph.get_operations()
    narrow = [op for op in ops if any(output.dtype.name == "bfloat16" for output in op.outputs)]
    assert "MatMul" in (kinds := {op.type for op in narrow})
    assert kinds <= {"MatMul", "Cast", "Enter"}
    assert not [op.name for op in narrow if op.type == "Cast" and op.inputs[0].op.type == "Enter"]
    # What is left is the sum of the output layer's bias gradient.
    assert all(op.inputs[0].shape[0] == 1 for op in ops if op.type == "MatMul" and op not in narrow)


@pytest.mark.slow
def test_a_run_predicts_nearly_alike_in_either_precision_and_its_export_is_in_float32(project):
    run = project.train(HALF, "run_dir=run")
    pairs = [{"source": "ant bee", "target": "ANT BEE"}]
    half, full = run.score(pairs), expframe.load("run", ["train.precision=float32"]).score(pairs)
    assert half != full and half == pytest.approx(full, rel=0.02)
    assert main(["mode=export", at(run), "output=exported"]) == 0
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    nodes = SavedModel.FromString((run.path.parent / "exported/saved_model.pb").read_bytes()).meta_graphs[0].graph_def
    assert "DT_BFLOAT16" not in str(nodes.library) + "".join(str(node.attr.get("T")) for node in nodes.node)
    assert "Enter" not in {node.op for node in nodes.node}
