"""All-reduce between the devices of one process, for which the CPU stands in."""

import json
from pathlib import Path

import numpy as np
import pytest

from expframe import UserError
from expframe.cli import main
from expframe.training import replicas
from tests.graph.support import own_class, train
from tests.support import at, changed, checkpoint

DROPOUT = (
    "model.drop={_target_: expframe.components.Dropout, inputs: {x: middle}, rate: 0.3}",
    "model.decoder.inputs.x=drop",
)
NUDGE = """
from expframe.core import v1
from expframe.hooks import Hook

class Nudge(Hook):
    def begin(self):
        bias = next(variable for variable in v1.global_variables() if variable.op.name == "middle/bias")
        self._nudge = bias.assign(bias + 1)

    def after_run(self, run_context, run_values):
        run_context.session.run(self._nudge)
"""


def assert_close(run, other):
    ours, theirs = checkpoint(run), checkpoint(other)
    assert ours.keys() == theirs.keys()
    for name in ours.keys() - {"expframe/state"}:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-3, atol=1e-5, err_msg=name)
    assert [record["loss"] for record in run.history] == pytest.approx([row["loss"] for row in other.history], 1e-4)


# Batches of 26 leave one of 2, so that two of four devices have no example.
@pytest.mark.parametrize(("devices", "batch"), [(2, 16), (4, 26)])
def test_devices_that_share_a_batch_learn_what_one_device_does(project, capsys, devices, batch):
    settings = [f"train.batch_size={batch}", "train.steps=6", "logging.every=1", "model.source_embedding.partitions=2"]
    settings += ["optimizer.weight_decay=0.1", "optimizer.clip_norm=0.5", "model.middle.freeze={until_step: 2}"]
    run = train(*settings, f"cluster.devices={devices}", "run_dir=shared")
    assert_close(run, train(*settings, "run_dir=alone"))
    assert json.loads(Path("shared/run.json").read_text())["starts"][0]["cluster"]["replicas"] == devices
    assert capsys.readouterr().out.count(f"{devices} replicas of the model share each batch") == 1


def test_with_accumulation_each_device_takes_some_micro_batches_with_their_dropout_and_moving_means(project):
    settings = [own_class("Mixer"), *DROPOUT, "train.accumulate=3", "logging.every=1"]
    assert_close(train(*settings, "cluster.devices=2", "run_dir=shared"), train(*settings, "run_dir=alone"))


def test_what_a_hook_assigns_reaches_every_replica(project):
    Path("nudge.py").write_text(NUDGE)
    settings = ["hooks.nudge._target_=nudge.Nudge", "logging.every=1"]
    assert_close(train(*settings, "cluster.devices=2", "run_dir=shared"), train(*settings, "run_dir=alone"))


def test_a_run_continues_exactly_and_is_reproduced_and_then_continues_on_any_number_of_devices(project, capsys):
    whole = train(*DROPOUT, "cluster.devices=3", "run_dir=whole")
    train(*DROPOUT, "cluster.devices=3", "run_dir=broken", "train.steps=2")
    broken = train(*DROPOUT, "cluster.devices=3", "run_dir=broken")
    assert not changed(checkpoint(whole), checkpoint(broken)) - {"expframe/state"}
    assert main(["mode=reproduce", at(broken)]) == 0
    assert "bit-identical" in capsys.readouterr().out
    assert checkpoint(train(*DROPOUT, "cluster.devices=2", "run_dir=broken", "train.steps=6"))["global_step"] == 6


def test_each_device_is_a_gpu_where_there_are_any_and_too_few_are_refused(monkeypatch):
    monkeypatch.setattr(replicas, "find_gpu", lambda: "Tesla T4")
    monkeypatch.setattr(replicas.tf.config, "list_physical_devices", lambda kind: ["first", "second"])
    assert replicas.local_devices(2) == ["/device:GPU:0", "/device:GPU:1"]
    with pytest.raises(UserError, match="3 GPUs are needed, and TensorFlow sees 2"):
        replicas.local_devices(3)
