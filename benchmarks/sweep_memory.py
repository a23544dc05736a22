"""The memory of one process over a sweep of 20 jobs: `python -m benchmarks.sweep_memory`. Needs Linux."""

import io
import os
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from expframe.cli import main
from expframe.hooks import Hook

RESIDENT_MB: list[float] = []


class MemoryGauge(Hook):
    def end(self, session):
        RESIDENT_MB.append(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as runs, redirect_stdout(io.StringIO()):
        settings = ["+experiment=seq2seq_w2v", "train.steps=3", "data.test=null", "decode.beam_size=1"]
        status = main(
            ["-m", *settings, "seed=range(20)", f"runs_root={runs}", "hooks.gauge._target_=__main__.MemoryGauge"]
        )
    print("Resident MB at the end of each job:", *(f"{megabytes:.0f}" for megabytes in RESIDENT_MB))
    raise SystemExit(status)
