"""Shared by the benchmarks: timing code in a fresh process, and generating vector files."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import Any

import numpy as np

from expframe.files.outputs import replacing

_CHECKOUT = Path(__file__).resolve().parents[1]
_ROWS_AT_ONCE = 20_000
_DISTINCT_VALUES = 1 << 16

_RUNNER = """
import json, resource, sys, time

def start():
    global began
    began = time.perf_counter()

def peak():
    # On Linux, ru_maxrss starts from the peak of the parent process.
    if sys.platform == "linux":
        with open("/proc/self/status") as status:
            return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

_, code, report = sys.argv
names = {"__name__": "__main__", "start": start, "result": {}}
start()
exec(code, names)
measured = {"seconds": time.perf_counter() - began, "peak_mb": peak() / 1e6}
with open(report, "w") as file:
    json.dump(measured | names["result"], file)
"""


def measure(code: str, env: dict[str, str]) -> dict[str, Any]:
    """Runs code in a fresh interpreter with `env` added to the environment, and returns `seconds` and `peak_mb`.

    The code may call `start()` to restart the clock after its imports, and add measurements to the dict `result`.
    """
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        command = [sys.executable, "-B", "-c", _RUNNER, textwrap.dedent(code), str(report)]
        environment = os.environ | {name: str(value) for name, value in env.items()}
        job = subprocess.run(command, cwd=_CHECKOUT, env=environment, capture_output=True, text=True)
        if job.returncode:
            raise RuntimeError(f"The measured code ended with status {job.returncode}:\n{job.stderr}")
        return json.loads(report.read_bytes())


def text_vectors(scratch: Path, rows: int, width: int) -> Path:
    """Writes a word2vec text file, unless it exists. Row n has the word `w{n}`, and values with six decimals."""
    path = scratch.resolve() / f"vectors-{rows}x{width}.txt"
    if path.exists():
        return path
    random = np.random.default_rng(0)
    # Formatting every value would take longer than the benchmarks, so values are drawn from a preformatted pool.
    # NumPy pads the shorter strings with zero bytes.
    pool = np.array([b" %.6f" % value for value in random.normal(0, 0.4, _DISTINCT_VALUES)])
    with replacing(path) as file:
        file.write(b"%d %d\n" % (rows, width))
        for first in range(0, rows, _ROWS_AT_ONCE):
            count = min(_ROWS_AT_ONCE, rows - first)
            words = np.array([b"w%d" % row for row in range(first, first + count)])
            values = pool[random.integers(_DISTINCT_VALUES, size=(count, width))]
            columns = [part.view(np.uint8).reshape(count, -1) for part in (words, values, np.full(count, b"\n"))]
            file.write(np.hstack(columns).tobytes().replace(b"\0", b""))
    return path
