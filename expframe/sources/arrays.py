"""Fills variables from .npy files."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial

import numpy as np

from expframe.config.model import InitConfig
from expframe.core.console import format_shape
from expframe.core.errors import UserError, suggest
from expframe.data.vocabulary import Vocabulary
from expframe.files.inputs import checksum, open_input
from expframe.files.locations import display_name
from expframe.files.npy import read_array
from expframe.files.text import read_word_list
from expframe.sources.base import Blocks, VariableSpec, WeightAssignment, WeightSource
from expframe.sources.rows import align_rows, gather_rows
from expframe.vectors.store import VectorStore, open_vectors


class Arrays(WeightSource):
    """An .npy file for each of some variables, as saved from any framework."""

    setting = "arrays"

    @classmethod
    def locations(cls, init: InitConfig) -> dict[str, str]:
        return super().locations(init) | {f"arrays.{name}": location for name, location in init.arrays.items()}

    @cached_property
    def _table(self) -> Callable[[str], VectorStore]:
        """Opens each file once. A table may be of any size, so it is read a block at a time, as vectors are."""
        return cache(open_vectors)

    def shape(self, local_name: str, vocabulary: Vocabulary | None) -> Sequence[int] | None:
        if local_name not in self.init.arrays:
            return None
        store = self._table(self.init.arrays[local_name])
        return store.count, store.width

    def supply(self, variables: list[VariableSpec]) -> WeightAssignment:
        known = {variable.local_name: variable for variable in variables}
        for name in self.init.arrays:
            if name not in known:
                raise UserError(f"{self.key}: there is no variable {name}. {suggest(name, known)}")
        files = self.init.arrays
        record = {
            "kind": "arrays",
            "checksums": {
                file: self._table(file).checksum if known[name].is_table else f"sha256:{checksum(file)}"
                for name, file in files.items()
            },
            "summary": f"from {', '.join(map(display_name, files.values()))}",
        }
        return WeightAssignment(
            {known[name].name: self._weights(known[name], file) for name, file in files.items()}, record
        )

    def _weights(self, spec: VariableSpec, file: str) -> Callable[[], Blocks]:
        key, word_list = f"{self.key}.{spec.local_name}", self.init.word_list
        words = read_word_list(word_list, self.init.encoding) if word_list and spec.vocabulary else None
        if spec.is_table:
            store = self._table(file)
            rows = align_rows(spec, (store.count, store.width), words, key, file)
            return partial(gather_rows, spec, store.take, rows, self.seed)
        array = _read(file, key)
        if spec.vocabulary is not None:
            return partial(
                gather_rows, spec, array.__getitem__, align_rows(spec, array.shape, words, key, file), self.seed
            )
        # A state is often saved with a batch axis of one.
        if np.squeeze(array).shape != tuple(size for size in spec.shape if size != 1):
            raise UserError(
                f"{key}: {spec.name} is {format_shape(spec.shape)}, and {file} is {format_shape(array.shape)}."
            )
        return lambda: iter([array.reshape(spec.shape)])


def _read(file: str, key: str) -> np.ndarray:
    with open_input(file) as stream:
        array = read_array(stream, f"{key}: {file}")
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise UserError(f"{key}: {file} holds values that are not finite numbers.")
    return array
