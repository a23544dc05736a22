"""Network namespaces that reach nothing outside, because TensorFlow's servers listen on every interface."""

import os
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path

_LOOPBACK_UP = """
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
os.execvp(sys.argv[1], sys.argv[1:])
"""

ISOLATED = ("unshare", "--net", "--map-root-user", sys.executable, "-c", _LOOPBACK_UP)
"""Put before a command."""


@cache
def is_available() -> bool:
    try:
        return subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0
    except OSError:
        return False


def isolate(module: str) -> None:
    """Starts this program, `python -m module`, again in a namespace with nothing but loopback, unless it is in one."""
    if os.environ.get("EXPFRAME_ISOLATED") != "1":
        os.environ["EXPFRAME_ISOLATED"] = "1"
        os.execvp(ISOLATED[0], [*ISOLATED, sys.executable, "-B", "-m", module, *sys.argv[1:]])


class Host:
    """A namespace with an address of its own, on a bridge that joins the hosts of an isolated program. Needs `ip`."""

    def __init__(self, number: int, stack: ExitStack) -> None:
        assert os.environ["EXPFRAME_ISOLATED"] == "1"
        self.address = f"10.0.0.{number}"
        # It keeps the namespace alive until its input closes.
        keeper = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
        self._keeper = stack.enter_context(subprocess.Popen(keeper, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        self._keeper.stdout.readline()
        self.prefix = ("nsenter", f"--target={self._keeper.pid}", "--net")
        """Put before a command."""
        _make_bridge()
        cable = f"host{number}"
        _ip(f"link add {cable} type veth peer eth0 netns {self._keeper.pid}", f"link set {cable} master bridge0 up")
        _ip(f"address add {self.address}/24 dev eth0", "link set eth0 up", "link set lo up", prefix=self.prefix)

    @property
    def bytes_sent(self) -> int:
        """To other hosts, with all headers."""
        counters = Path(f"/proc/{self._keeper.pid}/net/dev").read_text().partition("eth0:")[2]
        return int(counters.split()[8])


@cache
def _make_bridge() -> None:
    _ip("link add bridge0 type bridge", "link set bridge0 up")


def _ip(*commands: str, prefix: tuple[str, ...] = ()) -> None:
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
