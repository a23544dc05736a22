"""A network namespace with nothing but loopback in it, because TensorFlow's servers listen on every interface."""

import subprocess
import sys
from functools import cache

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
