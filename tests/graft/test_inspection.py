import re

import pytest
import yaml

import expframe
from expframe import UserError
from expframe.core.tensorflow import tf, v1
from expframe.modes import execute
from expframe.runs.job import resolve
from tests.graft.support import grafted, random, saved, weight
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
    block = yaml.safe_load(text[text.index("  base:") :])["base"]
    settings = {key: block[key] for key in ("input_tensors", "output_tensors", "constants")}
    assert grafted(block["path"], None, settings, x=random(5, 3)).shape == (5, 2)
    with pytest.raises(UserError, match="are for vectors"):
        inspect(capsys, "input=model", "word=cat")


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
