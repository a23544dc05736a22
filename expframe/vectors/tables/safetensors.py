"""safetensors: the length of a JSON header, the header, and the bytes of the tensors that it places.

The library of that name gives NumPy no bfloat16, and hands out rows only through a memory map.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

from expframe.core.errors import UserError
from expframe.vectors.limits import LONGEST_TENSOR_INDEX
from expframe.vectors.matrix import BFLOAT16, Layout, Matrix

_DTYPES: dict[str, np.dtype[Any]] = {
    "F64": np.dtype("<f8"),
    "F32": np.dtype("<f4"),
    "F16": np.dtype("<f2"),
    "BF16": BFLOAT16,
}


def recognise(start: bytes) -> bool:
    return start[4:10] == b'\0\0\0\0{"'


def read_header(path: Path) -> tuple[dict[str, Any], int]:
    """The entry of each tensor, and the offset from which their places are counted."""
    with path.open("rb") as file:
        start = file.read(10)
        size = int.from_bytes(start[:8], "little")
        if not recognise(start) or not 2 <= size <= LONGEST_TENSOR_INDEX:
            raise UserError(f"{path} is not a safetensors file. If it is a Git LFS pointer, run `git lfs pull`.")
        entries = json.loads(start[8:] + file.read(size - 2))
    entries.pop("__metadata__", None)
    return entries, 8 + size


def open_matrix(location: str, path: Path, name: str) -> Matrix:
    entries, start = read_header(path)
    dtype, shape, (begin, end) = entries[name]["dtype"], entries[name]["shape"], entries[name]["data_offsets"]
    if dtype not in _DTYPES or len(shape) != 2:
        raise UserError(
            f"{location}: {name} is {dtype} with shape {shape}, and a token table is a matrix of "
            f"{', '.join(_DTYPES)}. If the model is quantized, name the one that it was made from."
        )
    layout = Layout(int(shape[0]), int(shape[1]), _DTYPES[dtype], start + int(begin))
    if begin < 0 or layout.end != start + end:
        raise ValueError(f"the place of {name} does not fit its shape")
    with path.open("rb") as file:
        layout.check(str(path), file)
        return Matrix(location, file, layout)
