"""Recognises and loads a foreign model: a checkpoint with its .meta, a SavedModel, a frozen graph or Keras's file."""

from __future__ import annotations

import copy
import os
import re
import shutil
import tempfile
import weakref
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from expframe.core import UserError, explaining_unreadable, importing_tensorflow, listing, suggest, v1
from expframe.files.digests import sha256_of
from expframe.files.inputs import locate
from expframe.files.locations import parse_location
from expframe.graft import keras_files
from expframe.graft.graph import Graph, Proto
from expframe.graft.rewrites import inline_calls
from expframe.graft.unsigned import add_signatures
from expframe.sources.checkpoint_reader import CheckpointReader, find_prefix

_GRAPH_SUFFIXES = (".pb", ".pbtxt")
_SAVED_MODEL_STEMS = ("saved_model", "fingerprint", "keras_metadata")
_DEFAULT_SIGNATURES = ("serving_default", "__call__")
_MODEL_FILE = re.compile(r"(^checkpoint|\.(meta|index|pb|pbtxt)|-\d{5}-of-\d{5})$")
# A V1 checkpoint may have any name, but it ends in the magic number of a LevelDB table.
_TABLE_MAGIC = bytes.fromhex("57fb808b247547db")


class MissingGraphError(UserError):
    """The checkpoint has weights, but no .meta file."""


@dataclass(frozen=True)
class ForeignModel:
    """A loaded model in any of the formats, as a MetaGraph and the location of its checkpoint."""

    kind: str
    graph_file: Path
    meta: Proto
    checkpoint_path: str
    traced_layers: dict[str, str] = field(default_factory=dict)
    """The tensor that each layer of a Keras model gives, before calls are inlined."""

    def copy(self) -> ForeignModel:
        """To be edited in place of this model, before its `graph` is first used. It must not outlive this one."""
        return replace(self, meta=copy.deepcopy(self.meta))

    @cached_property
    def graph(self) -> Graph:
        """With TensorFlow 2's function calls inlined, so that graphs of both versions are cut and edited alike."""
        graph = Graph(self.meta.graph_def)
        inline_calls(graph)
        return graph

    @cached_property
    def layers(self) -> dict[str, str]:
        """The tensor in `graph` that each layer of a Keras model gives."""
        return {name: self.graph.resolve(tensor) for name, tensor in self.traced_layers.items()}

    @cached_property
    def checkpoint(self) -> CheckpointReader:
        return CheckpointReader(self.checkpoint_path)

    def checksums(self) -> dict[str, str]:
        """Of the graph, and of the checkpoint if that has been opened. A frozen graph has no checkpoint."""
        weights = {"weights_checksum": self.checkpoint.checksum()} if "checkpoint" in vars(self) else {}
        return {"checksum": f"sha256:{sha256_of(self.graph_file)}", **weights}

    @property
    def signature_names(self) -> list[str]:
        return sorted(name for name in self.meta.signature_def if not name.startswith("__saved_model"))

    @property
    def default_signature(self) -> str | None:
        names = self.signature_names
        return names[0] if len(names) == 1 else next((name for name in _DEFAULT_SIGNATURES if name in names), None)

    def describe_signatures(self) -> list[str]:
        """Their names, and the arguments of any that are traces of one function."""
        signatures = self.meta.signature_def
        return [f"{name} ({signatures[name].method_name})" if "@" in name else name for name in self.signature_names]

    def signature(self, name: str | None, side: str) -> dict[str, str]:
        """The tensors by key on one side, `inputs` or `outputs`, of this signature or of the default one."""
        names = self.signature_names
        if name is not None and name not in names:
            raise ValueError(f"{self.graph_file} has no signature {name}. {suggest(name, names)}")
        name = name or self.default_signature
        tensors = getattr(self.meta.signature_def[name], side) if name in names else {}
        return {key: info.name for key, info in sorted(tensors.items()) if info.name}

    def names(self, signature: str | None) -> dict[str, str]:
        """What users call the tensors whose names TensorFlow 2 or Keras made up: by their keys, or their layers."""
        if not self.layers and not self.meta.object_graph_def.nodes:
            return {}
        # A layer that does nothing in prediction, such as dropout, shares the tensor of the one before it.
        pairs = [*reversed(self.layers.items())]
        pairs += [pair for side in ("outputs", "inputs") for pair in self.signature(signature, side).items()]
        return {self.graph.resolve(tensor): name for name, tensor in pairs}


def is_model(location: str) -> bool:
    """Whether a location is a model, or a folder or file of one. This does not import TensorFlow."""
    parsed = parse_location(location)
    path = parsed.path
    try:
        if keras_files.is_keras_model(location):
            return True
        if parsed.is_url:
            return parsed.file_name.endswith(_GRAPH_SUFFIXES)
        if path.is_dir():
            return any(map(_is_model_file, path.iterdir()))
        return _is_model_file(path) if path.exists() else _is_checkpoint_prefix(path)
    except OSError:
        return False


def load_model(location: str) -> ForeignModel:
    """`location` is a model's folder, its prefix, or any of its files."""
    path = parse_location(location).path
    if not _is_checkpoint_prefix(path):
        if keras_files.is_keras_model(location):
            return _load_keras_model(location)
        path = locate(location)
    if not Path(f"{path}.meta").is_file() and (file := _find_saved_model(path)):
        return _load_saved_model(file)
    if path.is_dir() and not any(path.glob("*.meta")):
        graphs = sorted(file for file in path.iterdir() if file.suffix in _GRAPH_SUFFIXES)
        if len(graphs) > 1:
            raise UserError(f"{location} holds several graphs. Name one of: {listing(graphs)}.")
        path = graphs[0] if graphs else path
    if path.suffix in _GRAPH_SUFFIXES and path.is_file():
        meta = v1.MetaGraphDef(graph_def=_read_proto(path, v1.GraphDef(), "node"))
        return ForeignModel("GraphDef", path, meta, str(path.parent))
    prefix = find_prefix(str(path))
    file = _find_meta_file(prefix)
    return ForeignModel("checkpoint", file, _read_proto(file, v1.MetaGraphDef(), "graph_def"), prefix)


def _load_saved_model(file: Path) -> ForeignModel:
    model = ForeignModel("SavedModel", file, _read_serving_graph(file), str(file.parent))
    # One of TensorFlow 1 needs no signature, because its tensors can be named.
    if model.meta.object_graph_def.nodes and not model.signature_names:
        add_signatures(model.meta, model.checkpoint)
        if not model.signature_names:
            weights = listing(name for name in model.checkpoint.shapes if not name.startswith("_"))
            raise UserError(
                f"{file.parent} has no signature, and no function of dense tensors to make one from. Save it again "
                "from its own code, with tf.saved_model.save(model, FOLDER, signatures=...), or load its weights "
                f"with init.checkpoint. They are: {weights}."
            )
    return model


def _load_keras_model(location: str) -> ForeignModel:
    path, folder = locate(location), Path(tempfile.mkdtemp(prefix="expframe-keras-"))
    prefix = str(folder / keras_files.PREFIX)
    try:
        layers = keras_files.convert(location, folder)
        meta = v1.MetaGraphDef.FromString(Path(f"{prefix}.meta").read_bytes())
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    file = path / keras_files.CONFIG if path.is_dir() else path
    model = ForeignModel(f"model of {meta.meta_info_def.meta_graph_version}", file, meta, prefix, layers)
    # The weights are read only when the session starts.
    weakref.finalize(model, shutil.rmtree, folder, ignore_errors=True)
    return model


def _is_checkpoint_prefix(path: Path) -> bool:
    return Path(f"{path}.meta").is_file() or Path(f"{path}.index").is_file()


def _is_model_file(path: Path) -> bool:
    if not path.is_file():
        return False
    if _MODEL_FILE.search(path.name):
        return True
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(_TABLE_MAGIC)))
        return file.read() == _TABLE_MAGIC


def _find_saved_model(path: Path) -> Path | None:
    """The graph file of the SavedModel that a path is, or is a part of."""
    folder = path if path.is_dir() else path.parent
    if folder.name in ("variables", "assets"):
        folder = folder.parent
    elif path.suffix in (".meta", *_GRAPH_SUFFIXES) and path.stem not in _SAVED_MODEL_STEMS:
        return None
    return next(filter(Path.is_file, (folder / f"saved_model{suffix}" for suffix in _GRAPH_SUFFIXES)), None)


def _find_meta_file(prefix: str) -> Path:
    own = Path(f"{prefix}.meta")
    # Many programs write the graph only once, with their first step.
    stem = own.name.removesuffix(".meta").rstrip("0123456789").removesuffix("-")
    for file in (own, *sorted(own.parent.glob("*.meta"))):
        if (file == own or file.stem.rstrip("0123456789").removesuffix("-") == stem) and file.is_file():
            return file
    CheckpointReader(prefix)  # Raises a better error if this is no checkpoint at all.
    raise MissingGraphError(
        f"{prefix} has weights but no graph: there is no {own.name} beside it. Build the model from components, "
        "and fill them with init.checkpoint."
    )


def _read_serving_graph(file: Path) -> Proto:
    with importing_tensorflow():
        from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    graphs = _read_proto(file, SavedModel(), "meta_graphs").meta_graphs
    return min(graphs, key=lambda meta: ("serve" not in meta.meta_info_def.tags, len(meta.meta_info_def.tags)))


def _read_proto(file: Path, message: Proto, required_field: str) -> Proto:
    with explaining_unreadable(file):
        content = file.read_bytes()
    try:
        if file.suffix == ".pbtxt" or content.startswith((b"node {", b"meta_info_def {")):
            text_format.Parse(content.decode(), message)
        else:
            message.ParseFromString(content)
    except (DecodeError, text_format.ParseError, UnicodeDecodeError):
        message.Clear()
    if required_field not in (present.name for present, _ in message.ListFields()):
        raise UserError(f"{file} is damaged, or is not a TensorFlow {type(message).__name__}. Download it again.")
    return message
