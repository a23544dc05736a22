"""Reads .npy and .npz files. Nothing is ever unpickled."""

import io
import zipfile
import zlib
from tokenize import TokenError
from types import SimpleNamespace
from typing import IO, Any, NamedTuple, cast

import numpy as np

from expframe.core.errors import UserError, listing, suggest
from expframe.data.readers.base import Request
from expframe.files.inputs import locate
from expframe.files.locations import parse

_SUFFIX = ".npy"


class Stored(NamedTuple):
    """An array with a row for each example."""

    values: np.ndarray
    origin: str


def is_npy(stream: IO[bytes]) -> bool:
    return cast(io.BufferedReader, stream).peek(8).startswith(np.lib.format.MAGIC_PREFIX)


def is_npz(location: str) -> bool:
    if parse(location).member is not None or not (path := locate(location)).is_file():
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False  # Whatever is wrong is reported when the file is opened as any other.
    return bool(names) and all(name.endswith(_SUFFIX) for name in names)


def read_npy(stream: IO[bytes], request: Request) -> dict[str, Stored]:
    if len(request.fields) > 1:
        raise UserError(
            f"{request.location} is one array, and the fields are {listing(request.fields)}. "
            f"Save them together with numpy.savez{'' if request.predicting else ', or name a file for each'}."
        )
    return {name: _load(stream, request.location) for name in request.fields}


def read_npz(request: Request) -> dict[str, Stored]:
    try:
        with zipfile.ZipFile(locate(request.location)) as archive:
            names = [name.removesuffix(_SUFFIX) for name in archive.namelist()]
            chosen = {field: _choose(field, names, request) for field in request.fields}
            arrays = {}
            for name in dict.fromkeys(chosen.values()):
                with archive.open(name + _SUFFIX) as member:
                    arrays[name] = _load(member, f"{request.location}, array {name}")
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UserError(f"{request.location} is damaged: {error}. Save or fetch it again.") from error
    return {field: arrays[name] for field, name in chosen.items()}


def _choose(field: str, names: list[str], request: Request) -> str:
    column = request.columns[field]
    if isinstance(column, int):
        place = column - 1 if column <= len(names) else None
    elif (place := request.find(column, names)) is None:
        # Keras's data sets hold all splits in one file, as x_train and x_test.
        place = request.find(f"{column}_{request.split}", names)
    if place is None and not len(names) == len(request.fields) == 1:
        raise UserError(
            f"{request.location} has no array {column}. {suggest(str(column), names)} "
            f"Name the right one in data.fields.{field}.column."
        )
    return names[place or 0]


def _load(stream: IO[bytes], origin: str) -> Stored:
    # Given no more than `read`, NumPy fills the array block by block, from pipes and archives too.
    source: Any = SimpleNamespace(read=stream.read)
    try:
        values = np.lib.format.read_array(source, allow_pickle=False)
    except MemoryError as error:
        raise UserError(f"{origin} does not fit in memory: {error}.") from error
    except (ValueError, TokenError) as error:
        if "allow_pickle" in str(error):
            raise UserError(
                f"{origin} holds Python objects, and unpickling them could run any code. "
                "Save numbers or strings of one shape, as with array.astype('float32') or array.astype(str)."
            ) from error
        raise UserError(f"{origin} is damaged or cut short: {error}. Save or fetch it again.") from error
    if not values.ndim:
        raise UserError(f"{origin} is a single value, where a row for each example is needed.")
    return Stored(values, origin)
