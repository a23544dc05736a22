import hashlib
import random

import numpy as np
import pytest

import expframe
from expframe.demo import demo_path
from tests.support import WORDS, checkpoint, vocabulary, write_lines

EXPERIMENT = "+experiment=classify_w2v"
TINY = (EXPERIMENT, "model.source_embedding.dim=4", "model.encoder.widths=[1]", "model.encoder.filters=3")


def reviews(count, seed):
    """Labels, and texts in which one word gives the label away."""
    rng = random.Random(seed)
    for _ in range(count):
        label, cue = rng.choice([("good", "Lovely!"), ("good", "superb,"), ("bad", "dull"), ("bad", "awful.")])
        words = rng.choices(WORDS, k=rng.randint(1, 8))
        words.insert(rng.randint(0, len(words)), cue)
        yield label, " ".join(words)


def test_the_demo_corpus_never_changes():
    files = sorted(demo_path("demo:classification").iterdir())
    assert hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16] == "03581bef20351d09"


def test_the_demo_learns_word_order_from_its_vectors(capsys):
    run = expframe.train([EXPERIMENT, "train.epochs=6"])
    assert run.metrics["test"]["accuracy"] > 0.9
    assert run.predict(["the man sees a horse .", "the horse sees a man ."]) == ["animal", "person"]
    assert "data.train.path=FILE" in capsys.readouterr().out.splitlines()[-1]


@pytest.mark.slow
def test_a_small_file_of_ones_own_needs_no_other_setting(capsys):
    write_lines("own.txt", map(" ".join, [*reviews(70, 0), ("bad", "dull " * 101)]))
    run = expframe.train([EXPERIMENT, "data.train.path=own.txt"])
    assert "Dropped" not in capsys.readouterr().out
    labels, texts = zip(*reviews(50, 1), strict=True)
    assert np.mean(np.array(run.predict(texts)) == labels) > 0.9
    assert run.predict([""])[0] in labels


def test_a_label_that_training_never_had_counts_as_wrong():
    write_lines("train.txt", ["yes ant bee"] * 4)
    write_lines("dev.txt", ["yes ant", "yes bee", "yes cat", "new ant"])
    one_step = ["train.steps=1", "data.allow=[one_class]"]
    run = expframe.train([*TINY, "data.train.path=train.txt", "data.dev.path=dev.txt", *one_step])
    assert run.metrics["dev"] == {"loss": 0, "accuracy": 0.75, "f1": pytest.approx((6 / 7 + 0) / 2)}


def test_in_a_warm_start_the_rows_of_a_classifier_are_matched_by_class():
    write_lines("old.txt", ["b ant", "c bee", "d cat"] * 5)
    write_lines("new.txt", ["a ant", "b bee", "d cat", "e ant"] * 5)
    old = expframe.train([*TINY, "data.train.path=old.txt", "train.steps=1"])
    start = f"model.classifier.init.checkpoint='{old.path}'"
    new = expframe.train([*TINY, "data.train.path=new.txt", "train.steps=0", start])
    assert (vocabulary(old, "label"), vocabulary(new, "label")) == (list("bcd"), list("abde"))
    for name in ("classifier/kernel", "classifier/bias"):
        np.testing.assert_array_equal(checkpoint(new)[name][[1, 2]], checkpoint(old)[name][[0, 2]])
