"""Saves, restores and averages ordinary TensorFlow checkpoints, under any number of partitions."""

import errno
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from expframe.core import Tensor, UserError, format_shape, tf, v1
from expframe.files.file_system import HARD_LINKS, if_supported
from expframe.graph.session import connection_errors, error_reason
from expframe.graph.variables import Shard, Variable
from expframe.sources.checkpoint_reader import read_errors, readable_prefix

STEP = "global_step"
STATE = "expframe/state"
LARGE_BYTES = 1 << 24

_BUNDLE = "frozen"
_BUNDLE_DATA = f"{_BUNDLE}.data-00000-of-00001"
_BUNDLE_INDEX = f"{_BUNDLE}.index"

_Values = Mapping[Shard, Tensor]


class DamagedCheckpoint(UserError):
    """A checkpoint whose files are cut, altered or missing. `why` is TensorFlow's reason."""

    def __init__(self, prefix: Path, why: str) -> None:
        super().__init__(f"the checkpoint {prefix} is damaged: {why}")
        self.why = why


class Restorer:
    """Sets variables in a session from checkpoints, which also hold the step and the hooks' state as JSON."""

    def __init__(self, variables: Iterable[Variable]) -> None:
        self.variables = list(variables)
        self._prefix = v1.placeholder(tf.string, [])
        self._stored = _read_together(
            self._prefix, [variable for variable in self.variables if not variable.spec.is_table]
        )
        self._restores = {variable: [[variable.shards[0].assign(value)]] for variable, value in self._stored.items()}
        for table in (variable for variable in self.variables if variable.spec.is_table):
            slices = _read_slices(self._prefix, table)
            self._restores[table] = [[shard.assign(value) for shard, value in stored] for stored in slices]

    def check(self, prefix: Path, skipped: Collection[str] = ()) -> None:
        """Refuses a checkpoint of another model. The variables named in `skipped` need not fit."""
        shapes, dtypes = stored_tensors(prefix)
        for spec in (variable.spec for variable in self.variables if variable.spec.name not in skipped):
            if (shape := shapes.get(spec.name)) is None or tuple(shape) != spec.shape:
                stored = "is missing from" if shape is None else f"is {format_shape(shape)} in"
                raise UserError(
                    f"{spec.name} is {format_shape(spec.shape)} in the model, and {stored} {prefix}. "
                    "Weights fit only the model that they were trained in."
                )
            if dtypes[spec.name] != tf.as_dtype(spec.dtype):
                raise UserError(
                    f"{spec.name} is {spec.dtype} in the model, and {dtypes[spec.name].name} in {prefix}. "
                    "To convert it, begin a new run with init.checkpoint."
                )

    def restore(self, session: v1.Session, prefix: Path, skipped: Collection[str] = ()) -> dict[str, Any]:
        """Sets every variable but those named in `skipped`, and returns the hooks' state."""
        self.check(prefix, skipped)
        wanted = {variable: ops for variable, ops in self._restores.items() if variable.spec.name not in skipped}
        with _reading(prefix) as path:
            reader, feed = v1.train.NewCheckpointReader(path), {self._prefix: path}
            if self._stored.keys() - wanted.keys():
                # The op that reads them together would fail on one that the checkpoint lacks.
                for variable in self._stored.keys() & wanted.keys():
                    feed[self._stored[variable]] = reader.get_tensor(variable.spec.name)
            # One slice of a table at a time, because each is held twice while it is read.
            for restores in zip_longest(*wanted.values()):
                session.run([ops for ops in restores if ops is not None], feed)
                feed = {self._prefix: path}
            return json.loads(reader.get_tensor(STATE))

    def average(self, session: v1.Session, variables: Iterable[Variable], prefixes: Iterable[Path]) -> None:
        """Sets each floating-point variable to the mean of its present value and its values in these checkpoints.

        Only one slice of one checkpoint is in memory beside the model, however many checkpoints there are.
        """
        with session.graph.as_default():
            count = v1.placeholder(tf.int32, [])
            floats = [variable for variable in variables if tf.as_dtype(variable.spec.dtype).is_floating]
            slices = [stored for variable in floats for stored in _read_slices(self._prefix, variable)]
            updates = [tf.group([_update_mean(shard, value, count) for shard, value in stored]) for stored in slices]
        for number, prefix in enumerate(prefixes, 2):
            with _reading(prefix) as path:
                for update in updates:
                    session.run(update, {self._prefix: path, count: number})


class Saver(Restorer):
    """Also writes checkpoints, and checks the weights that go into them.

    `frozen` are those of the variables that never change. Unless they are small, they are stored once for a whole run.
    """

    def __init__(self, variables: Iterable[Variable], frozen: Collection[Variable] = ()) -> None:
        super().__init__(variables)
        values = {shard: shard.read_without_copy() for variable in self.variables for shard in variable.shards}
        bundled = stored_once(frozen)
        self._bundle = _FrozenBundle(bundled, values) if bundled else None
        unbundled = [variable for variable in self.variables if variable not in bundled]
        self._writer = _Writer(unbundled, values, {STEP: tf.int64, STATE: tf.string})
        trained = [variable for variable in self.variables if variable.spec.trainable and variable not in frozen]
        self._totals = {variable.spec.name: _reduce(variable, values, tf.reduce_sum) for variable in trained}
        floats = (variable for variable in trained if variable.spec.dtype == "float32")
        self._squares = {variable.spec.name: _reduce(variable, values, tf.nn.l2_loss) for variable in floats}

    def totals(self, session: v1.Session) -> dict[str, float]:
        """The sum of each trained variable, which is finite only if all its values are."""
        return session.run(self._totals)

    def oversized(self, session: v1.Session) -> set[str]:
        """The trained float32 variables whose squares overflow, which takes weights of about 1e19."""
        return {name for name, squares in session.run(self._squares).items() if not np.isfinite(squares)}

    def save(self, session: v1.Session, prefix: Path, step: int, state: dict[str, Any], home: Path) -> None:
        """Writes a checkpoint at `prefix`. `home` is the folder that it will be moved to, beside the others."""
        rest = prefix.with_name("rest") if self._bundle else prefix
        self._writer.write(session, rest, {STEP: step, STATE: json.dumps(state)})
        if self._bundle:
            self._bundle.merge(session, home, rest, prefix)

    def restore(self, session: v1.Session, prefix: Path, skipped: Collection[str] = ()) -> dict[str, Any]:
        state = super().restore(session, prefix, skipped)
        if self._bundle:
            self._bundle.note_restored(prefix)
        return state


def stored_tensors(prefix: Path) -> tuple[dict[str, list[int]], dict[str, Any]]:
    """The shapes and the dtypes in one of our checkpoints, by name."""
    with _reading(prefix) as path:
        reader = v1.train.NewCheckpointReader(path)
        reader.get_tensor(STATE)
        return reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()


def read_tensor(prefix: Path, name: str) -> np.ndarray:
    with _reading(prefix) as path:
        return v1.train.NewCheckpointReader(path).get_tensor(name)


def stored_once(frozen: Iterable[Variable]) -> list[Variable]:
    """The variables that a run's checkpoints share one copy of: all the frozen ones, if they are large or LoRA's base.

    Otherwise each checkpoint has its own copy, since damage to a shared file spoils them all.
    """
    frozen = list(frozen)
    is_large = sum(variable.spec.bytes for variable in frozen) >= LARGE_BYTES
    return frozen if is_large or any(variable.spec.is_adapter for variable in frozen) else []


class _Writer:
    """One op that saves some variables, and further scalars whose dtypes are given by name."""

    def __init__(self, variables: Iterable[Variable], values: _Values, scalars: Mapping[str, Any]) -> None:
        self._prefix = v1.placeholder(tf.string, [])
        self._scalars = {name: v1.placeholder(dtype, []) for name, dtype in scalars.items()}
        entries = [(name, "", tensor) for name, tensor in self._scalars.items()]
        for variable in variables:
            for slice_spec, shards in _slices(variable):
                parts = [values[shard] for shard in shards]
                entries.append((variable.spec.name, slice_spec, tf.concat(parts, 0) if len(parts) > 1 else parts[0]))
        names, specs, tensors = map(list, zip(*entries, strict=True))
        self._save = tf.raw_ops.SaveV2(prefix=self._prefix, tensor_names=names, shape_and_slices=specs, tensors=tensors)

    def write(self, session: v1.Session, prefix: Path, scalars: Mapping[str, Any]) -> None:
        feed = {self._scalars[name]: value for name, value in scalars.items()}
        session.run(self._save, feed | {self._prefix: str(prefix)})


class _FrozenBundle:
    """A checkpoint of the frozen variables alone, whose data file all of a run's checkpoints share by hard link.

    Merged with a checkpoint of the other variables, it gives an ordinary one, which survives the pruning of the rest.
    """

    def __init__(self, variables: list[Variable], values: _Values) -> None:
        self._writer = _Writer(variables, values, {})
        self._names = {variable.spec.name for variable in variables}
        self._reusable = False
        self._parts, self._merged = v1.placeholder(tf.string, [2]), v1.placeholder(tf.string, [])
        self._merge = tf.raw_ops.MergeV2Checkpoints(
            checkpoint_prefixes=self._parts, destination_prefix=self._merged, delete_old_dirs=False
        )

    def note_restored(self, prefix: Path) -> None:
        """Trusts the stored bundle only if the restore has just read that very file. A copied run's is unchecked."""
        data, self._reusable = prefix.with_name(_BUNDLE_DATA), False
        with suppress(OSError, *read_errors()), readable_prefix(prefix.with_name(_BUNDLE)) as path:
            names = v1.train.NewCheckpointReader(path).get_variable_to_shape_map().keys()
            self._reusable = names == self._names and any(map(data.samefile, prefix.parent.glob(f"{prefix.name}.*")))

    def merge(self, session: v1.Session, home: Path, rest: Path, merged: Path) -> None:
        """Joins the frozen variables and the checkpoint `rest` into `merged`. The bundle is kept in `home`."""
        staging = merged.parent
        if not self._reusable or not self._link(home, staging):
            self._writer.write(session, staging / _BUNDLE, {})
            for name in (_BUNDLE_INDEX, _BUNDLE_DATA):
                (home / name).unlink(missing_ok=True)
            self._reusable = self._link(staging, home)
        session.run(self._merge, {self._parts: [str(staging / _BUNDLE), str(rest)], self._merged: str(merged)})

    @staticmethod
    def _link(source: Path, target: Path) -> bool:
        """False if the bundle is gone, or the file system has no hard links. The checkpoint then gets its own copy."""
        with suppress(FileNotFoundError), if_supported(HARD_LINKS, target):
            os.link(source / _BUNDLE_DATA, target / _BUNDLE_DATA)
            shutil.copyfile(source / _BUNDLE_INDEX, target / _BUNDLE_INDEX)
            return True
        (target / _BUNDLE_DATA).unlink(missing_ok=True)
        return False


def _slices(variable: Variable) -> list[tuple[str, list[Shard]]]:
    """The slices in which a variable is written and read: each one's slice spec ("" for all of it) and its shards."""
    # TensorFlow cannot read float16 in other slices than those that it was written in, nor as a whole.
    if len(variable.shards) == 1 or variable.spec.dtype == "float16":
        return [("", variable.shards)]
    shape = variable.spec.shape
    whole, other_axes = " ".join(map(str, shape)), ":-" * (len(shape) - 1)
    return [(f"{whole} {shard.start},{shard.shape[0]}{other_axes}", [shard]) for shard in variable.shards]


def _read_together(prefix: Tensor, variables: list[Variable]) -> dict[Variable, Tensor]:
    """The values of unpartitioned variables, from one op: it takes longer to build an op than to read most of them."""
    if not variables:
        return {}
    names, dtypes = [variable.spec.name for variable in variables], [variable.spec.dtype for variable in variables]
    values = tf.raw_ops.RestoreV2(prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), dtypes=dtypes)
    return dict(zip(variables, values, strict=True))


def _read_slices(prefix: Tensor, variable: Variable) -> Iterator[list[tuple[Shard, Tensor]]]:
    """For each slice of a variable, its shards with their values in the checkpoint at `prefix`."""
    name, dtype = variable.spec.name, tf.as_dtype(variable.spec.dtype)
    for spec, shards in _slices(variable):
        (value,) = tf.raw_ops.RestoreV2(prefix=prefix, tensor_names=[name], shape_and_slices=[spec], dtypes=[dtype])
        values = tf.split(value, [shard.shape[0] for shard in shards]) if len(shards) > 1 else [value]
        yield list(zip(shards, values, strict=True))


def _update_mean(shard: Shard, value: Tensor, count: Tensor) -> Tensor:
    """Turns a shard from the mean of `count - 1` values into the mean of those and `value`."""
    mean = shard.variable.read_value()
    # Arithmetic would change the bits of -0 and of infinity, even where all the values are the same.
    return shard.assign(tf.where(tf.equal(value, mean), mean, mean + (value - mean) / tf.cast(count, mean.dtype)))


def _reduce(variable: Variable, values: _Values, reduction: Callable[[Tensor], Tensor]) -> Tensor:
    """The sum of a reduction over the shards, each on its own device."""
    parts = []
    for shard in variable.shards:
        with v1.device(shard.variable.device):
            parts.append(reduction(values[shard]))
    return tf.add_n(parts) if len(parts) > 1 else parts[0]


@contextmanager
def _reading(prefix: Path) -> Iterator[str]:
    """Yields the prefix to give TensorFlow, and tells a damaged checkpoint from one that just cannot be read now."""
    errors: tuple[type[Exception], ...] = (MemoryError, *read_errors())
    with readable_prefix(prefix) as path:
        try:
            yield path
        except connection_errors():
            raise
        except errors as error:
            reason = error_reason(error).replace(path, str(prefix))
            if _shows_damage(error):
                raise DamagedCheckpoint(prefix, reason) from error
            raise UserError(
                f"the checkpoint {prefix} cannot be read now: {reason}\nNothing shows that it is damaged, so it is "
                "left as it is. Check the free memory and the access to its files, and run the same command."
            ) from error


def _shows_damage(error: Exception) -> bool:
    if type(error) in (tf.errors.OpError, IndexError, UnicodeDecodeError):
        # `NewCheckpointReader` drops the error's code, so only its text shows a fault of the system.
        return not str(error).endswith(tuple(f"; {os.strerror(n)}" for n in errno.errorcode if n != errno.ENOENT))
    return isinstance(error, tf.errors.DataLossError | tf.errors.OutOfRangeError | tf.errors.NotFoundError)
