import re

import numpy as np
import pytest

import expframe
from expframe import UserError
from expframe.core.tensorflow import tf, v1
from expframe.modes import execute
from expframe.runs.job import resolve
from tests.graft.support import printed_graft, random, saved, weight
from tests.support import process, write_vectors


def inspect(capsys, *arguments):
    capsys.readouterr()
    execute(resolve(["mode=inspect", *arguments]))
    return re.sub(r"(?<=\S) +", " ", capsys.readouterr().out)


def test_a_checkpoint_shows_its_endpoints_switches_and_variables_and_a_config_that_works(capsys):
    with saved():
        x, labels = v1.placeholder(tf.float32, [None, 3], "x"), v1.placeholder(tf.int32, [None], "labels")
        hidden = tf.nn.dropout(tf.nn.relu(x @ weight("w", 3, 4)), v1.placeholder(tf.float32, [], "rate"))
        hidden = tf.cond(v1.placeholder(tf.bool, [], "training"), lambda: 2 * hidden, lambda: hidden)
        logits = tf.matmul(hidden, weight("v", 4, 2), name="logits")
        v1.train.AdamOptimizer().minimize(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    text = inspect(capsys, "input=model/model.ckpt")
    assert "Inputs:\n  x:0 float32 [?, 3]\n  labels:0 int32 [?] not needed" in text
    assert "Likely outputs:\n  logits:0 float32 [?, 2]\n" in text
    assert "Training switches:\n  training:0 set it in `constants`\n  rate:0 a dropout rate" in text
    assert "Variables (20 values):\n  w float32 [3, 4]\n  v float32 [4, 2]\n  and 6 that" in text
    assert printed_graft(text, x=random(5, 3)).shape == (5, 2)
    with pytest.raises(UserError, match="are for vectors"):
        inspect(capsys, "input=model", "word=cat")


def test_the_config_leaves_out_an_iterators_labels(capsys):
    with saved():
        batches = tf.data.Dataset.from_tensor_slices((random(8, 3), np.arange(8) % 2)).batch(4)
        x, labels = v1.data.make_one_shot_iterator(batches).get_next(name="batch")
        logits = tf.matmul(x, weight("w", 3, 2), name="logits")
        v1.train.AdamOptimizer().minimize(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    text = inspect(capsys, "input=model")
    assert "batch:1 int64 [?] not needed" in text
    np.testing.assert_allclose(printed_graft(text, batch=random(5, 3)), random(5, 3) @ random(3, 2) / 2, rtol=1e-5)


def test_the_config_leaves_out_the_inputs_and_switches_of_other_outputs(capsys):
    with saved():
        x, other = (v1.placeholder(tf.float32, [None, 3], name) for name in ("x", "other"))
        tf.matmul(x, weight("w", 3, 2), name="first")
        switch = tf.cast(v1.placeholder(tf.bool, [], "training"), tf.float32)
        tf.matmul(other * switch, weight("v", 3, 2), name="second")
    text = inspect(capsys, "input=model")
    assert text.count(": data.") == 1
    assert printed_graft(text, x=random(5, 3), other=random(5, 3)).shape == (5, 2)


def test_a_model_that_cannot_be_grafted_is_told_why_above_its_config(capsys):
    with saved():
        x = v1.placeholder(tf.float32, [None, 3], "x")
        tf.matmul(x + tf.random.normal(tf.shape(x)), weight("w", 3, 2), name="y")
    assert re.search(r"(?s)cannot be grafted as it is: .*random.*\n  base:", inspect(capsys, "input=model"))


def test_a_run_is_described_and_neither_it_nor_vectors_need_tensorflow():
    run = expframe.train(["+experiment=graft", "train.steps=2", "run_dir=run"])
    write_vectors("vectors.txt", {"ant": [1, 2], "bee": [2, 1]})
    code = (
        "import sys; from expframe.cli import main\n"
        "for path in ('run', 'vectors.txt'): main(['mode=inspect', f'input={path}'])\n"
        "print('tensorflow' in sys.modules)"
    )
    with process(program=("-c", code)) as child:
        text = re.sub(" +", " ", child.communicate()[0])
    for line in (
        "status finished",
        "step 2;",
        f"dev loss {run.metrics['dev']['loss']:.4g}",
        "base: expframe.components.Graft\n inputs {x: data.x}\n freeze true\n source from model_a sha256:",
        "head/kernel [1, 1]",
        "2 vectors x 2",
    ):
        assert line in text
    assert text.endswith("False\n")
