"""Real processes, in a network namespace of their own."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from benchmarks import namespace
from tests.support import checkpoint, process

pytestmark = pytest.mark.skipif(not namespace.is_available(), reason="no network namespace can be made here")

SETTINGS = ("model.source_embedding.partitions=3", "train.checkpoint_every=20", "train.eval_every=50")
STOPPER = """
from expframe.hooks import Hook

class Stopper(Hook):
    def after_run(self, run_context, run_values):
        if self.step == 3:
            run_context.request_stop()
"""


def starts():
    return json.loads(Path("run/run.json").read_text())["starts"]


@pytest.mark.slow
def test_a_synchronous_cluster_survives_each_kind_of_kill_and_ends_with_the_weights_of_one_process(project):
    settings = [*SETTINGS, "train.steps=200", "model.decoder.freeze={until_step: 30}"]
    command = ["run", "vectors.txt", *project.EMBEDDING, *settings, "cluster.sync=true"]
    with process(*command, program=("-m", "benchmarks.cluster")) as child:
        printed, warned = child.communicate()
    assert child.returncode == 0, (printed, warned)
    assert "worker 1 is lost" in warned
    assert "a parameter server was lost" in warned
    assert [start["kind"] for start in starts()] == ["first_run", "restore", "restore"]
    assert not Path("run/checkpoints/damaged").exists()
    ours, alone = checkpoint("run"), checkpoint(project.embed(*settings))
    for name in alone.keys() - {"expframe/state"}:
        np.testing.assert_allclose(ours[name], alone[name], rtol=1e-3, atol=1e-5, err_msg=name)


@pytest.mark.slow
def test_one_command_continues_a_run_on_a_local_cluster_and_one_machine_goes_on_from_there(project):
    settings = [*project.COUNTER, *SETTINGS[1:], "run_dir=run"]
    project.count(*settings)
    command = [*settings, "cluster.workers=2", "cluster.servers=1", "train.steps=1000000"]
    with process(*command, before=namespace.ISOLATED) as child:
        processes = []
        for line in child.stdout:
            processes += map(int, re.findall(r"as process (\d+)", line))
            if line.startswith("step 500 ") and len(processes) == 4:
                os.kill(processes[1], signal.SIGKILL)
            if line.startswith("Worker 0 is back"):
                child.terminate()
        assert child.wait() == 128 + signal.SIGTERM, child.stderr.read()
    assert len(processes) == 5
    assert not any(Path(f"/proc/{number}").exists() for number in processes)
    assert len(starts()[-1]["batches_by_worker"]) == 2
    stopped = checkpoint("run")
    # Each step counts once. Only the one that the killed worker was running may have been applied twice.
    assert stopped["counter/table"][0, 0] - 1 - stopped["global_step"] in (0, 1)
    run = project.count(*settings, f"train.steps={stopped['global_step'] + 3}")
    assert checkpoint(run)["counter/table"][0, 0] == stopped["counter/table"][0, 0] + 3


@pytest.mark.slow
def test_when_a_hook_stops_an_asynchronous_cluster_the_steps_in_flight_are_counted(project):
    Path("stopper.py").write_text(STOPPER)
    command = [*project.COUNTER, *SETTINGS[1:], "run_dir=run", "train.steps=100", "hooks.stop._target_=stopper.Stopper"]
    with process(*command, "cluster.workers=1", "cluster.servers=0", before=namespace.ISOLATED) as child:
        printed, warned = child.communicate()
    assert child.returncode == 0, (printed, warned)
    ports = re.findall(r"Started .* at 127.0.0.1:(\d+)", printed)
    assert sorted(re.findall(r"has opened port (\d+)", warned)) == sorted(ports) != []
    stopped = checkpoint("run")
    assert stopped["counter/table"][0, 0] - 1 == stopped["global_step"] == 3 + 3
    assert starts()[-1]["batches_by_worker"] == {"worker 0": 6}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ip"), reason="needs iproute2")
def test_all_reduce_goes_on_after_a_kill_and_with_other_workers_and_ends_with_the_weights_of_one_process(project):
    def train(*options):
        with process("run", *project.EMBEDDING, *settings, *options, program=("-m", "benchmarks.all_reduce")) as child:
            printed, warned = child.communicate()
        assert child.returncode == 0, (printed, warned)
        return json.loads(printed.splitlines()[-1]), warned

    settings = [*SETTINGS, "model.decoder.freeze={until_step: 30}", "model.source_embedding.init.vectors=null"]
    settings.append("model.source_embedding.dim=1000")  # So that gradients outweigh the chatter of the protocol.
    sent, warned = train("--workers=2", "--kill", "train.steps=150")
    assert "a worker was lost" in warned
    assert 5 * sent["chief 0"] < sent["worker 1"]
    _, warned = train("--workers=3", "--no-chief", "--late=10", "train.steps=200")
    assert "start again" not in warned
    kinds = [(start["kind"], start["cluster"]["replicas"]) for start in starts()]
    assert kinds == [("first_run", 2), ("restore", 2), ("restore", 3)]
    ours, alone = checkpoint("run"), checkpoint(project.embed(*settings, "train.steps=200"))
    for name in alone.keys() - {"expframe/state"}:
        np.testing.assert_allclose(ours[name], alone[name], rtol=1e-3, atol=1e-5, err_msg=name)
