"""Reads NumPy's .npy format. Nothing is ever unpickled."""

from io import BytesIO
from tokenize import TokenError
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from expframe.core import UserError

# NumPy reads a whole header before it checks its length.
_MAX_HEADER_BYTES = 10_000
# A header is parsed as a Python literal.
_PARSE_ERRORS = (ValueError, SyntaxError, TypeError, TokenError)


def is_npy(start: bytes) -> bool:
    return start.startswith(npy.MAGIC_PREFIX)


def read_array(stream: IO[bytes], origin: str) -> np.ndarray:
    """The array in a stream, which messages call `origin`."""
    # Given no more than `read`, NumPy fills the array block by block, from pipes and archives too.
    reader: Any = SimpleNamespace(read=stream.read)
    try:
        array = npy.read_array(reader, allow_pickle=False)
    except MemoryError as error:
        raise UserError(f"{origin} does not fit in memory: {error}.") from error
    except _PARSE_ERRORS as error:
        if "allow_pickle=False" in str(error):
            raise _pickle_error(origin) from error
        if "magic string" in str(error):
            raise UserError(f"{origin} is not an .npy file. Pickles are never loaded; use numpy.save.") from error
        raise UserError(f"{origin} is damaged or cut short: {error}. Save or fetch it again.") from error
    # A decompressor verifies its checksum only on reaching the end. A pipe might never end.
    if stream.seekable():
        stream.read(1)
    return array


def read_header(file: IO[bytes], origin: str) -> tuple[tuple[int, ...], bool, np.dtype[Any], int]:
    """For reading parts of an array: its shape, whether it is in Fortran order, its type and its first byte."""
    file.seek(0)
    head = BytesIO(file.read(_MAX_HEADER_BYTES))
    try:
        major, _ = npy.read_magic(head)
        shape, fortran_order, dtype = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(head)
    except _PARSE_ERRORS as error:
        raise UserError(f"{origin} has a damaged .npy header. Save or fetch it again.") from error
    if dtype.hasobject:
        raise _pickle_error(origin)
    return shape, fortran_order, dtype, head.tell()


def _pickle_error(origin: str) -> UserError:
    return UserError(
        f"{origin} holds Python objects: a pickle, which is never loaded because loading one can run any code. If you "
        "trust it, convert it yourself: np.load(PATH, allow_pickle=True), and np.save one array of a plain type, as "
        "with array.astype('float32') or array.astype(str)."
    )
