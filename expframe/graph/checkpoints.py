"""Writes and reads ordinary TensorFlow checkpoints, under any number of partitions."""

import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any

from expframe.core.console import format_shape
from expframe.core.errors import UserError
from expframe.core.tensorflow import Tensor, tf, v1
from expframe.graph.session import connection_errors, error_reason
from expframe.graph.variables import Shard, Variable
from expframe.sources.checkpoint_reader import read_errors

STEP = "global_step"
STATE = "expframe/state"


class DamagedCheckpoint(UserError):
    """A checkpoint does not read back whole."""

    def __init__(self, prefix: Path, why: str) -> None:
        super().__init__(f"the checkpoint {prefix} is damaged: {why}")
        self.why = why


class Saver:
    def __init__(self, variables: Iterable[Variable], frozen: Collection[Variable] = ()) -> None:
        """`frozen` are those of the variables that never change."""
        self._variables = {variable.spec.name: variable for variable in variables}
        self._prefix = v1.placeholder(tf.string, [])
        once = stored_once(frozen)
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
        raise DamagedCheckpoint(prefix, error_reason(error)) from error


def _check_shape(variable: Variable, stored: list[int] | None, prefix: Path) -> None:
    spec = variable.spec
    if stored is None or tuple(stored) != spec.shape:
        there = "is missing from" if stored is None else f"is {format_shape(stored)} in"
        raise UserError(
            f"{spec.name} is {format_shape(spec.shape)} in the model, and {there} {prefix}. "
            "Weights fit only the model that they were trained in."
        )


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


LARGE_BYTES = 1 << 24

_NAME = "frozen"
_DATA = f"{_NAME}.data-00000-of-00001"
_INDEX = f"{_NAME}.index"


def stored_once(variables: Iterable[Variable]) -> list[Variable]:
    return [it for it in variables if it.spec.bytes >= LARGE_BYTES]


class FrozenBundle:
    """A checkpoint of those variables alone. Merged with one of the rest, it gives an ordinary checkpoint."""

    def __init__(self, variables: list[Variable]) -> None:
        self._writer = Writer(variables)
        self._names = {variable.spec.name for variable in variables}
        self._is_sound = False
        self._parts = v1.placeholder(tf.string, [2])
        self._merged = v1.placeholder(tf.string, [])
        self._merge = tf.raw_ops.MergeV2Checkpoints(
            checkpoint_prefixes=self._parts, destination_prefix=self._merged, delete_old_dirs=False
        )

    def note_restored(self, prefix: Path) -> None:
        """Only the very file that has just read back whole is trusted. In a copied run it is another, unchecked."""
        data, self._is_sound = prefix.with_name(_DATA), False
        with suppress(OSError, *read_errors()):
            names = v1.train.NewCheckpointReader(str(prefix.with_name(_NAME))).get_variable_to_shape_map().keys()
            self._is_sound = names == self._names and any(map(data.samefile, prefix.parent.glob(f"{prefix.name}.*")))

    def merge(self, session: v1.Session, home: Path, rest: Path, merged: Path) -> None:
        """Adds the frozen variables to the checkpoint `rest`. The bundle lives in the folder `home`."""
        staging = merged.parent
        if not self._is_sound or not _link(home, staging):
            self._writer.write(session, staging / _NAME)
            for name in (_INDEX, _DATA):
                (home / name).unlink(missing_ok=True)
            self._is_sound = _link(staging, home)
        session.run(self._merge, {self._parts: [str(staging / _NAME), str(rest)], self._merged: str(merged)})


def _link(source: Path, target: Path) -> bool:
    """False where the file system has no hard links. Each checkpoint then has its own copy."""
    try:
        os.link(source / _DATA, target / _DATA)
        shutil.copyfile(source / _INDEX, target / _INDEX)
    except OSError:
        (target / _DATA).unlink(missing_ok=True)
        return False
    return True
