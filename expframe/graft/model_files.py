"""Tells a TensorFlow model by its files, without importing TensorFlow."""

import os
import re
from pathlib import Path

from expframe.files.locations import parse

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
GRAPH_SUFFIXES = (".pb", ".pbtxt")

_MODEL_FILE = re.compile(r"(^checkpoint|\.(meta|index|pb|pbtxt)|-\d{5}-of-\d{5})$")
# A checkpoint of the first format may be called anything, and ends in the mark of a LevelDB table.
_TABLE_MARK = bytes.fromhex("57fb808b247547db")


def is_model(location: str) -> bool:
    """Whether a location is a checkpoint, a SavedModel or a graph, or a folder or file of one."""
    parsed = parse(location)
    if parsed.is_url:
        return parsed.file_name.endswith(GRAPH_SUFFIXES)
    path = parsed.path
    try:
        if path.is_dir():
            return any(map(_is_model_file, path.iterdir()))
        return _is_model_file(path) if path.exists() else Path(f"{path}.index").is_file() or has_meta(path)
    except OSError:
        return False


def has_meta(prefix: Path) -> bool:
    return Path(f"{prefix}.meta").is_file()


def saved_model_file(path: Path) -> Path | None:
    """The graph of the SavedModel that a path is, or is a part of."""
    folder = path if path.is_dir() else path.parent
    if folder.name in ("variables", "assets"):
        folder = folder.parent
    elif path.suffix in (".meta", *GRAPH_SUFFIXES) and path.stem not in (
        "saved_model",
        "fingerprint",
        "keras_metadata",
    ):
        return None
    return next((folder / name for name in SAVED_MODEL_FILES if (folder / name).is_file()), None)


def _is_model_file(path: Path) -> bool:
    if not path.is_file():
        return False
    if _MODEL_FILE.search(path.name):
        return True
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(_TABLE_MARK)))
        return file.read() == _TABLE_MARK
