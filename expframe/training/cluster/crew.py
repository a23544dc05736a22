"""Runs parts of the chief's graph on whichever workers are alive."""

import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent import futures
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from expframe.config.cluster import Cluster, Member
from expframe.core.console import say, warn
from expframe.core.errors import UserError
from expframe.core.tensorflow import Tensor, tf, v1
from expframe.graph.session import connection_errors
from expframe.training.cluster.runtime import POLL_SECONDS, config_with, is_listening, target

_SECONDS_TO_FINISH = 60.0


@dataclass(order=True)
class _Work:
    number: int
    fetches: Any = field(compare=False)
    feed: dict[str, Any] = field(compare=False)
    future: Future[Any] = field(compare=False, default_factory=Future)


class Crew:
    """A thread and a session for each worker. The work of one that is lost goes to the others."""

    def __init__(self, cluster: Cluster, timeout: float) -> None:
        self.done = Counter[str]()
        """How many pieces of work each worker did."""
        self._cluster = cluster
        self._timeout = timeout
        self._waiting = queue.PriorityQueue[_Work]()
        self._numbers = count()
        self._present: set[Member] = set()
        self._closing = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self, graph: tf.Graph) -> None:
        for worker in self._cluster.workers:
            self._threads.append(threading.Thread(target=self._serve, args=(worker, _on(worker, graph)), daemon=True))
            self._threads[-1].start()

    def close(self) -> None:
        """Waits for the work in hand, so that none of it lands on variables that have been restored since."""
        self._closing.set()
        for thread in self._threads:
            thread.join(_SECONDS_TO_FINISH)

    def submit(self, fetches: Any, feed: Mapping[Tensor, Any]) -> Future[Any]:
        names = tf.nest.map_structure(lambda fetch: fetch.name, fetches)
        work = _Work(next(self._numbers), names, {tensor.name: value for tensor, value in feed.items()})
        self._waiting.put(work)
        return work.future

    def result(self, future: Future[Any], check: Callable[[], None]) -> Any:
        """`check` raises if waiting is in vain. It is also asked before a worker's error is believed."""
        last_seen = time.monotonic()
        while not futures.wait([future], POLL_SECONDS).done:
            check()
            if self._present:
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > self._timeout:
                raise UserError(f"no answer from any worker in cluster.timeout={self._timeout:g} seconds.")
        if future.exception():
            check()
        return future.result()

    @property
    def is_empty(self) -> bool:
        return not self._present

    def _serve(self, worker: Member, graph: tf.Graph) -> None:
        config = config_with([worker, *self._cluster.servers])
        while not self._closing.is_set():
            if is_listening(worker):
                try:
                    with v1.Session(target(self._cluster), graph, config) as session:
                        session.list_devices()
                        if self.done[str(worker)]:
                            say(f"{str(worker).capitalize()} is back")
                        self._present.add(worker)
                        self._work(worker, session)
                except connection_errors():
                    if worker in self._present and not is_listening(worker):
                        warn(f"{worker} is lost. The others take its share until it is back.")
                    self._present.discard(worker)
            self._closing.wait(POLL_SECONDS)

    def _work(self, worker: Member, session: v1.Session) -> None:
        while not self._closing.is_set():
            try:
                work = self._waiting.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            try:
                work.future.set_result(session.run(work.fetches, work.feed))
                self.done[str(worker)] += 1
            except connection_errors():
                self._waiting.put(work)
                raise
            except Exception as error:
                work.future.set_exception(error)


def _on(worker: Member, graph: tf.Graph) -> tf.Graph:
    """A copy in which every op without a place of its own runs on this worker."""
    definition = graph.as_graph_def()
    for node in definition.node:
        if "/job:" not in node.device:
            node.device = worker.device + node.device
    with tf.Graph().as_default() as copy:
        tf.graph_util.import_graph_def(definition, name="")
    return copy
