"""Starts a whole cluster on this machine, starts again what is killed, and cleans up."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from expframe.config.cluster import TF_CONFIG, ClusterConfig, Member
from expframe.core.console import say, warn
from expframe.core.errors import Interrupted, UserError
from expframe.core.process import StopRequests, cores, handling_signals

_MOST_RESTARTS = 10
_SIGNALLED = 128
# A member's standard input is a pipe from here, and closes however this process ends.
_MEMBER = """
import os, sys, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
from expframe.cli import main
sys.exit(main())
"""


def run(config: ClusterConfig, arguments: Callable[[], Sequence[str]], stops: StopRequests) -> None:
    """`arguments` gives the command for a member, each time that one starts."""
    assert isinstance(config.workers, int) and isinstance(config.servers, int)
    members = _members({"chief": 1, "worker": config.workers, "ps": config.servers})
    warn("until this cluster ends, its ports are open on every network interface, and have no authentication.")
    chief, restarts, signals = members[0], 0, list[int]()
    with ExitStack() as stack:
        processes = {member: _start(member, members, arguments(), stack) for member in members}

        def forward(number: int) -> None:
            signals.append(number)
            processes[chief].send_signal(number if number == signal.SIGINT else signal.SIGTERM)

        stack.enter_context(handling_signals(stops.signals, forward))
        while (status := processes[chief].poll()) is None or (status < 0 and not signals):
            if stops.flag and not signals and stops.flag.exists():
                forward(signal.SIGINT)
            for member, process in processes.items():
                if (process.poll() or 0) < 0 and not signals:
                    if (restarts := restarts + 1) > _MOST_RESTARTS:
                        raise UserError(f"{member} was killed, after {_MOST_RESTARTS} restarts. Is memory short?")
                    warn(f"{member} was killed by signal {-process.returncode}, and is started again.")
                    processes[member] = _start(member, members, arguments(), stack)
            time.sleep(0.1)
    if signals or status > _SIGNALLED:
        raise Interrupted(signals[0] if signals else status - _SIGNALLED)
    if status:
        raise UserError("the chief has failed, as it says above.")


def _members(counts: dict[str, int]) -> list[Member]:
    with ExitStack() as held:
        return [
            Member(job, index, f"127.0.0.1:{port}")
            for job, count in counts.items()
            for index in range(count)
            for port in [held.enter_context(closing(socket.create_server(("127.0.0.1", 0)))).getsockname()[1]]
        ]


def _start(
    member: Member, members: Sequence[Member], arguments: Sequence[str], stack: ExitStack
) -> subprocess.Popen[bytes]:
    jobs = {it.job: [other.address for other in members if other.job == it.job] for it in members}
    settings = {
        TF_CONFIG: json.dumps({"cluster": jobs, "task": {"type": member.job, "index": member.index}}),
        "no_grpc_proxy": "127.0.0.1",
    }
    share = {"TF_NUM_INTRAOP_THREADS": str(max(1, cores() // len(jobs.get("worker", [member]))))}
    process = subprocess.Popen(
        [sys.executable, *["-B"] * sys.dont_write_bytecode, "-c", _MEMBER, *arguments],
        env=share | dict(os.environ) | settings,
        stdin=subprocess.PIPE,
        stdout=None if member.job == "chief" else subprocess.DEVNULL,
        # So that Ctrl-C reaches this process alone, and the servers outlive the chief's last save.
        start_new_session=True,
    )
    say(f"Started {member} at {member.address}, as process {process.pid}")
    stack.enter_context(process)
    stack.callback(process.kill)
    return process
