"""Input that arrives slowly, from a program or a person who may be waiting for an answer before sending more."""

import io
import select
import time
from collections.abc import Callable
from typing import BinaryIO, cast

_BLOCK = 1 << 16
_MAX_HEAD_BYTES = 1 << 22
_SECONDS_FOR_FIRST_LINES = 0.2


class PacedStream(io.BufferedIOBase):
    """A stream that calls `idle` before each read that would block, so that pending answers can be sent first."""

    def __init__(self, stream: BinaryIO, idle: Callable[[], None]) -> None:
        self._stream, self._idle = cast(io.BufferedIOBase, stream), idle
        self._head = b""

    def available_lines(self, wanted: int) -> int | None:
        """How many lines arrive with the first or just after it. None if all `wanted` do, or the input ends."""
        deadline = None
        while (lines := self._head.count(b"\n")) < wanted and len(self._head) < _MAX_HEAD_BYTES:
            if lines:
                deadline = deadline or time.monotonic() + _SECONDS_FOR_FIRST_LINES
                if not self._is_ready(max(0, deadline - time.monotonic())):
                    return lines
            if not (block := self._stream.read1(_BLOCK)):
                break
            self._head += block
        return None

    def read1(self, size: int = -1, /) -> bytes:
        if self._head:
            block = self._head if size < 0 else self._head[:size]
            self._head = self._head[len(block) :]
            return block
        if not self._is_ready(0):
            self._idle()
        return self._stream.read1(size)

    def _is_ready(self, seconds: float) -> bool:
        try:
            return bool(select.select([self._stream], [], [], seconds)[0])
        except io.UnsupportedOperation:  # In memory, or being unpacked.
            return True
        except (OSError, ValueError):  # Windows can ask this of sockets only.
            return self._stream.seekable()
