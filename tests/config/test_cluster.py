import json

import pytest

from expframe import UserError
from expframe.config.cluster import Cluster, ClusterConfig
from expframe.runs.job import resolve

ADDRESSES = ("cluster.chief=a:1", "cluster.workers=[b:1,b:2]", "cluster.servers=[c:1]")


def cluster(*overrides):
    return Cluster.from_config(resolve(["+experiment=seq2seq_w2v", *overrides]).raw_config.cluster)


def test_the_config_and_tf_config_describe_the_same_cluster_and_name_no_other_run(monkeypatch):
    assert cluster() is None
    configured = cluster(*ADDRESSES, "cluster.role=worker", "cluster.index=1")
    jobs = {"chief": ["a:1"], "worker": ["b:1", "b:2"], "ps": ["c:1"]}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": jobs, "task": {"type": "worker", "index": 1}}))
    assert (cluster(), configured.me.address) == (configured, "b:2")
    job = resolve(["+experiment=seq2seq_w2v", *ADDRESSES])
    assert (job.folder.path.name, "cluster" in job.stored) == ("default", False)


def test_without_a_chief_the_first_worker_acts_as_chief(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {"worker": ["b:1", "b:2"]}, "task": {"type": "worker", "index": 0}}')
    assert [cluster().chief] == [cluster().me] == cluster().servers == cluster().workers[:1]


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"cluster": {"chief": ["localhost:1"]}, "task": {"type": "chief", "index": 0}},
        {"cluster": {"master": ["localhost:1"], "ps": []}, "task": {"type": "master"}, "environment": "cloud"},
        {"cluster": {"worker": ["localhost"]}, "task": {"type": "worker", "index": "0"}},
        {"cluster": {"workerpool0": ["localhost:1"]}, "task": {"type": "workerpool0", "index": 0}},
        {"cluster": {"worker": ["localhost:1"]}},
    ],
)
def test_one_process_is_no_cluster_and_does_not_stand_in_the_way_of_a_local_one(monkeypatch, given):
    monkeypatch.setenv("TF_CONFIG", json.dumps(given))
    assert cluster() is None
    assert ClusterConfig(workers=2).is_local


def test_a_member_of_a_local_cluster_starts_no_cluster_of_its_own(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {"chief": ["a:1"], "worker": ["a:2"]}, "task": {"type": "chief"}}')
    assert not ClusterConfig(workers=1).is_local


@pytest.mark.parametrize(
    ("overrides", "environment", "message"),
    [
        (["cluster.workers=[b:1]"], "", "give addresses for `chief`"),
        ([*ADDRESSES, "cluster.role=server", "cluster.index=1"], "", "is ps 1, and there are only"),
        ([*ADDRESSES, "cluster.chief=b:2"], "", "a host:port of its own"),
        ([*ADDRESSES, "cluster.chief=nowhere"], "", "'nowhere' is not one"),
        ([], "{cluster", "TF_CONFIG must be JSON"),
        ([], '{"cluster": {"chief": ["a:1"]}, "task": {"type": "evaluator"}}', "The chief evaluates"),
        ([], '{"cluster": {"worker": ["a:1"]}, "task": {"type": "worker", "index": 1}}', "is worker 1, and there"),
        ([], '{"cluster": {"ps": ["a:1"]}, "task": {"type": "ps"}}', "needs one chief"),
        ([], '{"cluster": {"worker": ["a:1", "a:2"]}}', "TF_CONFIG must be JSON"),
    ],
)
def test_a_cluster_that_cannot_work_is_refused(monkeypatch, overrides, environment, message):
    monkeypatch.setenv("TF_CONFIG", environment)
    with pytest.raises(UserError, match=message):
        cluster(*overrides)


def test_with_all_reduce_the_chief_finds_the_variables_on_the_first_worker():
    found = cluster(*ADDRESSES[:2], "cluster.all_reduce=true", "cluster.devices=2")
    assert (found.servers, found.devices) == (found.workers[:1], 2)


def test_parameter_servers_do_not_go_with_all_reduce_or_with_several_devices(monkeypatch):
    with pytest.raises(UserError, match="leave out the parameter servers"):
        cluster(*ADDRESSES, "cluster.all_reduce=true")
    with pytest.raises(UserError, match=r"needs cluster\.all_reduce=true"):
        cluster(*ADDRESSES, "cluster.devices=2")
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {"worker": ["b:1"], "ps": ["c:1"]}, "task": {"type": "worker"}}')
    with pytest.raises(UserError, match="leave out the parameter servers"):
        cluster("cluster.all_reduce=true")
