"""Which device holds each variable."""

from collections.abc import Sequence

from expframe.core.tensorflow import tf
from expframe.graph.session import session_config

_HOST = "/device:CPU:0"
# Adam keeps two more of each table, and half of the memory is left for the rest of the model and its activations.
_ROOM_PER_BYTE = 3 * 2


class Placement:
    def __init__(self, servers: Sequence[str] = (), gpu_bytes: int | None = None) -> None:
        """`servers` are the devices of a cluster's parameter servers."""
        self._loads = dict.fromkeys(servers, 0)
        self._gpu_bytes = gpu_bytes

    def devices(self, size: int, partitions: int, is_table: bool) -> list[str]:
        """For each partition of a variable of `size` bytes. An empty one is the GPU, where there is one."""
        if not self._loads:
            return [_HOST if is_table and not self._fits_the_gpu(size) else ""] * partitions
        emptiest = sorted(self._loads, key=self._loads.__getitem__)
        chosen = [emptiest[index % len(emptiest)] for index in range(partitions)]
        for server in chosen:
            self._loads[server] += size // partitions
        return [server + _HOST for server in chosen]

    def _fits_the_gpu(self, size: int) -> bool:
        if self._gpu_bytes is None:
            self._gpu_bytes = _first_gpu_bytes()
        if size * _ROOM_PER_BYTE > self._gpu_bytes:
            return False
        self._gpu_bytes -= size * _ROOM_PER_BYTE
        return True


def _first_gpu_bytes() -> int:
    if not tf.config.list_physical_devices("GPU"):
        return 0
    from tensorflow.python.client import device_lib

    devices = device_lib.list_local_devices(session_config())
    return next((device.memory_limit for device in devices if device.device_type == "GPU"), 0)
