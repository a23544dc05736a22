"""The op that writes variables to a checkpoint, each under one name however it is partitioned."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from expframe.core.tensorflow import Tensor, tf, v1
from expframe.graph.variables import Shard, Variable


class Writer:
    def __init__(self, variables: Iterable[Variable], fed: Mapping[str, Any] | None = None) -> None:
        """`fed` has the type of each further scalar, whose value `write` is given."""
        self._prefix = v1.placeholder(tf.string, [])
        self._fed = {name: v1.placeholder(dtype, []) for name, dtype in (fed or {}).items()}
        pieces = [(variable.spec.name, *piece) for variable in variables for piece in pieces_of(variable)]
        self._save = tf.raw_ops.SaveV2(
            prefix=self._prefix,
            tensor_names=[*self._fed, *(name for name, _, _ in pieces)],
            shape_and_slices=[*("" for _ in self._fed), *(place for _, place, _ in pieces)],
            tensors=[*self._fed.values(), *(_joined(shards) for _, _, shards in pieces)],
        )

    def write(self, session: v1.Session, prefix: Path, fed: Mapping[str, Any] | None = None) -> None:
        feed = {self._fed[name]: value for name, value in (fed or {}).items()}
        session.run(self._save, feed | {self._prefix: str(prefix)})


def pieces_of(variable: Variable) -> list[tuple[str, list[Shard]]]:
    """How a variable is written and read: each piece's place in it, as checkpoints spell that, and its shards."""
    # TensorFlow cannot read float16 in other slices than those that it was written in, nor as a whole.
    if len(variable.shards) == 1 or variable.spec.dtype == "float16":
        return [("", variable.shards)]
    shape = variable.spec.shape
    whole, other_axes = " ".join(map(str, shape)), ":-" * (len(shape) - 1)
    return [(f"{whole} {shard.start},{shard.shape[0]}{other_axes}", [shard]) for shard in variable.shards]


def _joined(shards: list[Shard]) -> Tensor:
    values = [without_copy(shard) for shard in shards]
    return tf.concat(values, 0) if len(values) > 1 else values[0]


def without_copy(shard: Shard) -> Tensor:
    # Once rows of a variable have been gathered, each read of the whole copies it, unless this runs first.
    with tf.control_dependencies([tf.raw_ops.DisableCopyOnRead(resource=shard.variable.handle)]):
        return shard.variable.read_value()
