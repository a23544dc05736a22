"""When TensorFlow's server is started. It is replaced here, because the real one listens on every interface."""

import json
from types import SimpleNamespace

import pytest

from expframe.config.cluster import Cluster, ClusterConfig
from expframe.core import tf
from expframe.training.cluster import runtime


@pytest.fixture
def servers(monkeypatch):
    started = []

    def start(jobs, job, index, config):
        started.append(jobs[job][index])
        return SimpleNamespace(target="")

    monkeypatch.setattr(tf.distribute, "Server", start)
    monkeypatch.setenv("GRPC_FAIL_FAST", "")  # So that it is put back afterwards.
    yield started
    runtime._server.cache_clear()


def test_a_cluster_of_one_process_trains_without_a_server(project, servers, monkeypatch, capsys):
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {"chief": ["localhost:2222"]}, "task": {"type": "chief"}}')
    project.count()
    assert "warning" not in capsys.readouterr().err
    run = project.count("cluster.chief=localhost:2222", "train.steps=5")
    assert "`cluster` has no effect without workers, servers or several devices" in capsys.readouterr().err
    assert [start["cluster"] for start in json.loads((run.path / "run.json").read_text())["starts"]] == [None, None]
    assert servers == []


@pytest.mark.parametrize(
    ("role", "name", "port"), [("chief", "the chief", 1), ("worker", "worker 0", 2), ("server", "server 0", 3)]
)
def test_every_member_warns_once_of_the_port_that_it_opens(servers, capsys, role, name, port):
    cluster = Cluster.from_config(ClusterConfig(("localhost:2",), ("localhost:3",), "localhost:1", role))
    assert runtime.target(cluster) == runtime.target(cluster)
    (warning,) = capsys.readouterr().err.splitlines()
    assert warning.startswith(f"warning: {name} has opened port {port} on every network interface, with no auth")
    assert servers == [f"localhost:{port}"]
