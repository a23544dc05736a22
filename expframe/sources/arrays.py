"""Fills variables from .npy files."""

import io
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from expframe.config.model import InitConfig
from expframe.core.console import format_shape
from expframe.core.errors import UserError, suggest
from expframe.data.vocabulary import Vocabulary
from expframe.files.inputs import checksum, open_input
from expframe.files.locations import display_name
from expframe.sources.base import Blocks, VariableSpec, WeightAssignment
from expframe.sources.rows import align_rows, gather, read_word_list
from expframe.vectors.store import open_vectors


class Arrays:
    def __init__(self, component: str, init: InitConfig, seed: int) -> None:
        self._key = f"model.{component}.init.arrays"
        self._init = init
        self._seed = seed
        # A table may be of any size, so it is read a block at a time, as vectors are.
        self._table = cache(open_vectors)

    def shape(self, local_name: str, vocabulary: Vocabulary | None) -> Sequence[int] | None:
        if local_name not in self._init.arrays:
            return None
        store = self._table(self._init.arrays[local_name])
        return store.count, store.width

    def supply(self, variables: list[VariableSpec]) -> WeightAssignment:
        known = {variable.local_name: variable for variable in variables}
        for name in self._init.arrays:
            if name not in known:
                raise UserError(f"{self._key}: there is no variable {name}. {suggest(name, known)}")
        files = self._init.arrays
        record = {
            "kind": "arrays",
            "checksums": {
                file: self._table(file).checksum if known[name].is_table else f"sha256:{checksum(file)}"
                for name, file in files.items()
            },
            "summary": f"from {', '.join(map(display_name, files.values()))}",
        }
        return WeightAssignment(
            {known[name].name: self._values(known[name], file) for name, file in files.items()}, record
        )

    def _values(self, spec: VariableSpec, file: str) -> Callable[[], Blocks]:
        key, word_list = f"{self._key}.{spec.local_name}", self._init.word_list
        words = read_word_list(word_list, self._init.encoding) if word_list and spec.vocabulary else None
        if spec.is_table:
            store = self._table(file)
            rows = align_rows(spec, (store.count, store.width), words, key, file)
            return partial(gather, spec, store.take, rows, self._seed)
        array = _read(file, key)
        if spec.vocabulary is not None:
            return partial(gather, spec, array.__getitem__, align_rows(spec, array.shape, words, key, file), self._seed)
        # A state is often saved with a batch axis of one.
        if np.squeeze(array).shape != tuple(size for size in spec.shape if size != 1):
            raise UserError(
                f"{key}: {spec.name} is {format_shape(spec.shape)}, and {file} is {format_shape(array.shape)}."
            )
        return lambda: iter([array.reshape(spec.shape)])


def _read(file: str, key: str) -> np.ndarray:
    with open_input(file) as stream:
        try:
            array = np.lib.format.read_array(io.BytesIO(stream.read()), allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise UserError(
                f"{key}: {file} is not an .npy file of numbers ({error}). Pickles are never loaded; "
                "write the array with numpy.save."
            ) from error
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise UserError(f"{key}: {file} holds values that are not finite numbers.")
    return array
