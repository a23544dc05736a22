"""The configuration of TensorFlow's sessions, and the translation of their errors for users."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from expframe.core import UserError, format_shape, tf, v1
from expframe.core.devices import find_gpu, threads


def session_config(devices: int = 1) -> v1.ConfigProto:
    """The CPU counts as so many `devices`."""
    config = v1.ConfigProto(allow_soft_placement=True, intra_op_parallelism_threads=threads())
    config.device_count["CPU"] = devices
    config.gpu_options.allow_growth = True
    rewrites = config.graph_options.rewrite_options
    # This rewrite would merge pairwise sums into ones whose order of addition depends on the timing of threads.
    rewrites.arithmetic_optimization = rewrites.OFF
    # On a CPU the other rewrites take seconds, and make no step faster. oneDNN's own is not among them.
    rewrites.disable_meta_optimizer = not find_gpu()
    return config


@cache
def gpu_memory() -> int:
    """The bytes that TensorFlow may use on the first GPU, or 0 without one."""
    if not find_gpu():
        return 0
    from tensorflow.python.client import device_lib

    devices = device_lib.list_local_devices(session_config())
    return next((device.memory_limit for device in devices if device.device_type == "GPU"), 0)


def connection_errors() -> tuple[type[Exception], ...]:
    """What a session raises when another process of its cluster has died, or has died and come back."""
    return tf.errors.UnavailableError, tf.errors.AbortedError


def error_reason(error: Exception) -> str:
    """The line of a TensorFlow error that says what happened."""
    text = str(error).removeprefix("Graph execution error:")
    lines = [line.strip() for line in text.splitlines() if line.strip()] or [type(error).__name__]
    return next((line for index, line in enumerate(lines[:-1]) if lines[index + 1].startswith("[[")), lines[0])


@contextmanager
def explaining_bad_data() -> Iterator[None]:
    """Reports an op that refuses its values, such as an id beyond a table, as a user error in its component."""
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        raise UserError(f"{_culprit(error)} cannot take this data: {error_reason(error)}") from error


@contextmanager
def explaining_out_of_memory(advice: str = "Make the model smaller, or use more memory.") -> Iterator[None]:
    """Reports a failed allocation, by TensorFlow or by NumPy, as a user error that ends with `advice`."""
    try:
        yield
    except (tf.errors.ResourceExhaustedError, MemoryError) as error:
        # TensorFlow raises the same class for a full disk, and for too many open files.
        if not isinstance(error, MemoryError) and "OOM" not in str(error):
            raise
        shape = re.search(r"shape ?[\[(]([\d, ]+)", str(error))
        size = f", for an array of {format_shape([*map(int, re.findall('[0-9]+', shape[1]))])}" if shape else ""
        raise UserError(f"memory ran out in {_culprit(error)}{size}. {advice}") from error


def _culprit(error: Exception) -> str:
    component = re.search(r"\{\{node (?:gradients/)?(?:train|evaluate|predict)(?:_\d+)?/([A-Za-z]\w*)", str(error))
    return f"model.{component[1]}" if component else "the model"
