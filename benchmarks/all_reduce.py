"""Trains by all-reduce, with each process on a host of its own, which is a network namespace. Needs `ip`.

    python -m benchmarks.all_reduce RUN --workers N [--no-chief] [--kill] [key=value ...]

It prints the bytes that each host has sent, and fails unless every process ends by itself with status 0.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.namespace import Host, isolate

_PORT = 2222


def run(folder: Path, workers: int, has_chief: bool, kills: bool, overrides: list[str]) -> None:
    def start(member: tuple[str, int]) -> subprocess.Popen[bytes]:
        config = json.dumps({"cluster": jobs, "task": {"type": member[0], "index": member[1]}})
        no_proxy = ",".join(host.address for host in hosts.values())
        settings = {"TF_CONFIG": config, "TF_NUM_INTRAOP_THREADS": "1", "no_grpc_proxy": no_proxy}
        program = [sys.executable, "-B", "-m", "expframe", *overrides, f"run_dir={folder}", "cluster.all_reduce=true"]
        process = subprocess.Popen([*hosts[member].prefix, *program], env=os.environ | settings)
        stack.callback(process.kill)
        return process

    def saved_step() -> int:
        manifest = folder / "run.json"
        return (json.loads(manifest.read_bytes())["step"] or 0) if manifest.exists() else 0

    members = [("chief", 0)] * has_chief + [("worker", index) for index in range(workers)]
    with ExitStack() as stack:
        hosts = {member: Host(number, stack) for number, member in enumerate(members, 1)}
        jobs = {job: [f"{hosts[own].address}:{_PORT}" for own in members if own[0] == job] for job, _ in members}
        before, processes = saved_step(), {member: start(member) for member in members}
        chief, victim = processes[members[0]], members[-1]
        if kills:
            while saved_step() <= before:
                if chief.poll() is not None:
                    raise SystemExit(f"The chief ended before {victim} was killed. Save more often.")
                time.sleep(0.02)
            print(f"Killing {victim} after step {saved_step()}", flush=True)
            processes[victim].kill()
            processes[victim].wait()
            processes[victim] = start(victim)
        chief.wait()
        if any(statuses := [process.wait(60) for process in processes.values()]):
            raise SystemExit(f"The processes ended with {statuses}")
        print(json.dumps({f"{job} {index}": host.bytes_sent for (job, index), host in hosts.items()}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--no-chief", action="store_true", help="let the first worker be the chief too")
    parser.add_argument("--kill", action="store_true", help="kill the last worker after a checkpoint, and restart it")
    options, overrides = parser.parse_known_args()
    isolate("benchmarks.all_reduce")
    run(options.run, options.workers, not options.no_chief, options.kill, overrides)
