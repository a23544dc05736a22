"""A quicker way to run a step and its hooks, for steps so small that the session's overhead would be half of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from expframe.core import Tensor, v1


class PreparedStep:
    """Does what `MonitoredSession.run` does, to the same bits, but resolves its fetches and feeds only once.

    `owner` is the hook that gets the values of `results`. With `inline` the ops run one after another in the calling
    thread, which is quicker than waking others if all of them are small.
    """

    def __init__(
        self, session: v1.Session, op: Any, results: Sequence[Tensor], owner: Any, hooks: Sequence[Any], inline: bool
    ) -> None:
        self._session, self._op, self._results, self._owner, self._hooks = session, op, results, owner, hooks
        self._options = v1.RunOptions(inter_op_thread_pool=-1 if inline else 0)
        self._no_results = v1.train.SessionRunValues(None, self._options, v1.RunMetadata())
        self._fed: list[int] = []
        methods = (getattr(hook.before_run, "__func__", None) for hook in hooks if hook is not owner)
        self.is_usable = all(method is v1.train.SessionRunHook.before_run for method in methods)
        """False if another hook may add fetches or feeds to a step."""

    def run(self, feed: Mapping[Tensor, Any]) -> bool:
        """Returns whether a hook has requested a stop."""
        if (fed := list(map(id, feed))) != self._fed:
            self._prepare(list(feed))
            self._fed = fed
        arrays = (np.asarray(value, dtype, "C") for value, dtype in zip(feed.values(), self._dtypes, strict=True))
        results = self._no_results._replace(results=self._call(*arrays))
        context = v1.train.SessionRunContext(v1.train.SessionRunArgs(self._op, feed), self._session)
        for hook in self._hooks:
            hook.after_run(context, results if hook is self._owner else self._no_results)
        return context.stop_requested

    def _prepare(self, fed: Sequence[Tensor]) -> None:
        from tensorflow.core.protobuf.config_pb2 import CallableOptions

        feed, fetch = ([tensor.name for tensor in tensors] for tensors in (fed, self._results))
        options = CallableOptions(feed=feed, fetch=fetch, target=[self._op.name], run_options=self._options)
        # The public `make_callable` falls back on `run` as soon as anything is fed.
        self._call = self._session._make_callable_from_options(options)
        self._dtypes = [tensor.dtype.as_numpy_dtype for tensor in fed]
