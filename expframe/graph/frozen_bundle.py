"""Stores large frozen variables once a run, and hard-links them into each checkpoint."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from expframe.core.tensorflow import tf, v1
from expframe.graph.variables import Variable
from expframe.graph.writer import Writer
from expframe.pretrained.checkpoints import read_errors

LARGE_BYTES = 1 << 24

_NAME = "frozen"
_DATA = f"{_NAME}.data-00000-of-00001"
_INDEX = f"{_NAME}.index"


def large(variables: Iterable[Variable]) -> list[Variable]:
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
