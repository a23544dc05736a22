"""Forks on changed data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.data.corpus import Corpus
from tests.data.support import BAG_OF_WORDS, CLASSIFY, labelled, start, values, write
from tests.support import checkpoint, vocabulary, write_lines

ROWS = labelled(300)
OLD, NEW = ROWS[:200], ROWS[200:]


def texts_of(plan, split):
    return {text for text, _ in values(getattr(plan.corpus, split), plan.corpus.data)}


@pytest.fixture(scope="module")
def parent(module_folder):
    with module_folder():
        arguments = [CLASSIFY, BAG_OF_WORDS, f"data.train.path={write('old', OLD)}", "train.steps=5"]
        return expframe.train([*arguments, "logging.samples=0"])


def plan_fork(parent, *overrides):
    return start(f"fork_from={parent}", "run_dir=fork", *overrides)


def without_record(run, **digests):
    """A copy of a run, as the first release would have left it."""
    old = Path(shutil.copytree(run.path, "old"))
    manifest = json.loads((old / "run.json").read_text())
    del manifest["corpus"]
    manifest["data"] |= digests
    (old / "run.json").write_text(json.dumps(manifest))
    (old / "examples.npz").unlink()
    return old


def test_on_the_same_data_it_has_its_parents_dev_set(parent, capsys):
    assert texts_of(plan_fork(parent.path), "dev") == texts_of(start(f"run_dir={parent.path}"), "dev")
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("rows", [ROWS, ROWS[::-1], OLD[::-1], ROWS[100:]], ids=["more", "mixed", "reversed", "moved"])
def test_its_dev_set_has_nothing_that_its_parent_trained_on_and_most_new_examples_are_learned(parent, rows, capsys):
    fork, own = plan_fork(parent.path, f"data.train.path={write('new', rows)}"), start(f"run_dir={parent.path}")
    assert not texts_of(fork, "dev") & texts_of(own, "train")
    assert len(fork.corpus.dev) == pytest.approx(len(rows) / 10, abs=4)
    assert len(texts_of(fork, "dev") - texts_of(own, "dev")) == (10 if NEW[0] in rows else 0)
    assert capsys.readouterr().err == ""


def test_a_dev_file_that_its_parent_trained_on_is_pointed_out(parent, capsys):
    plan_fork(parent.path, f"data.train.path={write('new', NEW)}", f"data.dev.path={write('dev', OLD)}")
    assert "180 of 200 dev examples (90%) were trained on by the run that" in capsys.readouterr().err


def test_a_parent_without_a_record_has_its_corpus_read_again_or_else_is_doubted(parent, capsys):
    old = without_record(parent)
    more = f"data.train.path={write('new', ROWS)}"
    assert texts_of(plan_fork(old, more), "dev") == texts_of(plan_fork(parent.path, more), "dev")
    config = old / "config.yaml"
    config.write_text(config.read_text().replace("/old\n", "/gone\n"))
    plan_fork(old, more)
    assert "no telling which examples it was trained on" in capsys.readouterr().err


def test_on_the_corpus_of_a_parent_that_took_every_row_literally_it_does_so_too(parent):
    with_total = f"data.train.path={write('totalled', [*OLD, ('Total', '200')])}"
    old = without_record(parent, **Corpus.read(start(CLASSIFY, with_total).corpus.data, literal=True).digests())
    fork = expframe.train([f"fork_from={old}", with_total, "run_dir=fork", "train.steps=6"])
    assert len(start(f"run_dir={fork.path}").corpus.usable) == len(OLD) + 1


def test_another_split_of_equally_long_examples_keeps_the_parents_dev_set():
    path = write("even", [(f"word {number}", "ab"[number % 2]) for number in range(100)])
    run = expframe.train([CLASSIFY, BAG_OF_WORDS, f"data.train.path={path}", "train.steps=0"])
    assert texts_of(plan_fork(run.path, "data.split_seed=5"), "dev") == texts_of(start(f"run_dir={run.path}"), "dev")


def test_it_learns_a_new_class_keeps_the_old_rows_and_continues_on_its_own_split(parent):
    rows = [*OLD, *((f"kettle kettle kettle kettle kettle kettle {text}", "mixed") for text, _ in NEW)]
    command = [f"fork_from={parent.path}", f"data.train.path={write('new', rows)}", "optimizer.lr=0.05"]
    fork = expframe.train([*command, "train.steps=5"])
    assert vocabulary(fork, "label") == ["neg", "pos", "mixed"]
    np.testing.assert_array_equal(checkpoint(fork)["classifier/kernel"][:2], checkpoint(parent)["classifier/kernel"])
    fork = expframe.train([*command, "train.steps=60"])
    assert fork.predict(["kettle kettle kettle kettle kettle kettle the cat finds"]) == ["mixed"]
    assert fork.evaluate(["split=dev"]) == pytest.approx(fork.metrics["dev"])
    # A fork of the fork avoids what both have trained on.
    second = plan_fork(fork.path, f"data.train.path={write('newer', rows[::-1])}")
    assert not texts_of(second, "dev") & texts_of(start(f"run_dir={parent.path}"), "train")


def test_it_may_read_other_columns_but_not_change_what_a_field_means(parent):
    write_lines("new", ["review\tlabel", *map("\t".join, NEW)])
    assert len(plan_fork(parent.path, "data.train.path=new", "data.fields.text.column=review").corpus.usable) == 100
    with pytest.raises(UserError, match=r"cannot change data\.fields\.text\.lowercase"):
        plan_fork(parent.path, "data.fields.text.lowercase=false")
