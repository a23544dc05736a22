import ast
import re
from dataclasses import FrozenInstanceError

import pytest

from expframe.runs import Manifest, RunFolder
from tests.support import CHECKOUT

MUTATORS = {"append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update"}


def files_that_change(pattern):
    """The source files that assign to, delete or mutate an expression that matches."""
    found = set()
    for path in (CHECKOUT / "expframe").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            is_written = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
            if (is_written or getattr(node, "attr", None) in MUTATORS) and re.search(pattern, ast.unparse(node)):
                found.add(path.relative_to(CHECKOUT).as_posix())
    return found


def test_a_manifest_changes_only_through_its_own_methods():
    with pytest.raises(FrozenInstanceError):
        Manifest().step = 1
    assert not files_that_change(r"manifest(\(\))?\.")


def test_only_the_training_loop_writes_its_progress():
    assert files_that_change(r"\bprogress\.(step|loss|count|learning_rate)$") == {"expframe/training/loop.py"}


def test_a_checkpoint_replaces_the_dev_metrics_and_drops_the_test_scores(tmp_path):
    manifest = Manifest(data={"train": "a", "dev": "b"})
    manifest.record_metrics("train", {"loss": 3.0})
    manifest.record_best(1, {"loss": 2.0})
    manifest.record_test("digest", {"loss": 2.5})
    manifest.record_checkpoint(4, 2, {"loss": 1.0}, stopped_early=True)
    RunFolder(tmp_path).write_manifest(manifest)
    stored = RunFolder(tmp_path).manifest()
    assert (stored.step, stored.best_step, stored.stopped_early) == (4, 2, True)
    assert stored.metrics == {"train": {"loss": 3.0}, "dev": {"loss": 1.0}}
