"""How the chief has workers compute its steps: a synchronous and an asynchronous strategy, over a pool of workers."""

import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent import futures
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from expframe.config.cluster import Cluster, Member
from expframe.core import Interrupted, UserError, say, tf, v1, warn
from expframe.graph import connection_errors
from expframe.hooks.context import TrainingContext
from expframe.training.cluster.runtime import POLL_SECONDS, config_for, is_listening, target
from expframe.training.frozen_cache import Feed
from expframe.training.loop import StepInputs, StepStrategy

_STEPS_AHEAD_PER_WORKER = 4
_SECONDS_TO_FINISH = 60.0


class _ClusterSteps(StepStrategy):
    """A strategy that hands its work to a `WorkerPool`, and watches the parameter servers while it waits."""

    def __init__(self, inputs: StepInputs, context: TrainingContext, cluster: Cluster) -> None:
        super().__init__(inputs)
        self._context, self._worker_count = context, len(cluster.workers)
        self._pool = WorkerPool(cluster, context.config.cluster.timeout)
        self._heartbeat = []
        for server in cluster.servers:
            with v1.device(server.device):
                # A stateful op, because any other would be folded into a constant on the chief.
                self._heartbeat.append(tf.timestamp())

    def start(self, session: v1.Session, cleanup: ExitStack) -> None:
        super().start(session, cleanup)
        cleanup.callback(self._pool.close)
        self._pool.start(session.graph)

    def finish(self) -> list[Sequence[float]]:
        self._context.manifest.record_batches_by_worker(self._pool.tasks_done)
        return []

    def _wait(self, future: Future[Any]) -> Any:
        return self._pool.result(future, self._check_cluster)

    def _check_cluster(self) -> None:
        """Raises if a server is lost, or if a signal asks for a stop and no worker is left to finish the step."""
        self._session.run(self._heartbeat)
        if self._context.signals.received is not None and not self._pool.connected:
            raise Interrupted(self._context.signals.received)


class SyncSteps(_ClusterSteps):
    """Each worker computes the gradients of a part of the batch. The chief's loop applies their mean."""

    def precompute(self, step: int, batch: np.ndarray) -> Feed:
        micro_batches = self.inputs.train_step.micro_batches
        parts = max(self._worker_count, self._context.config.train.accumulate)
        feeds = self.inputs.micro_batch_feeds(step, batch, parts)
        submitted = [self._pool.submit(micro_batches.fetches, feed) for feed in feeds]
        return micro_batches.combine(map(self._wait, submitted))


class AsyncSteps(_ClusterSteps):
    """Each worker takes the next batch and applies its own gradients. The chief's loop only counts the steps, in order.

    No worker runs past an evaluation or a checkpoint, so those see a model that stands still at exactly their step.
    """

    def __init__(self, inputs: StepInputs, context: TrainingContext, cluster: Cluster) -> None:
        super().__init__(inputs, context, cluster)
        # The workers run the training op, which leaves none for the loop.
        self._worker_fetches, self.train_op = (self.results, self.train_op), []

    def precompute(self, step: int, batch: np.ndarray) -> Feed:
        context, inputs = self._context, self.inputs
        pauses = ((step // every + 1) * every for every in (context.eval_every, context.config.train.checkpoint_every))
        ahead = 1 if context.signals.received else _STEPS_AHEAD_PER_WORKER * self._worker_count
        for later in range(step + len(self.in_flight), min(*pauses, context.last_step, step + ahead)):
            feed = inputs.feed(later, inputs.order.indices(later))
            self.in_flight.append(self._pool.submit(self._worker_fetches, feed))
        return dict(zip(self.results, self._next_results(), strict=True))

    def finish(self) -> list[Sequence[float]]:
        return [self._next_results() for _ in range(len(self.in_flight))] + super().finish()

    def _next_results(self) -> Sequence[float]:
        return self._wait(self.in_flight.popleft())[0]


@dataclass(order=True)
class _Task:
    """One `session.run`, with tensors given by name. Its number puts a task that is retried ahead of later ones."""

    number: int
    fetches: Any = field(compare=False)
    feed: dict[str, Any] = field(compare=False)
    future: Future[Any] = field(compare=False, default_factory=Future)


class WorkerPool:
    """Runs parts of the chief's graph on the workers, a thread for each. A lost worker's task goes to the others."""

    def __init__(self, cluster: Cluster, timeout: float) -> None:
        self.tasks_done = Counter[str]()
        self._cluster, self._timeout = cluster, timeout
        self._queue = queue.PriorityQueue[_Task]()
        self._numbers = count()
        self.connected: set[Member] = set()
        self._closing = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self, graph: tf.Graph) -> None:
        for worker in self._cluster.workers:
            copy = _copy_placed_on(worker, graph)
            self._threads.append(threading.Thread(target=self._keep_connected, args=(worker, copy), daemon=True))
            self._threads[-1].start()

    def close(self) -> None:
        """Waits for running tasks, so that none of them updates variables that have been restored since."""
        self._closing.set()
        for thread in self._threads:
            thread.join(_SECONDS_TO_FINISH)

    def submit(self, fetches: Any, feed: Feed) -> Future[Any]:
        names = tf.nest.map_structure(lambda fetch: fetch.name, fetches)
        task = _Task(next(self._numbers), names, {tensor.name: value for tensor, value in feed.items()})
        self._queue.put(task)
        return task.future

    def result(self, future: Future[Any], check: Callable[[], None]) -> Any:
        """Waits for a task. `check` raises if waiting is in vain, and its error takes precedence over the task's."""
        last_seen = time.monotonic()
        while not futures.wait([future], POLL_SECONDS).done:
            check()
            if self.connected:
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > self._timeout:
                raise UserError(f"no answer from any worker in cluster.timeout={self._timeout:g} seconds.")
        if future.exception():
            check()
        return future.result()

    def _keep_connected(self, worker: Member, graph: tf.Graph) -> None:
        config = config_for([worker, *self._cluster.servers])
        while not self._closing.is_set():
            if is_listening(worker):
                try:
                    with v1.Session(target(self._cluster), graph, config) as session:
                        session.list_devices()
                        if self.tasks_done[str(worker)]:
                            say(f"{str(worker).capitalize()} is back")
                        self.connected.add(worker)
                        self._run_tasks(worker, session)
                except connection_errors():
                    if worker in self.connected and not is_listening(worker):
                        warn(f"{worker} is lost. The others take its share until it is back.")
                    self.connected.discard(worker)
            self._closing.wait(POLL_SECONDS)

    def _run_tasks(self, worker: Member, session: v1.Session) -> None:
        while not self._closing.is_set():
            try:
                task = self._queue.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            try:
                result = session.run(task.fetches, task.feed)
                self.tasks_done[str(worker)] += 1
                task.future.set_result(result)
            except connection_errors():
                self._queue.put(task)
                raise
            except Exception as error:
                task.future.set_exception(error)


def _copy_placed_on(worker: Member, graph: tf.Graph) -> tf.Graph:
    """A copy of the graph in which every op that is not placed on a member runs on this worker."""
    definition = graph.as_graph_def()
    for node in definition.node:
        if "/job:" not in node.device:
            node.device = worker.device + node.device
    with tf.Graph().as_default() as copy:
        tf.graph_util.import_graph_def(definition, name="")
    return copy
