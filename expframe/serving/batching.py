"""Gathers concurrent requests into batches, which a model answers far sooner than it would each alone."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from typing import Any, NamedTuple

from expframe.serving.protocol import Predictions

_PATIENCE = 0.1
"""How long a batch may wait for more requests, as a share of the time that the last one took."""
_LONGEST_WAIT = 0.02


class _Request(NamedTuple):
    instances: list[Any]
    predictions: "asyncio.Future[Predictions]"


class Batcher:
    """The requests that arrive while the model works are its next batch, so a lone client waits for nothing.

    Clients tend to ask again as soon as they are answered. Unless the next batch waits a moment for them, they fall
    into two groups that take turns, and each batch is half of what it could be.

    `answer` takes the instances of several requests, and runs in `executor`. A batch holds at most `size` instances,
    unless one request has more.
    """

    def __init__(
        self, answer: Callable[[Sequence[list[Any]]], list[Predictions]], size: int, executor: Executor
    ) -> None:
        self._answer, self._size, self._executor = answer, size, executor
        self._waiting: deque[_Request] = deque()
        self._arrival = asyncio.Event()
        self._worker: asyncio.Task[None] | None = None

    async def submit(self, instances: list[Any]) -> Predictions:
        """Raises what `answer` raises for these instances alone."""
        request = _Request(instances, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        self._arrival.set()
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await request.predictions

    async def _work(self) -> None:
        while self._waiting:
            batch = [self._waiting.popleft()]
            room = self._size - len(batch[0].instances)
            while self._waiting and (room := room - len(self._waiting[0].instances)) >= 0:
                batch.append(self._waiting.popleft())
            began = time.monotonic()
            await self._run(batch)
            seconds = min(_PATIENCE * (time.monotonic() - began), _LONGEST_WAIT)
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._fill(len(self._waiting) + len(batch)), seconds)

    async def _fill(self, requests: int) -> None:
        """Returns when that many are waiting, or a full batch."""
        while len(self._waiting) < requests and sum(len(one.instances) for one in self._waiting) < self._size:
            self._arrival.clear()
            await self._arrival.wait()

    async def _run(self, batch: list[_Request]) -> None:
        # A request is cancelled when its client leaves.
        if not (batch := [request for request in batch if not request.predictions.cancelled()]):
            return
        work = self._executor.submit(self._answer, [request.instances for request in batch])
        try:
            answers = await asyncio.wrap_future(work)
        except Exception as error:
            if len(batch) > 1:  # Each is tried alone, so that only the one at fault fails.
                for request in batch:
                    await self._run([request])
            elif not batch[0].predictions.cancelled():
                batch[0].predictions.set_exception(error)
            return
        for request, predictions in zip(batch, answers, strict=True):
            if not request.predictions.cancelled():
                request.predictions.set_result(predictions)
