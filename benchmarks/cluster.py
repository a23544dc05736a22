"""Trains on two workers and two servers, each a process started with TF_CONFIG, in a network namespace of their own.

    python -m benchmarks.cluster RUN VECTORS [key=value ...]

On the way it deletes its copy of VECTORS, and then kills a worker, the chief and a server with SIGKILL, and starts each
again as a scheduler would. It fails unless every process then ends by itself with status 0.
"""

import json
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

from benchmarks.namespace import isolate
from benchmarks.scheduler import Scheduler

MEMBERS = (("chief", 0), ("worker", 0), ("worker", 1), ("ps", 0), ("ps", 1))
VICTIMS = (("worker", 1), ("chief", 0), ("ps", 1))


def run(folder: Path, vectors: Path, overrides: list[str]) -> None:
    copy = folder.with_name(f"{folder.name}.vectors")
    shutil.copyfile(vectors, copy)
    addresses = {member: f"127.0.0.1:{port}" for port, member in enumerate(MEMBERS, 2220)}
    with ExitStack() as stack:
        scheduler = Scheduler(folder, addresses, [*overrides, f"model.source_embedding.init.vectors={copy}"], stack)
        for member in MEMBERS:
            scheduler.start(member)
        for victim in VICTIMS:
            scheduler.wait_for_checkpoint()
            copy.unlink(missing_ok=True)
            scheduler.kill(victim)
            scheduler.start(victim)
        scheduler.wait_for_the_end()
    manifest = json.loads((folder / "run.json").read_bytes())
    starts = [(entry["kind"], entry["step"]) for entry in manifest["starts"]]
    print(json.dumps({"starts": starts, **manifest["metrics"]}))


if __name__ == "__main__":
    isolate("benchmarks.cluster")
    run(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
