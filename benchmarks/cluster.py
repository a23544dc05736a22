"""Trains on two workers and two servers, each a process started with TF_CONFIG, in a network namespace of their own.

    python -m benchmarks.cluster RUN VECTORS [key=value ...]

On the way it deletes its copy of VECTORS, and then kills a worker, the chief and a server with SIGKILL, and starts each
again as a scheduler would. It fails unless every process then ends by itself with status 0.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.namespace import isolate

CLUSTER = {
    "chief": ["127.0.0.1:2220"],
    "worker": ["127.0.0.1:2221", "127.0.0.1:2222"],
    "ps": ["127.0.0.1:2223", "127.0.0.1:2224"],
}
CHIEF = ("chief", 0)
VICTIMS = (("worker", 1), CHIEF, ("ps", 1))


def run(folder: Path, vectors: Path, overrides: list[str]) -> None:
    copy = folder.with_name(f"{folder.name}.vectors")
    shutil.copyfile(vectors, copy)
    arguments = [*overrides, f"run_dir={folder}", f"model.source_embedding.init.vectors={copy}"]

    def start(member: tuple[str, int]) -> subprocess.Popen[bytes]:
        config = json.dumps({"cluster": CLUSTER, "task": {"type": member[0], "index": member[1]}})
        settings = {"TF_CONFIG": config, "TF_NUM_INTRAOP_THREADS": "1", "no_grpc_proxy": "127.0.0.1"}
        process = subprocess.Popen([sys.executable, "-B", "-m", "expframe", *arguments], env=os.environ | settings)
        stack.callback(process.kill)
        return process

    def saved_step() -> int:
        manifest = folder / "run.json"
        return (json.loads(manifest.read_bytes())["step"] or 0) if manifest.exists() else 0

    with ExitStack() as stack:
        processes = {(job, index): start((job, index)) for job in CLUSTER for index in range(len(CLUSTER[job]))}
        for victim in VICTIMS:
            before = saved_step()
            while saved_step() <= before:
                if processes[CHIEF].poll() is not None:
                    raise SystemExit(f"The chief ended before {victim} was killed. Save more often.")
                time.sleep(0.02)
            copy.unlink(missing_ok=True)
            print(f"Killing {victim} after step {saved_step()}", flush=True)
            processes[victim].kill()
            processes[victim].wait()
            processes[victim] = start(victim)
        processes[CHIEF].wait()
        if any(statuses := [process.wait(60) for process in processes.values()]):
            raise SystemExit(f"The processes ended with {statuses}")
    manifest = json.loads((folder / "run.json").read_bytes())
    starts = [(entry["kind"], entry["step"]) for entry in manifest["starts"]]
    print(json.dumps({"starts": starts, **manifest["metrics"]}))


if __name__ == "__main__":
    isolate("benchmarks.cluster")
    run(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
