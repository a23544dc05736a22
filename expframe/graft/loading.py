"""Reads a checkpoint's .meta, a SavedModel or a frozen graph into one form."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from expframe.core.errors import UserError, listing, suggest
from expframe.core.tensorflow import v1
from expframe.files.digests import sha256_of
from expframe.files.inputs import locate, unreadable
from expframe.files.locations import parse
from expframe.graft.functions import inline_calls
from expframe.graft.graph import Graph, Proto
from expframe.graft.model_files import GRAPH_SUFFIXES, has_meta, saved_model_file
from expframe.sources.checkpoint_reader import CheckpointReader, find_prefix

_DEFAULT_SIGNATURE = "serving_default"


class NoGraph(UserError):
    """A checkpoint holds weights alone."""


@dataclass(frozen=True)
class Signature:
    """Tensors by the keys that a SavedModel gives them."""

    inputs: dict[str, str]
    outputs: dict[str, str]


@dataclass(frozen=True)
class ForeignModel:
    kind: str
    file: Path
    """The one that holds the graph."""
    meta: Proto
    weights: str
    """Where its checkpoint is, if it has variables."""

    @cached_property
    def graph(self) -> Graph:
        """With the calls of TensorFlow 2 spelt out, so that both versions are cut and edited alike."""
        graph = Graph(self.meta.graph_def)
        inline_calls(graph)
        return graph

    @cached_property
    def checkpoint(self) -> CheckpointReader:
        return CheckpointReader(self.weights)

    def checksums(self) -> dict[str, str]:
        """Of the graph, and of the checkpoint if that has been opened. A frozen graph has none."""
        weights = {"weights_checksum": self.checkpoint.checksum()} if "checkpoint" in vars(self) else {}
        return {"checksum": f"sha256:{sha256_of(self.file)}", **weights}

    @property
    def signatures(self) -> list[str]:
        return sorted(name for name in self.meta.signature_def if not name.startswith("__"))

    def signature(self, name: str | None) -> Signature:
        """By default the one for serving, or the only one; failing those, an empty one."""
        names = self.signatures
        if name is not None and name not in names:
            raise ValueError(f"{self.file} has no signature {name}. {suggest(name, names)}")
        name = name or (names[0] if len(names) == 1 else _DEFAULT_SIGNATURE)
        if name not in names:
            return Signature({}, {})
        chosen = self.meta.signature_def[name]
        sides = (sorted(side.items()) for side in (chosen.inputs, chosen.outputs))
        return Signature(*({key: info.name for key, info in side if info.name} for side in sides))


def load(location: str) -> ForeignModel:
    """`location` is a model's folder, its prefix, or any of its files."""
    path = parse(location).path
    if not has_meta(path) and not Path(f"{path}.index").is_file():
        path = locate(location)
    if not has_meta(path) and (file := saved_model_file(path)):
        return ForeignModel("SavedModel", file, _served(file), str(file.parent))
    if path.is_dir() and not any(path.glob("*.meta")):
        graphs = sorted(file for file in path.iterdir() if file.suffix in GRAPH_SUFFIXES)
        if len(graphs) > 1:
            raise UserError(f"{location} holds several graphs. Name one of: {listing(graphs)}.")
        path = graphs[0] if graphs else path
    if path.suffix in GRAPH_SUFFIXES and path.is_file():
        meta = v1.MetaGraphDef(graph_def=_read(path, v1.GraphDef(), "node"))
        return ForeignModel("GraphDef", path, meta, str(path.parent))
    prefix = find_prefix(str(path))
    file = _meta_file(prefix)
    return ForeignModel("checkpoint", file, _read(file, v1.MetaGraphDef(), "graph_def"), prefix)


def _meta_file(prefix: str) -> Path:
    own = Path(f"{prefix}.meta")
    # Many programs write the graph once, with their first step.
    stem = own.name.removesuffix(".meta").rstrip("0123456789").removesuffix("-")
    steps = [it for it in sorted(own.parent.glob("*.meta")) if it.stem.rstrip("0123456789").removesuffix("-") == stem]
    if found := next((file for file in (own, *steps) if file.is_file()), None):
        return found
    CheckpointReader(prefix)  # What is no checkpoint at all is refused as that.
    raise NoGraph(
        f"{prefix} has weights but no graph: there is no {own.name} beside it. Build the model from components, "
        "and fill them with init.checkpoint."
    )


def _served(file: Path) -> Proto:
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    graphs = _read(file, SavedModel(), "meta_graphs").meta_graphs
    return min(graphs, key=lambda it: ("serve" not in it.meta_info_def.tags, len(it.meta_info_def.tags)))


def _read(file: Path, message: Proto, needed: str) -> Proto:
    try:
        content = file.read_bytes()
        if file.suffix == ".pbtxt" or content.startswith((b"node {", b"meta_info_def {")):
            text_format.Parse(content.decode(), message)
        else:
            message.ParseFromString(content)
    except OSError as error:
        raise unreadable(str(file), error) from error
    except (DecodeError, text_format.ParseError, UnicodeDecodeError):
        message.Clear()
    if needed not in (field.name for field, _ in message.ListFields()):
        raise UserError(f"{file} is damaged, or is not a TensorFlow {type(message).__name__}. Download it again.")
    return message
