"""How much memory this process may use, the refusal of work that needs more, and the return of what is free."""

import ctypes
import re
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from expframe.core.console import format_bytes
from expframe.core.errors import UserError

# Afterwards a step has to fetch its pages again, which takes some hundredths of a second.
_SECONDS_BETWEEN_TRIMS = 3.0
_ROOT = Path("/")
# For each version of cgroups: its controllers in /proc/self/cgroup, where it is mounted, and the file of its limit.
_CGROUPS = (("", "sys/fs/cgroup", "memory.max"), ("memory", "sys/fs/cgroup/memory", "memory.limit_in_bytes"))


def memory_limit() -> float:
    """The bytes that the machine with its swap, the cgroup and `ulimit` all allow. Infinite outside Linux.

    What other programs use now is not subtracted, so that a command is not refused on one day and allowed on the next.
    """
    machine, process = _sizes("proc/meminfo"), _sizes("proc/self/status")
    limits = [size + machine.get("SwapTotal", 0) for size in (machine.get("MemTotal"), *_cgroup_limits()) if size]
    for name, limit in re.findall(r"Max (address space|data size) +(\d+)", _read("proc/self/limits")):
        # These count addresses, of which TensorFlow's libraries alone take over a gigabyte.
        limits.append(max(0, int(limit) - process["VmData" if name == "data size" else "VmSize"]))
    return min(limits, default=float("inf"))


def require_memory(needed: int, subject: str, advice: str, besides: int = 0) -> None:
    """`needed` must be a lower bound, so that nothing that fits is refused. `besides` is a GPU's memory."""
    if needed > (limit := memory_limit() + besides):
        raise UserError(
            f"{subject} needs at least {format_bytes(needed)} of memory, and this process may use "
            f"{format_bytes(int(limit))}. {advice}"
        )


def trim_heap() -> None:
    """Gives the holes in glibc's heap back to the system. oneDNN's products leave some that nothing fills again."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class HeapTrimmer:
    """Trims the heap every few seconds."""

    def __init__(self) -> None:
        self._last_trim = time.monotonic()

    def trim_if_due(self) -> None:
        if time.monotonic() - self._last_trim >= _SECONDS_BETWEEN_TRIMS:
            trim_heap()
            self._last_trim = time.monotonic()


def _cgroup_limits() -> Iterator[int]:
    """Those of this process's group and of each above it, as a container or a Slurm job sets them."""
    for line in _read("proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        for controller, mount, name in _CGROUPS:
            for folder in (Path(group), *Path(group).parents) if controller in controllers.split(",") else ():
                if (text := _read(f"{mount}{folder}/{name}").strip()).isdigit():
                    yield int(text)


def _sizes(file: str) -> dict[str, int]:
    return {name: int(size) * 1024 for name, size in re.findall(r"(?m)^(\w+):\s+(\d+) kB", _read(file))}


def _read(file: str) -> str:
    with suppress(OSError):
        return (_ROOT / file).read_text(errors="replace")
    return ""
