"""Reads NumPy's .npy and .npz files."""

import zipfile
import zlib
from typing import IO

import numpy as np

from expframe.core import UserError, listing, suggest
from expframe.data.readers.base import ArrayReader, InputFile, StoredArrays, index_of
from expframe.files.inputs import locate
from expframe.files.locations import parse_location
from expframe.files.npy import is_npy, read_array

_SUFFIX = ".npy"


class NpyReader(ArrayReader):
    """One array, which is one field."""

    description = "a NumPy array"

    def recognise(self, file: InputFile) -> bool:
        return is_npy(file.start)

    def arrays(self, file: InputFile) -> StoredArrays:
        if len(file.fields) > 1:
            raise UserError(
                f"{file.location} is one array, and the fields are {listing(file.fields)}. "
                f"Save them together with numpy.savez{'' if file.predicting else ', or name a file for each'}."
            )
        return StoredArrays({name: _load(file.stream, file.location) for name in file.fields})


class NpzReader(ArrayReader):
    """A zip of named arrays, among which each field's `column` chooses."""

    description = "an archive of NumPy arrays"

    def recognise(self, file: InputFile) -> bool:
        if parse_location(file.location).member is not None or not (path := locate(file.location)).is_file():
            return False
        try:
            with zipfile.ZipFile(path) as archive:
                names = archive.namelist()
        except (OSError, zipfile.BadZipFile):
            return False  # Whatever is wrong is reported when the next reader opens the file.
        return bool(names) and all(name.endswith(_SUFFIX) for name in names)

    def arrays(self, file: InputFile) -> StoredArrays:
        try:
            with zipfile.ZipFile(locate(file.location)) as archive:
                names = [name.removesuffix(_SUFFIX) for name in archive.namelist()]
                chosen = {field: _choose_array(field, names, file) for field in file.fields}
                file.describe(self.description, names=list(chosen.values()))
                arrays = {}
                for name in dict.fromkeys(chosen.values()):
                    with archive.open(name + _SUFFIX) as member:
                        arrays[name] = _load(member, f"{file.location}, array {name}")
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise UserError(f"{file.location} is damaged: {error}. Save or fetch it again.") from error
        return StoredArrays({field: arrays[name] for field, name in chosen.items()})


def _choose_array(field: str, names: list[str], file: InputFile) -> str:
    column = file.columns[field]
    if isinstance(column, int):
        index = index_of(column, len(names))
    elif (index := file.find_column(column, names)) is None:
        # Keras's data sets hold all splits in one file, as x_train and x_test.
        index = file.find_column(f"{column}_{file.request.split}", names)
    if index is None and not len(names) == len(file.fields) == 1:
        raise UserError(
            f"{file.location} has no array {column}. {suggest(str(column), names)} "
            f"Name the right one in data.fields.{field}.column."
        )
    return names[index or 0]


def _load(stream: IO[bytes], origin: str) -> tuple[np.ndarray, str]:
    values = read_array(stream, origin)
    if not values.ndim:
        raise UserError(f"{origin} is a single value, where a row for each example is needed.")
    return values, origin
