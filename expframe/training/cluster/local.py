"""Starts members of a cluster on this machine, restarts any that is killed or asks for it, and cleans up."""

import json
import os
import signal
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress

from expframe.config.cluster import RESTART_STATUS, SUPERVISED, TF_CONFIG, Cluster, Member
from expframe.core import Interrupted, UserError, cores, handling_signals, python_command, say, warn
from expframe.runs import Job

_MOST_RESTARTS = 10
_SECONDS_FOR_LAST_WORDS = 25.0
# A process that stops on signal N exits with this status plus N.
_SIGNALLED = 128
_HIGHEST_EXIT_STATUS = 255
# A member's standard input is a pipe from here. Each byte in it is a signal for the member to raise, since Windows can
# send none but a kill. The member exits when the pipe closes, as it does however this process ends.
_MEMBER_PROGRAM = """
import os, signal, sys, threading

def obey(pipe):
    while order := os.read(pipe, 1):
        signal.raise_signal(order[0]) if os.name == "nt" else os.kill(os.getpid(), order[0])
    os._exit(1)

# On Windows, NumPy's import hangs while a thread reads standard input.
pipe = os.dup(0)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
threading.Thread(target=obey, args=(pipe,), daemon=True).start()
from expframe.cli import main
sys.exit(main())
"""


def run(job: Job) -> None:
    config = job.raw_config.cluster
    assert isinstance(config.workers, int) and isinstance(config.servers, int)
    members = _members_on_free_ports({"chief": 1, "worker": config.workers, "ps": config.servers})
    supervise(job, Cluster(members, members[0]).with_settings(config), members)


def supervise(job: Job, cluster: Cluster, members: Sequence[Member]) -> None:
    """Keeps a process running for each of these members, until that of `cluster.me` ends. It gets the signals."""
    with ExitStack() as stack:
        supervisor = _Supervisor(job, cluster, members, stack)
        stack.enter_context(handling_signals(job.stops.signals, supervisor.forward))
        status = supervisor.wait()
    if supervisor.signals or status > _SIGNALLED:
        raise Interrupted(supervisor.signals[0] if supervisor.signals else status - _SIGNALLED)
    if status:
        raise UserError(f"{cluster.me} has failed, as it says above.")


class _Supervisor:
    """Starts the members' processes, none of which outlives the `stack`."""

    def __init__(self, job: Job, cluster: Cluster, members: Sequence[Member], stack: ExitStack) -> None:
        self._job, self._cluster, self._stack = job, cluster, stack
        self._old_run, self._all_are_here = job.folder.inode, len(members) > 1
        self._kills, self._requests = 0, Counter[tuple[Member, int | None]]()
        self._processes: dict[Member, subprocess.Popen[bytes]] = {}
        self.signals: list[int] = []
        for member in members:
            self._start(member)

    @property
    def _main(self) -> subprocess.Popen[bytes]:
        return self._processes[self._cluster.me]

    def forward(self, number: int) -> None:
        self.signals.append(number)
        _send(self._main, number if number == signal.SIGINT else signal.SIGTERM)

    def wait(self) -> int:
        """Returns the last exit status of `cluster.me`."""
        stop_file = self._job.stops.stop_file
        while (status := self._main.poll()) is None or (_needs_restart(status) and not self.signals):
            if stop_file and not self.signals and stop_file.exists():
                self.forward(signal.SIGINT)
            # After a signal, nothing may disturb the chief while it saves.
            for member in () if self.signals else self._processes:
                self._look_after(member)
            time.sleep(0.1)
        return status

    def _look_after(self, member: Member) -> None:
        if end := _violent_end(status := self._processes[member].poll()):
            self._restart_killed(member, end)
        elif status == RESTART_STATUS:
            self._restart_on_request(member)
        elif status and self._cluster.all_reduce and member != self._cluster.me:
            self._give_up(member)

    def _restart_killed(self, member: Member, end: str) -> None:
        self._kills += 1
        if self._kills > _MOST_RESTARTS:
            raise UserError(f"{member} was killed, after {_MOST_RESTARTS} restarts. Is memory short?")
        warn(f"{member} {end}, and is started again.")
        self._start(member)

    def _restart_on_request(self, member: Member) -> None:
        folder = self._job.folder
        attempt = member, folder.manifest().step if folder.is_run else None
        self._requests[attempt] += 1
        if self._requests[attempt] > _MOST_RESTARTS:
            raise UserError(f"{member} has started again {_MOST_RESTARTS} times since the last checkpoint.")
        self._start(member)

    def _give_up(self, failed: Member) -> None:
        """The others would wait for it. But if the chief has sent it away, the chief has yet to say why."""
        with suppress(subprocess.TimeoutExpired):
            self._main.wait(_SECONDS_FOR_LAST_WORDS)
        if self._main.returncode is None:
            raise UserError(f"{failed} has failed, as it says above.")

    def _start(self, member: Member) -> None:
        # Once a restart has moved the old run aside, a chief that is started again must not move the new one too.
        arguments = self._job.arguments(without=[] if self._job.folder.inode == self._old_run else ["restart"])
        self._processes[member] = _start(self._cluster, member, self._all_are_here, arguments, self._stack)


def _needs_restart(status: int) -> bool:
    return status == RESTART_STATUS or _violent_end(status) is not None


def _send(process: subprocess.Popen[bytes], signal_number: int) -> None:
    assert process.stdin
    with suppress(OSError):  # It has just ended.
        process.stdin.write(bytes([signal_number]))


def _violent_end(status: int | None) -> str | None:
    """How a process died, if it did not exit by itself. Windows gives a crash a status such as 0xC0000005."""
    if status is None or 0 <= status <= _HIGHEST_EXIT_STATUS:
        return None
    return f"was killed by signal {-status}" if status < 0 else f"crashed with status {status:#x}"


def _members_on_free_ports(counts: dict[str, int]) -> tuple[Member, ...]:
    with ExitStack() as held:
        return tuple(
            Member(job, index, f"127.0.0.1:{port}")
            for job, count in counts.items()
            for index in range(count)
            for port in [held.enter_context(closing(socket.create_server(("127.0.0.1", 0)))).getsockname()[1]]
        )


def _start(
    cluster: Cluster, member: Member, all_are_here: bool, arguments: Sequence[str], stack: ExitStack
) -> subprocess.Popen[bytes]:
    settings = {
        TF_CONFIG: json.dumps({"cluster": cluster.jobs, "task": {"type": member.job, "index": member.index}}),
        SUPERVISED: "1",
    } | ({"no_grpc_proxy": "127.0.0.1"} if all_are_here else {})
    threads = {"TF_NUM_INTRAOP_THREADS": str(max(1, cores() // len(cluster.workers)))} if all_are_here else {}
    process = subprocess.Popen(
        python_command("-c", _MEMBER_PROGRAM, *arguments),
        env=threads | dict(os.environ) | settings,
        stdin=subprocess.PIPE,
        bufsize=0,
        stdout=None if member == cluster.me else subprocess.DEVNULL,
        # So that Ctrl-C reaches this process alone, and the servers outlive the chief's last save.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # The same for Windows.
    )
    say(f"Started {member} at {member.address}, as process {process.pid}")
    stack.enter_context(process)
    stack.callback(process.kill)
    return process
