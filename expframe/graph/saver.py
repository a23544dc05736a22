"""Writes and reads ordinary TensorFlow checkpoints, in which a variable has one name however it is partitioned."""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from expframe.core.errors import UserError
from expframe.core.tensorflow import Tensor, tf, v1
from expframe.graph.session import reason
from expframe.graph.variables import Shard, Variable
from expframe.pretrained.source import dimensions

STEP = "global_step"
STATE = "expframe/state"


class Damaged(UserError):
    """A checkpoint does not read back whole."""

    def __init__(self, prefix: Path, why: str) -> None:
        super().__init__(f"the checkpoint {prefix} is damaged: {why}")
        self.why = why


class Saver:
    def __init__(self, variables: Iterable[Variable]) -> None:
        self._variables = {variable.spec.name: variable for variable in variables}
        self._prefix = v1.placeholder(tf.string, [])
        self._step = v1.placeholder(tf.int64, [])
        self._state = v1.placeholder(tf.string, [])
        pieces = [(variable, shard) for variable in self._variables.values() for shard in variable.shards]
        self._save = tf.raw_ops.SaveV2(
            prefix=self._prefix,
            tensor_names=[STEP, STATE, *(variable.spec.name for variable, _ in pieces)],
            shape_and_slices=["", "", *(_slice(*piece) for piece in pieces)],
            tensors=[self._step, self._state, *(_without_copy(shard) for _, shard in pieces)],
        )
        self._restores = {
            name: [self._restore(variable, shard) for shard in variable.shards]
            for name, variable in self._variables.items()
        }

    def save(self, session: v1.Session, prefix: Path, step: int, state: dict[str, Any]) -> None:
        session.run(self._save, {self._prefix: str(prefix), self._step: step, self._state: json.dumps(state)})

    def check(self, prefix: Path, optional: Collection[str] = ()) -> list[str]:
        """Refuses a checkpoint of another model, and returns the optional variables that it lacks."""
        with _reading(prefix):
            reader = v1.train.NewCheckpointReader(str(prefix))
            reader.get_tensor(STATE)
            shapes = reader.get_variable_to_shape_map()
        absent = [name for name in optional if name not in shapes]
        for name, variable in self._variables.items():
            if name not in absent:
                _check_shape(variable, shapes.get(name), prefix)
        return absent

    def restore(self, session: v1.Session, prefix: Path, optional: Collection[str] = ()) -> dict[str, Any]:
        """Sets every variable, and returns the hooks' state. Optional ones that it lacks are set to zero."""
        absent = self.check(prefix, optional)
        for name in absent:
            self._variables[name].allocate(session)
        with _reading(prefix):
            session.run(
                [ops for name, ops in self._restores.items() if name not in absent], {self._prefix: str(prefix)}
            )
            return json.loads(v1.train.NewCheckpointReader(str(prefix)).get_tensor(STATE))

    def _restore(self, variable: Variable, shard: Shard) -> Tensor:
        spec = variable.spec
        (value,) = tf.raw_ops.RestoreV2(
            prefix=self._prefix,
            tensor_names=[spec.name],
            shape_and_slices=[_slice(variable, shard)],
            dtypes=[tf.as_dtype(spec.dtype)],
        )
        return shard.variable.assign(value, read_value=False)


@contextmanager
def _reading(prefix: Path) -> Iterator[None]:
    try:
        yield
    except (tf.errors.OpError, ValueError, IndexError, RuntimeError) as error:
        raise Damaged(prefix, reason(error)) from error


def _check_shape(variable: Variable, stored: list[int] | None, prefix: Path) -> None:
    spec = variable.spec
    if stored is None or tuple(stored) != spec.shape:
        there = "is missing from" if stored is None else f"is {dimensions(stored)} in"
        raise UserError(
            f"{spec.name} is {dimensions(spec.shape)} in the model, and {there} {prefix}. "
            "Weights fit only the model that they were trained in."
        )


def _slice(variable: Variable, shard: Shard) -> str:
    if len(variable.shards) == 1:
        return ""
    shape = variable.spec.shape
    return f"{' '.join(map(str, shape))} {shard.start},{shard.shape[0]}{':-' * (len(shape) - 1)}"


def _without_copy(shard: Shard) -> Tensor:
    # Once rows of a variable have been gathered, each read of the whole copies it, unless this runs first.
    with tf.control_dependencies([tf.raw_ops.DisableCopyOnRead(resource=shard.variable.handle)]):
        return shard.variable.read_value()
