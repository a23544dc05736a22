"""The mean of several checkpoints, taken in the variables themselves."""

from collections.abc import Iterable
from pathlib import Path

from expframe.core.tensorflow import Tensor, tf, v1
from expframe.graph.checkpoints import pieces_of, reading
from expframe.graph.variables import Shard, Variable


class Averager:
    """It holds one piece of one checkpoint beside the model, however many checkpoints there are."""

    def __init__(self, variables: Iterable[Variable]) -> None:
        """Those that are not floating-point keep their values."""
        self._prefix, self._count = v1.placeholder(tf.string, []), v1.placeholder(tf.int32, [])
        floats = [it for it in variables if tf.as_dtype(it.spec.dtype).is_floating]
        self._updates = [self._update(variable, *piece) for variable in floats for piece in pieces_of(variable)]

    def take_in(self, session: v1.Session, prefixes: Iterable[Path]) -> None:
        """Makes each variable the mean of its present value and its values in these checkpoints."""
        for count, prefix in enumerate(prefixes, 2):
            with reading(prefix):
                for update in self._updates:
                    session.run(update, {self._prefix: str(prefix), self._count: count})

    def _update(self, variable: Variable, place: str, shards: list[Shard]) -> Tensor:
        dtype = tf.as_dtype(variable.spec.dtype)
        (value,) = tf.raw_ops.RestoreV2(
            prefix=self._prefix, tensor_names=[variable.spec.name], shape_and_slices=[place], dtypes=[dtype]
        )
        parts = tf.split(value, [shard.shape[0] for shard in shards]) if len(shards) > 1 else [value]
        writes = []
        for shard, part in zip(shards, parts, strict=True):
            mean = shard.variable.read_value()
            # Arithmetic would change the bits of -0 and of infinity, though they never moved.
            mean = tf.where(tf.equal(part, mean), mean, mean + (part - mean) / tf.cast(self._count, dtype))
            writes.append(shard.variable.assign(mean, read_value=False))
        return tf.group(writes)
