"""Variables of any size. The graph holds only their shapes: every value is fed or restored."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from expframe.contract.initializers import Initializer
from expframe.core.errors import UserError
from expframe.core.tensorflow import Tensor, tf, v1
from expframe.sources.base import Blocks, VariableSpec


@dataclass(frozen=True, eq=False)
class Shard:
    """Consecutive rows of a variable, or all of it."""

    variable: Tensor
    start: int
    shape: tuple[int, ...]


class Variable:
    def __init__(self, spec: VariableSpec, initializer: Initializer, devices: Sequence[str] = ("",)) -> None:
        """It has a partition on each of `devices`."""
        self.spec = spec
        self.devices = devices
        self._initializer = initializer
        # Variables may be asked for inside a loop or a condition, and must live outside it.
        with tf.init_scope(), v1.name_scope(None):
            self.shards = list(self._split(devices))
            if spec.is_table:
                self._value, self._rows = v1.placeholder(tf.float32), v1.placeholder(tf.int32, [None])
                # TensorFlow casts to float16 several times faster than NumPy.
                cast = tf.cast(self._value, spec.dtype)
                self._writes = [
                    tf.raw_ops.ResourceScatterUpdate(resource=shard.variable.handle, indices=self._rows, updates=cast)
                    for shard in self.shards
                ]
            else:
                self._value = v1.placeholder(spec.dtype)
                self._writes = [self.shards[0].variable.assign(self._value, read_value=False)]

    def _split(self, devices: Sequence[str]) -> Iterator[Shard]:
        spec, partitions = self.spec, len(devices)
        if partitions == 1:
            yield Shard(_zeros(spec.name, spec.shape, spec.dtype, devices[0]), 0, spec.shape)
            return
        # The first shards take the odd rows, as tf.nn.embedding_lookup expects.
        size, odd = divmod(spec.shape[0], partitions)
        bounds = [index * size + min(index, odd) for index in range(partitions + 1)]
        for index, (start, stop) in enumerate(pairwise(bounds)):
            shape = (stop - start, *spec.shape[1:])
            yield Shard(_zeros(f"{spec.name}/part_{index}", shape, spec.dtype, devices[index]), start, shape)

    def companion(self, suffix: str, initializer: Initializer) -> "Variable":
        """A variable of the same shape and partitions, for an optimizer's state."""
        spec = replace(self.spec, local_name=f"{self.spec.local_name}/{suffix}")
        return Variable(spec, initializer, self.devices)

    def new_values(self, seed: int) -> Blocks:
        spec, random = self.spec, self.spec.random(seed)
        shapes = [(len(rows), *spec.shape[1:]) for rows in spec.row_ranges()] if spec.is_table else [spec.shape]
        return (np.broadcast_to(self._initializer(random, shape), shape) for shape in shapes)

    def allocate(self, session: v1.Session) -> None:
        """Sets it to zeros."""
        session.run([shard.variable.initializer for shard in self.shards])

    def _whole(self, blocks: Blocks) -> np.ndarray:
        parts = list(blocks)
        # A copy, because TensorFlow keeps the very buffer that it is fed.
        return np.array(np.concatenate(parts) if self.spec.shape else parts[0], self.spec.dtype)

    def _fill_table(self, session: v1.Session, blocks: Blocks) -> None:
        self.allocate(session)
        first = 0
        for block in blocks:
            self._check_range(block, first)
            for shard, write in zip(self.shards, self._writes, strict=True):
                start, stop = max(first, shard.start), min(first + len(block), shard.start + shard.shape[0])
                if start < stop:
                    rows = np.arange(start - shard.start, stop - shard.start, dtype=np.int32)
                    session.run(write, {self._rows: rows, self._value: block[start - first : stop - first]})
            first += len(block)

    def read(self, session: v1.Session) -> np.ndarray:
        parts = session.run([shard.variable for shard in self.shards])
        return np.concatenate(parts) if self.spec.shape else np.array(parts[0])

    def _check_range(self, block: np.ndarray, first: int) -> None:
        spec, limit = self.spec, np.finfo(self.spec.dtype).max
        if spec.dtype != "float32" and max(block.max(), -block.min()) > limit:
            row, column = np.unravel_index(np.abs(block).argmax(), block.shape)
            word = f" ({spec.vocabulary.tokens[first + int(row)]})" if spec.vocabulary else ""
            raise UserError(
                f"row {first + row:,}{word} of {spec.name} holds {block[row, column]:g}, and {spec.dtype} ends at "
                f"{limit:g}. Set model.{spec.component}.dtype=float32."
            )


def fill_all(session: v1.Session, values: Iterable[tuple[Variable, Blocks]]) -> None:
    """All but tables are set in one run, because TensorFlow goes over the whole graph for each new kind of run."""
    writes, feed = [], {}
    for variable, blocks in values:
        if variable.spec.is_table:
            variable._fill_table(session, blocks)
        else:
            writes += variable._writes
            feed[variable._value] = variable._whole(blocks)
    session.run(writes, feed)


def _zeros(name: str, shape: tuple[int, ...], dtype: str, device: str) -> Tensor:
    with v1.device(device):
        # tf.zeros would be folded into a constant, and fail above 2 GiB.
        empty = tf.raw_ops.Empty(shape=tf.constant(shape, tf.int32), dtype=dtype, init=True)
        return v1.Variable(empty, name=name, use_resource=True)
