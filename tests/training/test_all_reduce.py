"""How a worker watches the others. No port is opened: tests/training/test_cluster.py has the real processes."""

from types import SimpleNamespace

from expframe.config.cluster import Cluster
from expframe.graph import error_reason
from expframe.runs import resolve
from expframe.training.cluster import all_reduce, runtime

CLUSTER = ("cluster.chief=a:1", "cluster.workers=[b:1,c:1]", "cluster.all_reduce=true", "cluster.role=worker")


def test_a_closed_port_is_a_loss_at_once_and_a_silent_one_only_after_a_while(project, monkeypatch):
    job = resolve([*project.COUNTER, *CLUSTER, "cluster.index=1"])
    worker = all_reduce.Worker(job, Cluster.from_config(job.raw_config.cluster))
    worker._has_joined = True

    def lost(seconds, error):
        monkeypatch.setattr(all_reduce, "time", SimpleNamespace(monotonic=lambda: seconds))
        monkeypatch.setattr(runtime, "probe", lambda member: error)
        return worker.lost()

    assert lost(0, None) == lost(20, TimeoutError()) == lost(21, None) == lost(45, TimeoutError()) == []
    assert lost(52, TimeoutError()) == ["worker 0"]
    assert (lost(53, None), lost(54, ConnectionRefusedError())) == ([], ["worker 0"])


def test_the_reason_for_a_restart_is_the_cause_and_not_tensorflows_heading():
    error = Exception("Graph execution error:\n\nfailed to connect to all addresses\nAdditional GRPC error information")
    assert error_reason(error) == "failed to connect to all addresses"
