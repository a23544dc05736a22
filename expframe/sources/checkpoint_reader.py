"""Finds and reads other people's TensorFlow checkpoints, however they are named."""

import hashlib
import os
import re
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from expframe.core import UserError, listing, tf, v1
from expframe.files.inputs import locate

_SUFFIX = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")
_V1_SHARD = re.compile(r"-\d{5}-of-\d{5}$")
_WILDCARD = re.compile(r"[*?[]" if os.name == "nt" else r"[*?[\\]")


def is_pattern(path: str | Path) -> bool:
    """Whether TensorFlow would find wildcards in this path."""
    return bool(_WILDCARD.search(str(path)))


@contextmanager
def readable_prefix(prefix: str | Path) -> Iterator[str]:
    """A prefix by which TensorFlow can read this checkpoint, wherever it is.

    TensorFlow first matches a prefix as a glob pattern and then opens it as a path, so no escaping serves both. A
    checkpoint with wildcards in its path is therefore read through temporary links to its files.
    """
    if not is_pattern(prefix):
        yield str(prefix)
        return
    folder, name = _split(str(prefix))
    with TemporaryDirectory(prefix="expframe-") as links:
        alias = f"{links}/{_WILDCARD.sub('_', name)}"
        for file in folder.iterdir():
            if file.name.startswith(name):
                Path(alias + file.name.removeprefix(name)).symlink_to(file.absolute())
        yield alias


def read_errors() -> tuple[type[Exception], ...]:
    """What TensorFlow raises on a file that is no checkpoint, or a damaged one."""
    return tf.errors.OpError, ValueError, IndexError, RuntimeError


class CheckpointReader:
    """Reads a V1 or V2 checkpoint, or a SavedModel's, given its folder, its prefix or any of its files."""

    def __init__(self, location: str) -> None:
        self.prefix = find_prefix(location)
        # TensorFlow opens each data file when it first needs it, so any links must last as long as the reader.
        links = ExitStack()
        weakref.finalize(self, links.close)
        try:
            self._reader = v1.train.NewCheckpointReader(self._file_pattern(links))
        except read_errors() as error:
            raise UserError(f"{self.prefix} cannot be read as a TensorFlow checkpoint: {error}") from error
        self.shapes: dict[str, list[int]] = dict(sorted(self._reader.get_variable_to_shape_map().items()))
        self.dtypes = {name: dtype.name for name, dtype in self._reader.get_variable_to_dtype_map().items()}

    def read(self, name: str) -> np.ndarray:
        try:
            return np.asarray(self._reader.get_tensor(name))
        except read_errors() as error:
            raise UserError(
                f"{name} cannot be read from {self.prefix}, which is damaged or incomplete: {error}"
            ) from error

    def checksum(self) -> str:
        """Of the index, which holds a checksum of every tensor; or of the whole of an old single file."""
        index = Path(f"{self.prefix}.index")
        files = [index] if index.is_file() else _v1_files(self.prefix)
        return f"sha256:{hashlib.sha256(b''.join(file.read_bytes() for file in files)).hexdigest()}"

    def _file_pattern(self, links: ExitStack) -> str:
        """What TensorFlow's reader must be given, for either format."""
        missing, (folder, name) = f"the weights of {self.prefix} are missing", _split(self.prefix)
        if (folder / f"{name}.index").is_file():
            if not any(file.name.startswith(f"{name}.data-") for file in folder.iterdir()):
                raise UserError(f"{missing}: there is no {name}.data-* beside its index.")
            return links.enter_context(readable_prefix(self.prefix))
        if not (files := _v1_files(self.prefix)):
            raise UserError(f"{missing}: there is no .index and no data beside its graph.")
        if len(files) == 1:
            return links.enter_context(readable_prefix(files[0]))
        return links.enter_context(readable_prefix(self.prefix)) + "-?????-of-?????"


def find_prefix(location: str) -> str:
    """What a checkpoint's files are called without their suffixes. It is text, because it may end in a slash."""
    path = Path(location).expanduser()
    if not path.is_dir() and any(Path(f"{path}{suffix}").is_file() for suffix in (".index", ".meta")):
        return str(path)
    path = locate(location)
    if path.name in ("checkpoint", "saved_model.pb", "saved_model.pbtxt") and path.is_file():
        path = path.parent
    if not path.is_dir():
        return _SUFFIX.sub("", str(path)) if _SUFFIX.search(path.name) else _V1_SHARD.sub("", str(path))
    for inner in (path / "variables", path):
        if (inner / "variables.index").is_file():
            return str(inner / "variables")
    names = sorted({_SUFFIX.sub("", file.name) for file in path.iterdir() if file.name.endswith((".index", ".meta"))})
    names = names or sorted({_V1_SHARD.sub("", file.name) for file in path.iterdir() if _V1_SHARD.search(file.name)})
    if not names:
        files = listing(sorted(file.name for file in path.iterdir()))
        raise UserError(f"{location} holds no TensorFlow checkpoint. Its files are: {files}.")
    return f"{path}/{_newest_checkpoint(path, names)}"


def _newest_checkpoint(folder: Path, names: list[str]) -> str:
    """The state file often names its author's folder or a step that was not shipped, so only its last name counts."""
    state = folder / "checkpoint"
    text = state.read_text(errors="replace") if state.is_file() else ""
    named = re.search(r'^model_checkpoint_path:\s*"(?:.*[/\\])?(.*)"', text, re.MULTILINE)
    if named and named[1] in names:
        return named[1]
    names = [name for name in names if name] or names
    if len({re.sub(r"\d+$", "", name) for name in names}) > 1:
        raise UserError(f"{folder} holds several checkpoints. Name one of: {listing(folder / name for name in names)}.")
    return max(names, key=lambda name: (len(name), name))


def _split(prefix: str) -> tuple[Path, str]:
    index = Path(f"{prefix}.index")
    return index.parent, index.name.removesuffix(".index")


def _v1_files(prefix: str) -> list[Path]:
    folder, name = _split(prefix)
    return sorted(file for file in folder.iterdir() if file.is_file() and _V1_SHARD.sub("", file.name) == name)
