"""The device that TensorFlow computes on: its threads, its instructions, and the warning for an unusable GPU."""

import ctypes
import os
import re
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from expframe.core.console import warn
from expframe.core.context import setting
from expframe.core.process import cores
from expframe.core.tensorflow import onednn_setting, sessions_have_own_threads, tf

# TensorFlow uses no GPU unless all of these load.
_CUDA_LIBRARIES = ("libcudart", "libcublas", "libcublasLt", "libcufft", "libcusolver", "libcusparse", "libcudnn")
_MEMORY_MAP = Path("/proc/self/maps")
_PROCESSORS = Path("/proc/cpuinfo")
_BFLOAT16_FLAGS = {"avx512_bf16", "amx_bf16"}
_FIRST_GPU_WITH_BFLOAT16 = (8, 0)

_CHOSEN_THREADS = ContextVar[int | None]("chosen_threads", default=None)


def describe_device() -> str:
    """The GPU's name, or how many cores do the work, as in "2 CPU cores"."""
    count = min(_threads_of_user() or cores(), cores())
    return find_gpu() or f"{count} CPU core{'s' if count > 1 else ''}"


def threads() -> int:
    """The number of threads that share the work of one op on the CPU."""
    return _threads_of_user() or (sessions_have_own_threads() and _CHOSEN_THREADS.get()) or cores()


def _threads_of_user() -> int:
    return int(os.environ.get("TF_NUM_INTRAOP_THREADS") or 0)


def preferring_threads(count: int | None) -> AbstractContextManager[None]:
    """Sets `threads` for the sessions that are opened meanwhile, unless the user has. None is all the cores."""
    return setting(_CHOSEN_THREADS, count)


def has_bfloat16() -> bool:
    """Whether the device has instructions for bfloat16 that TensorFlow uses. On a CPU, only oneDNN does."""
    if find_gpu():
        details = tf.config.experimental.get_device_details(tf.config.list_physical_devices("GPU")[0])
        return details.get("compute_capability", (0, 0)) >= _FIRST_GPU_WITH_BFLOAT16
    return onednn_setting() != "0" and not _BFLOAT16_FLAGS.isdisjoint(" ".join(processor_facts("flags")).split())


def processor_facts(names: str) -> list[str]:
    """The lines of the first processor in /proc/cpuinfo whose names match, where there is such a file."""
    with suppress(OSError):
        first = _PROCESSORS.read_text(errors="replace").partition("\n\n")[0]
        return re.findall(rf"(?m)^(?:{names})\s*:.*", first)
    return []


@cache
def find_gpu() -> str | None:
    """The name of the GPU that sessions use. The first call warns if there is one that TensorFlow cannot use."""
    if gpus := tf.config.list_physical_devices("GPU"):
        return tf.config.experimental.get_device_details(gpus[0]).get("device_name", "GPU")
    # TensorFlow says why only in its own log, which is too noisy to leave on.
    if name := _gpu_of_driver():
        warn(
            f"this machine has a GPU ({name}), but the CPU does the work: {_why_unusable()}\n"
            "  To use the CPU without this warning, set CUDA_VISIBLE_DEVICES=-1."
        )
    return None


def _gpu_of_driver() -> str | None:
    """The first GPU that NVIDIA's driver offers. It offers none that CUDA_VISIBLE_DEVICES or a scheduler hides."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    # Each call returns 0 on success.
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.pointer(device), 0):
        return None
    driver.cuDeviceGetName(name, len(name), device)
    return name.value.decode()


def _why_unusable() -> str:
    if not tf.test.is_built_with_cuda():
        return "this build of TensorFlow has no CUDA support. See https://www.tensorflow.org/install/pip."
    # TensorFlow has just tried each library, in the version and the places that it needs, and keeps those that load.
    loaded = _MEMORY_MAP.read_bytes()
    if missing := [library for library in _CUDA_LIBRARIES if f"/{library}.so".encode() not in loaded]:
        install = f'pip install "tensorflow[and-cuda]=={tf.version.VERSION}"'
        return f"TensorFlow cannot load {', '.join(missing)}. To install them:\n    {install}"
    return "TensorFlow does not accept it. Set TF_CPP_MIN_LOG_LEVEL=0 to see why."
