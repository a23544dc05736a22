"""A model's weights, in one safetensors file or in shards."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np

from expframe.core import UserError
from expframe.huggingface.model_files import ModelFiles

WEIGHTS = "model.safetensors"

_INDEX = f"{WEIGHTS}.index.json"
_FLOATS = ("F64", "F32", "F16", "BF16")
_ROWS_COMPARED = 16
# Buffers, which are computed and not learned.
_NO_WEIGHTS = re.compile(r".*\b(position_ids|token_type_ids|inv_freq|version|attn\.(masked_)?bias)")


@dataclass(frozen=True)
class StoredTensor:
    """A tensor that has not been read yet. `key` is its name in the file."""

    file: Path
    key: str
    shape: tuple[int, ...]
    dtype: str

    def read(self, rows: range | None = None) -> np.ndarray:
        """All of it or some rows, as float32."""
        from safetensors import safe_open

        import_module("ml_dtypes")  # It teaches NumPy bfloat16.
        with safe_open(self.file, "numpy") as file:
            values = file.get_tensor(self.key) if rows is None else file.get_slice(self.key)[rows.start : rows.stop]
        return np.asarray(values, np.float32)

    def begins_like(self, other: "StoredTensor") -> bool:
        """Whether two tables are alike in shape and in their first rows, as copies are."""
        rows = range(min(_ROWS_COMPARED, *self.shape[:1]))
        return self.shape == other.shape and np.array_equal(self.read(rows), other.read(rows))

    @property
    def is_float(self) -> bool:
        return self.dtype in _FLOATS


def list_tensors(files: ModelFiles, folder: str = "") -> list[StoredTensor]:
    return [tensor for tensor in _read_headers(files, folder) if not _NO_WEIGHTS.fullmatch(tensor.key)]


def _read_headers(files: ModelFiles, folder: str) -> Iterable[StoredTensor]:
    from safetensors import SafetensorError, safe_open

    if (found := files.find(folder + WEIGHTS, folder + _INDEX)) is None:
        raise UserError(
            f"{files.location} has no {folder}{WEIGHTS}. A pytorch_model.bin is a pickle, which can run code and is "
            "never loaded. If you trust it, convert it with AutoModel.from_pretrained(NAME).save_pretrained(FOLDER)."
        )
    names = [WEIGHTS]
    if found.name == _INDEX:
        with files.explaining_damage(_INDEX):
            names = sorted(set(map(str, files.json(folder + _INDEX)["weight_map"].values())))
    for name in names:
        path = files.require(folder + name)
        try:
            with files.explaining_damage(name), safe_open(path, "numpy") as file:
                slices = {key: file.get_slice(key) for key in file.keys()}  # noqa: SIM118 (it is no dict)
        except SafetensorError as error:
            raise UserError(
                f"{folder}{name} of {files.location} is damaged ({error}). Its download may have been cut short. If "
                "it is a Git LFS pointer, run `git lfs pull`."
            ) from error
        yield from (StoredTensor(path, key, tuple(part.get_shape()), part.get_dtype()) for key, part in slices.items())
