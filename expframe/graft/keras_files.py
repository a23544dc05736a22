"""Recognises Keras's model files, and has them converted to a graph and a checkpoint.

Keras runs in a process of its own. It needs eager mode, chooses its backend once for a process, and keeps global
state, and none of that should depend on the user's program or change it.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from expframe.core import UserError, explaining_full_disk, explaining_unreadable, listing, python_command, warn
from expframe.files.inputs import Bundle, locate, open_file_or_bundle
from expframe.files.locations import display_name, parse_location

CONFIG, WEIGHTS = "config.json", "model.weights.h5"
"""The members of a .keras file, which Keras can also save as a folder."""
PREFIX, FACTS, REFUSAL = "model", "facts.json", "refusal.txt"
"""What a conversion writes: a checkpoint with its .meta and facts about the layers, or else why it cannot."""

_NAME = re.compile(r"\.(keras|h5|hdf5)(\.(gz|bz2|xz|zip))?\Z", re.IGNORECASE)
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"


def is_keras_model(location: str) -> bool:
    """By its name or its first bytes. This fetches nothing."""
    parsed = parse_location(location)
    if not parsed.is_url and parsed.path.is_dir():
        return all((parsed.path / name).is_file() for name in (CONFIG, WEIGHTS))
    if _NAME.search(display_name(location)):
        return True
    if parsed.is_url or not parsed.path.is_file():
        return False
    with explaining_unreadable(location), parsed.path.open("rb") as file:
        return file.read(len(_HDF5_MAGIC)) == _HDF5_MAGIC


def convert(location: str, folder: Path) -> dict[str, str]:
    """Writes the model's graph and weights into an empty folder, and returns the tensor that each layer gives."""
    source = locate(location)
    copy = None if source.is_dir() else _unpack(location, folder)
    # For advice on loading the model by hand. Keras takes neither a URL nor an archive.
    by_hand = str(source) if parse_location(location).member is None else display_name(location)
    _run_converter([str(copy or source), str(folder), location, by_hand], folder)
    if (folder / REFUSAL).exists():
        raise UserError((folder / REFUSAL).read_text("utf-8"))
    if copy:
        copy.unlink()
    facts = json.loads((folder / FACTS).read_bytes())
    if forced := facts["always_training"]:
        warn(
            f"{display_name(location)} calls {listing(forced)} with training=True. A graft always runs in inference "
            "mode, so its outputs can differ from Keras's."
        )
    if vectorizers := facts["vectorizers"]:
        warn(
            f"a graft of {display_name(location)} begins after {listing(vectorizers)}, and takes its ids. Keras "
            "cleans a text first, by default to lower case without punctuation, and a text field does not. For "
            "Keras's own results, save the ids that this layer gives, and read them as a field of kind array."
        )
    return facts["layers"]


def _unpack(location: str, folder: Path) -> Path:
    """Copies the model to a name that shows its format, as Keras goes by that. Keras 2 wrote HDF5 under any name."""
    with open_file_or_bundle(location) as content:
        if isinstance(content, Bundle):
            if content.archive is None or not {CONFIG, WEIGHTS} <= content.members.keys():
                raise content.refusal
            stream, copy = content.archive, folder / "source.keras"
            stream.seek(0)
        elif content.peek(len(_HDF5_MAGIC)).startswith(_HDF5_MAGIC):
            stream, copy = content, folder / "source.h5"
        else:
            raise UserError(f"{location} is damaged, or is not a Keras model. Download or save it again.")
        with explaining_full_disk(folder), copy.open("wb") as file:
            shutil.copyfileobj(stream, file)
    return copy


def _run_converter(arguments: list[str], folder: Path) -> None:
    settings = {
        "KERAS_BACKEND": "tensorflow",
        # So that the user's keras.json is neither read nor created.
        "KERAS_HOME": str(folder),
        # On a GPU, Keras would build its recurrent layers from ops that run nowhere else.
        "CUDA_VISIBLE_DEVICES": "-1",
        "PYTHONPATH": os.pathsep.join(sys.path),
        "PYTHONSAFEPATH": "1",
    }
    command = python_command("-m", "expframe.graft.keras_converter", *arguments)
    result = subprocess.run(command, env=os.environ | settings, stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode:
        last_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UserError(
            f"the process in which Keras loads the model ended with status {result.returncode}. {last_line}"
        )
