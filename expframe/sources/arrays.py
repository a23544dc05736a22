"""Fills variables from .npy files."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial

import numpy as np

from expframe.config.model import InitConfig
from expframe.core import UserError, suggest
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
        return self._table(self.init.arrays[local_name]).shape if local_name in self.init.arrays else None

    def supply(self, variables: list[VariableSpec]) -> WeightAssignment:
        known, files = {variable.local_name: variable for variable in variables}, self.init.arrays
        weights, checksums = {}, {}
        for name, file in files.items():
            if (spec := known.get(name)) is None:
                raise UserError(f"{self.key}: there is no variable {name}. {suggest(name, known)}")
            checksums[file] = self._table(file).checksum if spec.is_table else f"sha256:{checksum(file)}"
            weights[spec.name] = self._weights(spec, file)
        summary = f"from {', '.join(map(display_name, files.values()))}"
        return WeightAssignment(weights, {"kind": "arrays", "checksums": checksums, "summary": summary})

    def _weights(self, spec: VariableSpec, file: str) -> Callable[[], Blocks]:
        key, word_list = f"{self.key}.{spec.local_name}", self.init.word_list
        words = read_word_list(word_list, self.init.encoding) if word_list and spec.vocabulary else None
        if spec.is_table:
            store = self._table(file)
            rows = align_rows(spec, store.shape, words, key, file)
            return partial(gather_rows, spec, store.take, rows, self.seed)
        with open_input(file) as stream:
            array = read_array(stream, f"{key}: {file}")
        if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
            raise UserError(f"{key}: {file} holds values that are not finite numbers.")
        if spec.vocabulary is not None:
            rows = align_rows(spec, array.shape, words, key, file)
            return partial(gather_rows, spec, array.__getitem__, rows, self.seed)
        # A state is often saved with a batch axis of one.
        if np.squeeze(array).shape != tuple(size for size in spec.shape if size != 1):
            raise spec.shape_error(key, file, array.shape)
        return lambda: iter([array.reshape(spec.shape)])
