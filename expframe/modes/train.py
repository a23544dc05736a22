"""mode=train: trains a run in this process, or plays this process's part in a cluster."""

import os

from expframe.config.cluster import SUPERVISED, Cluster, ClusterConfig
from expframe.core import warn
from expframe.runs import Job
from expframe.training.cluster import local


def run(job: Job) -> None:
    config, cluster = job.raw_config.cluster, Cluster.from_config(job.raw_config.cluster)
    if config.is_local:
        return local.run(job)
    if cluster and cluster.all_reduce and cluster.me in cluster.workers and SUPERVISED not in os.environ:
        return local.supervise(job, cluster, [cluster.me])
    # Imported only now, because a process that just supervises others needs no TensorFlow.
    from expframe.training.cluster import all_reduce, runtime
    from expframe.training.trainer import train

    if cluster is None:
        if config != ClusterConfig() and config.devices == 1:
            warn("`cluster` has no effect without workers, servers or several devices.")
        return train(job)
    if cluster.me == cluster.chief:
        return runtime.lead(job, cluster, train)
    if cluster.all_reduce:
        return all_reduce.serve(job, cluster)
    return runtime.serve(cluster, runtime.watching_chief(cluster, config.timeout))
