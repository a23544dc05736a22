"""Trains by all-reduce, with each process on a host of its own, which is a network namespace. Needs `ip`.

    python -m benchmarks.all_reduce RUN --workers N [--no-chief] [--kill] [--late SECONDS] [key=value ...]

It prints the bytes that each host has sent, and fails unless every process ends by itself with status 0.
"""

import argparse
import json
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.namespace import Host, isolate
from benchmarks.scheduler import Scheduler

_PORT = 2222


def run(folder: Path, workers: int, has_chief: bool, kills: bool, delay: float, overrides: list[str]) -> None:
    *others, last = members = [("chief", 0)] * has_chief + [("worker", index) for index in range(workers)]
    with ExitStack() as stack:
        hosts = {member: Host(number, stack) for number, member in enumerate(members, 1)}
        addresses = {member: f"{host.address}:{_PORT}" for member, host in hosts.items()}
        scheduler = Scheduler(folder, addresses, [*overrides, "cluster.all_reduce=true"], stack)
        for member in others:
            scheduler.start(member, hosts[member].prefix)
        time.sleep(delay)
        scheduler.start(last, hosts[last].prefix)
        if kills:
            scheduler.wait_for_checkpoint()
            scheduler.kill(last)
            scheduler.start(last, hosts[last].prefix)
        scheduler.wait_for_the_end()
        print(json.dumps({f"{job} {index}": host.bytes_sent for (job, index), host in hosts.items()}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--workers", type=int, required=True)
    parser.add_argument("--no-chief", action="store_true", help="let the first worker be the chief too")
    parser.add_argument("--kill", action="store_true", help="kill the last worker after a checkpoint, and restart it")
    parser.add_argument("--late", type=float, default=0, help="start the last worker so many seconds after the others")
    options, overrides = parser.parse_known_args()
    isolate("benchmarks.all_reduce")
    run(options.run, options.workers, not options.no_chief, options.kill, options.late, overrides)
