import re
from pathlib import Path

from expframe.cli import main
from expframe.graph.variables import Variable
from tests.support import checkpoint, snapshot


def test_a_plan_describes_each_component_and_neither_fills_nor_writes(project, capsys, monkeypatch):
    monkeypatch.delattr(Variable, "allocate")
    assert main([*project.SEQ2SEQ, "vectors=frozen", "model.encoder.lr_scale=0.5", "mode=plan"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "Would be a first run in outputs/seq2seq_w2v/" in printed
    assert "output [batch, time, 6], table [12, 6] parameters 72 table 12 x 6 values from vectors.txt" in printed
    assert "training frozen target_embedding: " in printed
    assert "encoder: expframe.components.RNN inputs x <- source_embedding" in printed
    assert "values new training trained, learning rate 0.001" in printed
    assert not Path("outputs").exists()


def test_a_plan_of_a_restore_needs_no_source_and_knows_the_checkpoints_size(project, capsys):
    run = project.embed()
    Path("vectors.txt").unlink()
    before = snapshot("outputs")
    assert main([*project.EMBEDDING, "train.steps=9", "mode=plan"]) == 0
    printed = capsys.readouterr().out
    assert f"Would restore step 4 in {run.path.relative_to(Path.cwd())}" in printed
    assert "5 steps to go" in printed
    size = sum(
        value.nbytes for name, value in checkpoint(run).items() if name.startswith(("source_embedding", "decoder"))
    )
    assert int(re.search(r"Checkpoint +(\d+) bytes", printed)[1]) == size
    assert snapshot("outputs") == before
