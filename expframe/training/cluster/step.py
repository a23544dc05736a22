"""The two ways in which workers take a step. Either way the other hooks see one step after another."""

from collections import deque
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Any

from expframe.config.cluster import Cluster
from expframe.core.errors import Interrupted
from expframe.core.tensorflow import tf, v1
from expframe.hooks.step import Step
from expframe.training.cluster.crew import Crew

_STEPS_AHEAD_PER_WORKER = 4


class _ClusterStep(Step):
    def __init__(self, cluster: Cluster, cleanup: ExitStack, *parts: Any) -> None:
        super().__init__(*parts)
        self._cluster = cluster
        self._cleanup = cleanup

    def begin(self) -> None:
        self._heartbeat = []
        for server in self._cluster.servers:
            with v1.device(server.device):
                # Stateful, or it would be folded into a constant on the chief.
                self._heartbeat.append(tf.timestamp())

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        self._session, self._crew = session, Crew(self._cluster, self._training.config.cluster.timeout)
        self._cleanup.callback(self._crew.close)
        self._crew.start(session.graph)

    def end(self, session: v1.Session) -> None:
        self._training.manifest.starts[-1]["batches_by_worker"] = dict(sorted(self._crew.done.items()))

    def _result(self, future: Future[Any]) -> Any:
        return self._crew.result(future, self._check)

    def _check(self) -> None:
        self._session.run(self._heartbeat)
        if self._training.signal is not None and self._crew.is_empty:
            raise Interrupted(self._training.signal)


class SyncStep(_ClusterStep):
    """The workers share out each batch, and the chief applies the mean of their gradients."""

    def before_run(self, run_context: Any) -> v1.train.SessionRunArgs:
        indices, shares = self._order.indices(self.step), self._train_step.micro_batches
        feeds = self._share_feeds(indices, max(len(self._cluster.workers), self._training.config.train.accumulate))
        futures = [self._crew.submit(shares.fetches, feed) for feed in feeds]
        feed = self._feed(self.step, indices) | shares.combine(map(self._result, futures))
        return v1.train.SessionRunArgs(self._fetches, feed)


class AsyncStep(_ClusterStep):
    """Each worker takes the next batch, and applies its own gradients.

    None goes past an evaluation or a checkpoint, so those see a model that stands still at exactly their step.
    """

    def begin(self) -> None:
        super().begin()
        self._ahead = deque[Future[Any]]()

    def before_run(self, run_context: Any) -> v1.train.SessionRunArgs:
        training = self._training
        pauses = ((self.step // it + 1) * it for it in (training.eval_every, training.config.train.checkpoint_every))
        reach = 1 if training.signal else _STEPS_AHEAD_PER_WORKER * len(self._cluster.workers)
        for step in range(self.step + len(self._ahead), min(*pauses, training.last_step, self.step + reach)):
            self._ahead.append(self._crew.submit(self._fetches, self._feed(step, self._order.indices(step))))
        self._results = self._result(self._ahead.popleft())
        return v1.train.SessionRunArgs([], self._feed(self.step, self._order.indices(self.step)))

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self._note(self._results)
        self._training.steps_under_way = len(self._ahead)

    def end(self, session: v1.Session) -> None:
        # Where a user's hook asked for the stop, the last checkpoint must still count the steps that were under way.
        while self._ahead:
            self._note(self._result(self._ahead.popleft()))
        super().end(session)
