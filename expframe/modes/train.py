"""mode=train: this process's part in a run."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

from expframe.config.cluster import Cluster, ClusterConfig
from expframe.core.console import say, warn
from expframe.core.errors import UserError, full_disk_explained
from expframe.runs.job import Job
from expframe.training.cluster import local

_MOST_LOSSES = 10


def run(job: Job) -> None:
    """Trains the job's run to its end, from wherever it stands."""
    config, cluster = job.raw_config.cluster, Cluster.of(job.raw_config.cluster)
    if config.is_local:
        _start_cluster(job)
    elif cluster is None:
        if config != ClusterConfig():
            warn("`cluster` has no effect without workers or servers.")
        _train(job, None)
    elif cluster.me == cluster.chief:
        _lead(job, cluster)
    else:
        from expframe.training.cluster.runtime import serve

        serve(cluster, config.timeout)


def _train(job: Job, cluster: Cluster | None) -> None:
    from expframe.training.trainer import Trainer

    job.folder.require_writable()
    with full_disk_explained(job.folder), ExitStack() as lock, ExitStack() as cleanup:
        if existed := job.folder.is_run:
            lock.enter_context(job.folder.locked())
        trainer = Trainer(job, cleanup, cluster)
        # Everything has been checked. Only now is anything written.
        if job.config.restart and job.folder.has_trained:
            say(f"Moved the old run to {job.folder.move_aside()}")
            existed = False
        if not existed:
            lock.enter_context(job.folder.locked())
            if job.folder.has_trained:
                raise UserError(f"another process has just trained {job.folder}. Run the command again to continue it.")
        trainer.run()


def _lead(job: Job, cluster: Cluster) -> None:
    from expframe.graph.session import connection_errors
    from expframe.hooks.scaffold import SessionLost
    from expframe.training.cluster import runtime

    # The others take a chief that does not listen for a dead one, and preparing may take long.
    runtime.target(cluster)
    lost: tuple[type[Exception], ...] = (SessionLost, *connection_errors())
    losses = Counter[int | None]()
    while True:
        try:
            _train(job, cluster)
        except lost as error:
            losses[step := job.folder.manifest().step] += 1
            if losses[step] == _MOST_LOSSES:
                runtime.dismiss(cluster, failed=True)
                raise UserError(
                    f"the parameter servers were lost {_MOST_LOSSES} times since the last checkpoint."
                ) from error
            warn("a parameter server was lost, so training goes back to its last checkpoint.")
            job = replace(job, raw_config=replace(job.raw_config, restart=False))
        except Exception:
            runtime.dismiss(cluster, failed=True)
            raise
        else:
            # After a signal they stay, for a chief that is started again.
            return runtime.dismiss(cluster, failed=False)


def _start_cluster(job: Job) -> None:
    def identity() -> int | None:
        return job.folder.path.stat().st_ino if job.folder.has_trained else None

    def arguments() -> list[str]:
        # A chief that is started again must not move aside the run that it has begun.
        return [it.text for it in job.overrides if not it.is_hydras and (it.key != "restart" or identity() == old)]

    old = identity()
    local.run(job.raw_config.cluster, arguments, job.stops)
