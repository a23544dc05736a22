"""What a component is, and what it is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from expframe.config.schema import DecodeConfig
from expframe.contract.initializers import Initializer, glorot
from expframe.contract.wires import Table
from expframe.core.tensorflow import Tensor
from expframe.data.vocabulary import Vocabulary

GraphPath = Literal["train", "evaluate", "predict"]


@dataclass(frozen=True)
class Answer:
    """What a head is to predict."""

    name: str
    """The field."""
    kind: str
    """Its `kind`."""
    shape: tuple[int | None, ...]
    """Of one example: () for a label, (None,) for tags or text, and (1,) for a number."""
    vocabulary: Vocabulary | None
    """Its classes or tokens."""


class Scope(Protocol):
    """A component's access to its variables. Through it come loading, freezing and exact resumption."""

    @property
    def path(self) -> GraphPath:
        """Which path is being built. `build` is called for each, and gets the same variables every time."""

    @property
    def decode(self) -> DecodeConfig:
        """How to search, on the `predict` path."""

    def vocabulary(self, field: str) -> Vocabulary:
        """The vocabulary of a data field."""

    def answer(self, port: str) -> Answer:
        """The answer field that is wired to a port. It is known in prediction too, where the port gets no values."""

    @property
    def training(self) -> Tensor:
        """A scalar that is true on the `train` path, except while the component is frozen as a whole."""

    def variable(
        self,
        name: str,
        shape: Sequence[int],
        initializer: Initializer = glorot,
        *,
        rows: Vocabulary | None = None,
        dtype: str = "float32",
        trainable: bool = True,
    ) -> Tensor:
        """The value of a variable. `rows` says that its first axis runs over a vocabulary."""

    def resource(self, name: str) -> Tensor:
        """The `tf.Variable` behind a variable that has been asked for, for ops that need a handle to read from."""

    def learns(self, name: str) -> bool:
        """False if `freeze` keeps a variable of this name as it is for ever."""

    def assign(self, name: str, value: Tensor) -> None:
        """Sets a variable that is not trainable, such as a moving mean, after each step in which it is not frozen."""

    def table(
        self,
        name: str,
        rows: Vocabulary | int | None,
        width: int | None = None,
        *,
        dtype: str = "float32",
        partitions: int | None = None,
    ) -> Table:
        """A matrix of any size that is updated row by row. A size that is None is its pretrained source's."""

    def stored(self, write: Callable[[Path], Mapping[str, Any]]) -> Path:
        """A folder that is kept with the run, for a component that brings a pretrained part of its own.

        On a first run `write` fills it, and returns what run.json should say of the source: a `summary`, and perhaps
        a `path` and a `checksum`. A restore never calls it, nor any initializer.
        """

    def dropout(self, values: Tensor, rate: float) -> Tensor:
        """Dropout that is a function of the seed and step, and is off outside training and while frozen.

        Inside a loop it would repeat one mask. Apply it to ones beforehand, and pass those in.
        """


class Component:
    """Subclass it as a frozen dataclass, whose fields are its settings in YAML."""

    build: Callable[..., Any]
    """`build(self, scope, **ports)`, with a parameter for each port.

    It returns `Features`, a `Loss`, a `Prediction`, or a mapping of named outputs whose first is the main one. A port
    that has a default may be left unwired, and gets that default in prediction if it is wired to an answer.
    """
