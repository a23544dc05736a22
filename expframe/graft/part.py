"""The part of a foreign graph that a run keeps: a MetaGraph without values, and what must be fed to it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from expframe.core.errors import UserError
from expframe.core.tensorflow import v1
from expframe.graft.graph import Proto
from expframe.graft.tensors import Shape
from expframe.graft.weights import Weight

_GRAPH = "graph.meta"
_FACTS = "graph.json"


@dataclass(frozen=True)
class Request:
    """What a user asks of a model. The fields are the Graft's settings of these names."""

    input_tensors: dict[str, str]
    output_tensors: dict[str, str]
    constants: dict[str, Any]
    signature: str | None
    allow_ops: list[str]


@dataclass(frozen=True)
class End:
    """An input or an output."""

    theirs: str
    """The tensor, as the user knows it."""
    tensor: str
    dtype: str
    shape: Shape
    value: Any = None
    """For an input that is the same for every example."""


@dataclass(frozen=True)
class Part:
    meta: Proto
    request: Request
    inputs: dict[str, End]
    outputs: dict[str, End]
    fills: list[End]
    weights: dict[str, Weight]
    """By the placeholder that stands for each."""
    opaque_exits: list[str]
    """The results of loops that no gradient can pass."""

    def write(self, folder: Path) -> None:
        (folder / _GRAPH).write_bytes(self.meta.SerializeToString(deterministic=True))
        facts = {name: value for name, value in vars(self).items() if name != "meta"}
        (folder / _FACTS).write_bytes(json.dumps(facts, default=asdict, indent=1).encode())

    @classmethod
    def read(cls, folder: Path) -> "Part":
        try:
            facts = json.loads((folder / _FACTS).read_bytes())
            return cls(
                v1.MetaGraphDef.FromString((folder / _GRAPH).read_bytes()),
                Request(**facts["request"]),
                {name: End(**it) for name, it in facts["inputs"].items()},
                {name: End(**it) for name, it in facts["outputs"].items()},
                [End(**it) for it in facts["fills"]],
                {name: Weight(**it) for name, it in facts["weights"].items()},
                facts["opaque_exits"],
            )
        except (OSError, ValueError, KeyError, TypeError, DecodeError) as error:
            raise UserError(f"the grafted graph in {folder} is damaged: {error}") from error
