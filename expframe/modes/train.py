"""mode=train: trains a run in this process, or plays this process's part in a cluster."""

from expframe.config.cluster import Cluster, ClusterConfig
from expframe.core import warn
from expframe.runs import Job
from expframe.training.cluster import local


def run(job: Job) -> None:
    config, cluster = job.raw_config.cluster, Cluster.from_config(job.raw_config.cluster)
    if config.is_local:
        return local.run(job)
    # Imported only now, because a process that just supervises a local cluster needs no TensorFlow.
    from expframe.training.cluster import runtime
    from expframe.training.trainer import train

    if cluster is None:
        if config != ClusterConfig():
            warn("`cluster` has no effect without workers or servers.")
        return train(job)
    if cluster.me == cluster.chief:
        return runtime.lead(job, cluster, train)
    return runtime.serve(cluster, config.timeout)
