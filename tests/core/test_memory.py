"""The memory that a process may use, from files that stand in for Linux's."""

import math
import platform
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from expframe import UserError
from expframe.core import memory

KB = 1024
MACHINE = {
    "proc/meminfo": "MemTotal:  1000 kB\nMemAvailable:  1 kB\nSwapTotal:  0 kB\n",
    "proc/self/status": "VmSize:  300 kB\nVmData:  100 kB\n",
    "proc/self/limits": "Max data size  unlimited  unlimited  bytes\nMax address space  unlimited  unlimited  bytes\n",
}
JOB = {"proc/self/cgroup": "0::/job/step\n", "sys/fs/cgroup/job/step/memory.max": "max\n"}


@pytest.fixture
def system(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_ROOT", tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return write


@pytest.mark.parametrize(
    ("files", "kilobytes"),
    [
        pytest.param({}, 1000, id="the machine, whatever others use"),
        pytest.param({"proc/meminfo": "MemTotal:  1000 kB\nSwapTotal:  500 kB\n"}, 1500, id="swap"),
        pytest.param(JOB, 1000, id="a cgroup without a limit"),
        pytest.param(JOB | {"sys/fs/cgroup/job/memory.max": f"{600 * KB}\n"}, 600, id="a cgroup above this one"),
        pytest.param(JOB | {"sys/fs/cgroup/memory.max": f"{400 * KB}\n"}, 400, id="a container"),
        pytest.param(JOB | {"sys/fs/cgroup/other/memory.max": f"{KB}\n"}, 1000, id="another cgroup"),
        pytest.param(
            {"proc/self/cgroup": "5:cpu:/a\n4:memory:/b\n", "sys/fs/cgroup/memory/b/memory.limit_in_bytes": f"{KB}\n"},
            1,
            id="cgroups version 1",
        ),
        pytest.param({"proc/self/limits": f"Max address space  {800 * KB}  unlimited  bytes\n"}, 500, id="ulimit -v"),
        pytest.param({"proc/self/limits": f"Max data size  {800 * KB}  unlimited  bytes\n"}, 700, id="ulimit -d"),
    ],
)
def test_the_tightest_limit_counts(system, files, kilobytes):
    system(MACHINE | files)
    assert memory.memory_limit() == kilobytes * KB


def test_there_is_no_limit_where_none_can_be_read(system):
    assert memory.memory_limit() == math.inf


def test_only_what_cannot_fit_is_refused(system):
    system(MACHINE)
    memory.require_memory(1000 * KB, "this", "Shrink it.")
    memory.require_memory(3000 * KB, "this", "Shrink it.", besides=2000 * KB)
    with pytest.raises(UserError, match=r"this needs at least 3\.1 MB of memory, and .* may use 1\.0 MB\. Shrink it\."):
        memory.require_memory(3000 * KB, "this", "Shrink it.")


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_holes_in_the_heap_are_given_back_every_few_seconds_and_no_more_often(monkeypatch):
    def resident():
        return KB * int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    def given_back_at(seconds):
        blocks = [b"x" * 100_000 for _ in range(2000)]
        del blocks[::2]
        before, clock.monotonic = resident(), lambda: seconds
        heap.trim_if_due()
        return before - resident() > 50e6

    monkeypatch.setattr(memory, "time", clock := SimpleNamespace(monotonic=lambda: 0))
    heap = memory.HeapTrimmer()
    assert [given_back_at(seconds) for seconds in (1, 60, 61)] == [False, True, False]
