import hashlib

import numpy as np
import pytest

import expframe
from expframe.core.tensorflow import tf
from expframe.demo import demo_path
from tests.support import changed, checkpoint


@pytest.mark.slow
def test_a_frozen_cell_and_its_state_stay_as_they_were_while_what_is_around_them_learns():
    expframe.train(["+experiment=frozen_rnn", "train.steps=50"])
    run = expframe.train(["+experiment=frozen_rnn", "train.steps=100", "train.keep_last=9"])
    demo, last = demo_path("demo:walks"), checkpoint(run)
    theirs = tf.train.load_checkpoint(str(demo / "pretrained"))
    expected = {f"rnn/layer0/forward/{name}": theirs.get_tensor(f"rnn/lstm_cell/{name}") for name in ("kernel", "bias")}
    expected |= {f"rnn/layer0/forward/initial_{part}": np.load(demo / f"state_{part}.npy") for part in "ch"}
    assert not changed(expected, {name: value for name, value in last.items() if name.startswith("rnn/")})
    assert {"embedding/table", "classifier/kernel"} <= changed(checkpoint(run, 50), last)
    assert run.metrics["test"]["accuracy"] > 0.9
    corpus = b"".join(file.read_bytes() for file in sorted(demo.glob("*.txt")))
    assert hashlib.sha256(corpus).hexdigest()[:16] == "1d257045fb2e6c0f"
