"""Synchronous training by all-reduce, in which each worker has the data, a graph and the variables of its own.

The chief sees the first worker's variables as it sees a parameter server's. For each step it sends that worker an
`Order` of three numbers, and gets three back. TensorFlow cannot mend a group of workers that has lost one, so then
all of them end and are started again, and the chief goes back to its last checkpoint.
"""

import os
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from typing import NamedTuple, NoReturn

import numpy as np

from expframe.config.cluster import RESTART_STATUS, Cluster, Member
from expframe.core import listing, tf, v1, warn
from expframe.data.batches import training_order
from expframe.data.fields import with_class_counts
from expframe.graph import Model, error_reason, explaining_bad_data, explaining_out_of_memory
from expframe.graph.all_reduce import announce
from expframe.runs import Job
from expframe.runs.precision import precision_of
from expframe.sources.resources import StoredResources
from expframe.training import compatibility, preflight
from expframe.training.cluster import runtime
from expframe.training.frozen_cache import Feed
from expframe.training.loop import StepInputs, StepStrategy
from expframe.training.replicas import Replicas, local_devices

# When training ends, the workers leave one by one. Those that are left must not take that for a loss.
_SECONDS_TO_HEAR_OF_THE_END = 20.0
_SECONDS_OUT_OF_REACH = 30.0


class Order(NamedTuple):
    """All that a worker needs to take a step. The batch follows from the seed and the number of earlier steps."""

    step: float = 0
    rate: float = 0
    is_first: float = False
    """Whether the chief has just filled the variables."""


class _Channel:
    """The queues on the first worker, for the chief's orders and their results. Each side adds them to its graph."""

    def __init__(self, cluster: Cluster) -> None:
        with v1.device(f"{cluster.workers[0].device}/device:CPU:0"):
            self.orders, self.results = (
                tf.queue.FIFOQueue(1, tf.float64, [[3]], shared_name=f"expframe/{name}")
                for name in ("orders", "results")
            )


class AllReduceSteps(StepStrategy):
    """The chief's side. The workers run the training op, and the chief's loop only counts the steps."""

    def __init__(self, inputs: StepInputs, job: Job, cluster: Cluster) -> None:
        super().__init__(inputs)
        self.train_op, self._is_first = [], True
        self._own_worker = Worker(job, cluster) if cluster.me in cluster.workers else None
        self._order, channel = v1.placeholder(tf.float64, [3]), _Channel(cluster)
        with tf.control_dependencies([channel.orders.enqueue(self._order)]):
            self._exchange = channel.results.dequeue()

    def start(self, session: v1.Session, cleanup: ExitStack) -> None:
        super().start(session, cleanup)
        if worker := self._own_worker:
            cleanup.callback((finished := threading.Event()).set)
            threading.Thread(target=_keep_watch, args=(worker, finished), daemon=True).start()

    def precompute(self, step: int, batch: np.ndarray) -> Feed:
        order, self._is_first = Order(step, self.inputs.learning_rate(step), self._is_first), False
        if not self._own_worker:
            return dict(zip(self.results, self._session.run(self._exchange, {self._order: order}), strict=True))
        try:
            return dict(zip(self.results, self._own_worker.step(order), strict=True))
        except tf.errors.OpError as error:
            _restart(error_reason(error))


class Worker:
    """Takes the steps that the first worker announces, on this process's devices."""

    def __init__(self, job: Job, cluster: Cluster) -> None:
        self._job, self._cluster = job, cluster
        self.is_first = cluster.me == cluster.workers[0]
        others = [member for member in cluster.members if member != cluster.me]
        # The first worker watches all the others, and they watch it. So any loss reaches every one.
        self._watched = others if self.is_first else cluster.workers[:1]
        # Opening a session asks every worker for its devices, and fails at once if one is not there yet.
        self._awaited = [member for member in others if member in self._watched or member in cluster.workers]
        self._has_joined = False
        self._last_seen: dict[Member, float] = {}
        self._replicas: Replicas | None = None
        self._config = runtime.config_for(cluster.workers)
        with tf.Graph().as_default(), v1.device(f"{cluster.me.device}/device:CPU:0"):
            self._given = v1.placeholder(tf.float64, [3])
            self._announced = announce(self._given, len(cluster.workers), self.is_first)

    def join(self) -> None:
        """Waits for those that it depends on."""
        if not self._has_joined:
            runtime.wait_for(self._awaited, self._job.raw_config.cluster.timeout)
            self._announcements = v1.Session(runtime.target(self._cluster), self._given.graph, self._config)
            self._has_joined = True

    def lost(self) -> list[str]:
        """Those whose port is closed, or that have been out of reach for longer than a network hiccups."""
        lost = []
        for member in self._watched if self._has_joined else ():
            error, now = runtime.probe(member), time.monotonic()
            last_seen = self._last_seen[member] = self._last_seen.get(member, now) if error else now
            if isinstance(error, ConnectionRefusedError) or now - last_seen > _SECONDS_OUT_OF_REACH:
                lost.append(str(member))
        return lost

    def step(self, order: Order) -> Sequence[float]:
        """The loss, count and gradient norm of the whole batch. Only the first worker's `order` counts."""
        self.join()
        order = Order(*self._announcements.run(self._announced, {self._given: order}))
        if order.is_first and self._replicas:
            _restart("the chief has begun again")
        replicas = self._replicas = self._replicas or self._build()
        step, first = int(order.step), replicas.steps[0]
        with explaining_bad_data(), explaining_out_of_memory(preflight.MEMORY_ADVICE):
            feed = replicas.prepare(self._session, step, self._batches.indices(step), order.rate)
            return self._session.run([(first.loss, first.count, first.norm), replicas.op], feed)[0]

    def _build(self) -> Replicas:
        """From the run's folder, which the chief has written by now. So no worker reads a pretrained source."""
        job, cluster = self._job, self._cluster
        config, folder = job.config, job.folder
        folder.require_trained()
        corpus = compatibility.corpus_to_continue(job)
        fields = folder.load_fields(config.data)
        train = corpus.in_windows(fields).train
        self._batches = training_order(train, fields, config.train, config.seed)
        fields, precision = with_class_counts(fields, train), precision_of(config, folder)

        def new_model(device: str) -> Model:
            return Model(config, fields, StoredResources(folder), precision=precision, device=device)

        with tf.Graph().as_default():
            v1.set_random_seed(config.seed)
            devices = [cluster.me.device + device for device in local_devices(cluster.devices)]
            replicas = Replicas(new_model, train, devices, cluster.me.index, len(cluster.workers))
            self._session = v1.Session(runtime.target(cluster), config=self._config)
            self._session.run(v1.tables_initializer())
        return replicas


def serve(job: Job, cluster: Cluster) -> None:
    """Runs a worker that is not the chief, until the chief ends it."""
    worker, failure = Worker(job, cluster), Future[None]()

    def work() -> None:
        try:
            _obey_chief(worker, cluster)
        except Exception as error:
            # The first worker is the first to hear of the end.
            if isinstance(error, tf.errors.OpError) and not worker.is_first:
                time.sleep(_SECONDS_TO_HEAR_OF_THE_END)
            failure.set_exception(error)

    def check() -> None:
        if lost := worker.lost():
            raise tf.errors.UnavailableError(None, None, f"there is no answer from {listing(lost)}")
        if failure.done():
            failure.result()

    runtime.target(cluster)
    threading.Thread(target=work, daemon=True).start()
    try:
        runtime.serve(cluster, check)
    except tf.errors.OpError as error:
        _restart(error_reason(error))
    finally:
        if worker.is_first and not failure.done():
            runtime.outlast(cluster.workers[1:], _SECONDS_TO_HEAR_OF_THE_END)


def _obey_chief(worker: Worker, cluster: Cluster) -> None:
    while not worker.is_first:
        worker.step(Order())
    worker.join()
    with tf.Graph().as_default():
        channel, results = _Channel(cluster), v1.placeholder(tf.float64, [3])
        receive, reply = channel.orders.dequeue(), channel.results.enqueue(results)
        session = v1.Session(runtime.target(cluster), config=runtime.config_for([cluster.me]))
    while True:
        session.run(reply, {results: worker.step(Order(*session.run(receive)))})


def _keep_watch(worker: Worker, finished: threading.Event) -> None:
    """A collective op would wait for a dead worker for ever, and nothing can interrupt it."""
    while not finished.wait(runtime.POLL_SECONDS):
        if (lost := worker.lost()) and not finished.is_set():
            _restart(f"there is no answer from {listing(lost)}")


def _restart(reason: str) -> NoReturn:
    """Ends this process at once, for its supervisor to start it again."""
    warn(f"the workers start again from the last checkpoint, as {reason.rstrip('.')}.")
    os._exit(RESTART_STATUS)
