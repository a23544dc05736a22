"""Variables of any size, and the devices that hold them. The graph has only their shapes: values are fed or read."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from expframe.contract import Initializer
from expframe.core import Tensor, UserError, tf, v1
from expframe.graph.session import gpu_memory
from expframe.sources.base import Blocks, VariableSpec

CPU = "/device:CPU:0"

_BYTES_PER_SHARD = 1 << 28
# Adam keeps two more of each table, and half of the memory is left for the rest of the model and its activations.
_GPU_BYTES_PER_TABLE_BYTE = 3 * 2


@dataclass(frozen=True, eq=False)
class Shard:
    """One `tf.Variable`, which holds a `Variable`'s consecutive rows from `start` on, or all of it."""

    variable: Tensor
    start: int
    shape: tuple[int, ...]

    def assign(self, value: Tensor) -> Tensor:
        return self.variable.assign(value, read_value=False)

    def read_without_copy(self) -> Tensor:
        # Once rows of a variable have been gathered, each read of the whole copies it, unless this runs first.
        handle = self.variable.handle
        with v1.device(handle.device), tf.control_dependencies([tf.raw_ops.DisableCopyOnRead(resource=handle)]):
            return tf.raw_ops.ReadVariableOp(resource=handle, dtype=self.variable.dtype)


class Variable:
    """A named tensor of a model or its optimizer, split by rows into one shard for each of `devices`.

    Only tables have several shards. It has no value until `allocate`, `fill_all` or a restore gives it one.
    """

    def __init__(self, spec: VariableSpec, initializer: Initializer, devices: Sequence[str] = ("",)) -> None:
        self.spec, self.devices, self._initializer = spec, devices, initializer
        # Variables may be asked for inside a loop or a condition, and must live outside it.
        with tf.init_scope(), v1.name_scope(None):
            self.shards = list(_make_shards(spec, devices))
            if spec.is_table:
                self._value, self._rows = v1.placeholder(tf.float32), v1.placeholder(tf.int32, [None])
                # TensorFlow casts to float16 several times faster than NumPy.
                cast = tf.cast(self._value, spec.dtype)
                self._writes = [
                    tf.raw_ops.ResourceScatterUpdate(resource=shard.variable.handle, indices=self._rows, updates=cast)
                    for shard in self.shards
                ]
            else:
                # Feeding it in place of its zeros takes no further ops.
                self._value, self._writes = self.shards[0].variable.initial_value, [self.shards[0].variable.initializer]

    def initial_weights(self, seed: int) -> Blocks:
        """Its initial weights where no pretrained source has any, as its initializer draws them."""
        spec, random = self.spec, self.spec.random(seed)
        shapes = [(len(rows), *spec.shape[1:]) for rows in spec.row_ranges()] if spec.is_table else [spec.shape]
        return (np.broadcast_to(self._initializer(random, shape), shape) for shape in shapes)

    def allocate(self, session: v1.Session) -> None:
        """Sets it to zeros."""
        session.run([shard.variable.initializer for shard in self.shards])

    def read(self, session: v1.Session) -> np.ndarray:
        """A copy of its value, fetched a shard at a time to save memory."""
        value = np.empty(self.spec.shape, self.spec.dtype)
        for shard in self.shards:
            rows = value[shard.start : shard.start + shard.shape[0]] if shard.shape else value
            rows[...] = session.run(shard.variable)
        return value

    def _fill_table(self, session: v1.Session, blocks: Blocks) -> None:
        self.allocate(session)
        first = 0
        for block in blocks:
            self._check_overflow(block, first)
            for shard, write in zip(self.shards, self._writes, strict=True):
                start, stop = max(first, shard.start), min(first + len(block), shard.start + shard.shape[0])
                if start < stop:
                    rows = np.arange(start - shard.start, stop - shard.start, dtype=np.int32)
                    session.run(write, {self._rows: rows, self._value: block[start - first : stop - first]})
            first += len(block)

    def _check_overflow(self, block: np.ndarray, first: int) -> None:
        spec, limit = self.spec, np.finfo(self.spec.dtype).max
        if spec.dtype != "float32" and max(block.max(), -block.min()) > limit:
            row, column = np.unravel_index(np.abs(block).argmax(), block.shape)
            word = f" ({spec.vocabulary.tokens[first + int(row)]})" if spec.vocabulary else ""
            raise UserError(
                f"row {first + row:,}{word} of {spec.name} holds {block[row, column]:g}, and {spec.dtype} ends at "
                f"{limit:g}. Set model.{spec.component}.dtype=float32."
            )


def fill_all(session: v1.Session, values: Iterable[tuple[Variable, Blocks]]) -> None:
    """Sets tables block by block, and all others at once: TensorFlow goes over the whole graph for each new fetch."""
    writes, feed = [], {}
    for variable, blocks in values:
        if variable.spec.is_table:
            variable._fill_table(session, blocks)
        else:
            spec, parts = variable.spec, list(blocks)
            writes += variable._writes
            # A copy, because TensorFlow keeps the very buffer that it is fed.
            feed[variable._value] = np.array(np.concatenate(parts) if spec.shape else parts[0], spec.dtype)
    session.run(writes, feed)


def shard_count(table: VariableSpec, partitions: int | None = None) -> int:
    """How many shards a table has: `partitions`, or else enough for each to be small. Each has a row at least."""
    return min(partitions or math.ceil(table.bytes / _BYTES_PER_SHARD), table.shape[0])


def _make_shards(spec: VariableSpec, devices: Sequence[str]) -> Iterator[Shard]:
    if len(devices) == 1:
        yield Shard(_zeros(spec.name, spec.shape, spec.dtype, devices[0]), 0, spec.shape)
        return
    # The first shards take one row more where the rows do not divide evenly, as tf.nn.embedding_lookup expects.
    size, remainder = divmod(spec.shape[0], len(devices))
    bounds = [index * size + min(index, remainder) for index in range(len(devices) + 1)]
    for index, (start, stop) in enumerate(pairwise(bounds)):
        shape = (stop - start, *spec.shape[1:])
        yield Shard(_zeros(f"{spec.name}/part_{index}", shape, spec.dtype, devices[index]), start, shape)


def _zeros(name: str, shape: tuple[int, ...], dtype: str, device: str) -> Tensor:
    with v1.device(device):
        # tf.zeros would be folded into a constant, and fail above 2 GiB.
        empty = tf.raw_ops.Empty(shape=tf.constant(shape, tf.int32), dtype=dtype, init=True)
        return v1.Variable(empty, name=name, use_resource=True)


class Placement:
    """Chooses the devices of a model's variables, one after another.

    On a cluster, shards go to the least loaded of the parameter servers, whose devices are `servers`. On one machine
    everything goes to the default device, which is the GPU if there is one, except for tables that do not fit there.
    A replica for all-reduce has `only` one device.
    """

    def __init__(self, servers: Sequence[str] = (), gpu_bytes: int | None = None, only: str = "") -> None:
        self._loads, self._only = dict.fromkeys(servers, 0), only
        self._gpu_bytes = gpu_bytes

    def devices(self, size: int, partitions: int, is_table: bool) -> list[str]:
        """The device of each shard of a variable of `size` bytes. "" is the default device."""
        if self._only:
            return [self._only] * partitions
        if not self._loads:
            return [CPU if is_table and not self._reserve_on_gpu(size) else ""] * partitions
        emptiest = sorted(self._loads, key=self._loads.__getitem__)
        chosen = [emptiest[index % len(emptiest)] for index in range(partitions)]
        for server in chosen:
            self._loads[server] += size // partitions
        return [server + CPU for server in chosen]

    def _reserve_on_gpu(self, size: int) -> bool:
        if self._gpu_bytes is None:
            self._gpu_bytes = gpu_memory()
        if size * _GPU_BYTES_PER_TABLE_BYTE > self._gpu_bytes:
            return False
        self._gpu_bytes -= size * _GPU_BYTES_PER_TABLE_BYTE
        return True
