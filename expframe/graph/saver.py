"""Writes and reads ordinary TensorFlow checkpoints, under any number of partitions."""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

from expframe.core.errors import UserError
from expframe.core.tensorflow import Tensor, tf, v1
from expframe.graph.frozen_bundle import FrozenBundle, large
from expframe.graph.session import connection_errors, reason
from expframe.graph.variables import Shard, Variable
from expframe.graph.writer import Writer, pieces_of, without_copy
from expframe.pretrained.checkpoints import read_errors
from expframe.pretrained.source import dimensions

STEP = "global_step"
STATE = "expframe/state"


class Damaged(UserError):
    """A checkpoint does not read back whole."""

    def __init__(self, prefix: Path, why: str) -> None:
        super().__init__(f"the checkpoint {prefix} is damaged: {why}")
        self.why = why


class Saver:
    def __init__(self, variables: Iterable[Variable], frozen: Collection[Variable] = ()) -> None:
        """`frozen` are those of the variables that never change."""
        self._variables = {variable.spec.name: variable for variable in variables}
        self._prefix = v1.placeholder(tf.string, [])
        once = large(frozen)
        self._bundle = FrozenBundle(once) if once else None
        self._writer = Writer(
            [it for it in self._variables.values() if it not in once], {STEP: tf.int64, STATE: tf.string}
        )
        changing = (it for it in self._variables.values() if it.spec.trainable and it not in frozen)
        self._totals = {it.spec.name: sum(map(_total, it.shards)) for it in changing}
        self._restores = {
            name: [self._restore(variable, *piece) for piece in pieces_of(variable)]
            for name, variable in self._variables.items()
        }

    def totals(self, session: v1.Session) -> dict[str, float]:
        """The sum of each variable that learns, which is finite only if all its values are."""
        return session.run(self._totals)

    def save(self, session: v1.Session, prefix: Path, step: int, state: dict[str, Any], home: Path) -> None:
        """`home` is where the checkpoint will stay, beside the others."""
        rest = prefix.with_name("rest") if self._bundle else prefix
        self._writer.write(session, rest, {STEP: step, STATE: json.dumps(state)})
        if self._bundle:
            self._bundle.merge(session, home, rest, prefix)

    def check(self, prefix: Path, optional: Collection[str] = ()) -> list[str]:
        """Refuses a checkpoint of another model, and returns the optional variables that it lacks."""
        with reading(prefix):
            reader = v1.train.NewCheckpointReader(str(prefix))
            reader.get_tensor(STATE)
            shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
        absent = [name for name in optional if name not in shapes]
        for name, variable in self._variables.items():
            if name not in absent:
                _check_shape(variable, shapes.get(name), prefix)
                if dtypes[name] != tf.as_dtype(variable.spec.dtype):
                    raise UserError(
                        f"{name} is {variable.spec.dtype} in the model, and {dtypes[name].name} in {prefix}. "
                        "To convert it, begin a new run with init.checkpoint."
                    )
        return absent

    def restore(self, session: v1.Session, prefix: Path, optional: Collection[str] = ()) -> dict[str, Any]:
        """Sets every variable, and returns the hooks' state. Optional ones that it lacks are set to zero."""
        absent = self.check(prefix, optional)
        for name in absent:
            self._variables[name].allocate(session)
        with reading(prefix):
            restores = [ops for name, ops in self._restores.items() if name not in absent]
            # One piece of a table at a time, because each is held twice while it is read.
            for turn in zip_longest(*restores):
                session.run([op for op in turn if op is not None], {self._prefix: str(prefix)})
            state = json.loads(v1.train.NewCheckpointReader(str(prefix)).get_tensor(STATE))
        if self._bundle:
            self._bundle.note_restored(prefix)
        return state

    def _restore(self, variable: Variable, place: str, shards: list[Shard]) -> Tensor:
        spec = variable.spec
        (value,) = tf.raw_ops.RestoreV2(
            prefix=self._prefix,
            tensor_names=[spec.name],
            shape_and_slices=[place],
            dtypes=[tf.as_dtype(spec.dtype)],
        )
        parts = tf.split(value, [shard.shape[0] for shard in shards]) if len(shards) > 1 else [value]
        return tf.group([it.variable.assign(part, read_value=False) for it, part in zip(shards, parts, strict=True)])


def _total(shard: Shard) -> Tensor:
    with v1.device(shard.variable.device):
        return tf.reduce_sum(without_copy(shard))


@contextmanager
def reading(prefix: Path) -> Iterator[None]:
    try:
        yield
    except connection_errors():
        raise
    except read_errors() as error:
        raise Damaged(prefix, reason(error)) from error


def _check_shape(variable: Variable, stored: list[int] | None, prefix: Path) -> None:
    spec = variable.spec
    if stored is None or tuple(stored) != spec.shape:
        there = "is missing from" if stored is None else f"is {dimensions(stored)} in"
        raise UserError(
            f"{spec.name} is {dimensions(spec.shape)} in the model, and {there} {prefix}. "
            "Weights fit only the model that they were trained in."
        )
