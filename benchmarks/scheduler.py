"""Does to the members of a cluster what a scheduler would: starts each with TF_CONFIG, kills it, starts it again."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

Member = tuple[str, int]
"""A job, and an index in it."""


class Scheduler:
    """For the run in `folder`. The first of the `addresses` is the chief's. No process outlives the `stack`."""

    def __init__(
        self, folder: Path, addresses: Mapping[Member, str], overrides: Sequence[str], stack: ExitStack
    ) -> None:
        self._folder, self._addresses, self._stack = folder, addresses, stack
        self._program = [sys.executable, "-B", "-m", "expframe", *overrides, f"run_dir={folder}"]
        self._chief = next(iter(addresses))
        self._processes: dict[Member, subprocess.Popen[bytes]] = {}

    def start(self, member: Member, prefix: Sequence[str] = ()) -> None:
        addresses = self._addresses
        jobs = {job: [address for own, address in addresses.items() if own[0] == job] for job, _ in addresses}
        settings = {
            "TF_CONFIG": json.dumps({"cluster": jobs, "task": {"type": member[0], "index": member[1]}}),
            "TF_NUM_INTRAOP_THREADS": "1",
            "no_grpc_proxy": ",".join({address.partition(":")[0] for address in addresses.values()}),
        }
        self._processes[member] = subprocess.Popen([*prefix, *self._program], env=os.environ | settings)
        self._stack.callback(self._processes[member].kill)

    def wait_for_checkpoint(self) -> None:
        before = self._saved_step()
        while self._saved_step() <= before:
            if self._processes[self._chief].poll() is not None:
                raise SystemExit("The chief ended before its next checkpoint. Save more often.")
            time.sleep(0.02)

    def kill(self, member: Member) -> None:
        print(f"Killing {member} after step {self._saved_step()}", flush=True)
        self._processes[member].kill()
        self._processes[member].wait()

    def wait_for_the_end(self) -> None:
        """Fails unless every process ends by itself with status 0."""
        self._processes[self._chief].wait()
        if any(statuses := [process.wait(60) for process in self._processes.values()]):
            raise SystemExit(f"The processes ended with {statuses}")

    def _saved_step(self) -> int:
        manifest = self._folder / "run.json"
        return (json.loads(manifest.read_bytes())["step"] or 0) if manifest.exists() else 0
