"""What a component is, and what it is given."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

from expframe.components.initializers import Initializer, glorot
from expframe.components.wires import Table
from expframe.config.schema import DecodeConfig
from expframe.core.tensorflow import Tensor
from expframe.data.vocabulary import Vocabulary

Path = Literal["train", "evaluate", "predict"]


class Scope(Protocol):
    """A component's access to its variables. Through it come loading, freezing and exact resumption."""

    @property
    def path(self) -> Path:
        """Which path is being built. `build` is called for each, and gets the same variables every time."""

    @property
    def decode(self) -> DecodeConfig:
        """How to search, on the `predict` path."""

    def vocabulary(self, field: str) -> Vocabulary:
        """The vocabulary of a data field."""

    def variable(
        self, name: str, shape: Sequence[int], initializer: Initializer = glorot, *, rows: Vocabulary | None = None
    ) -> Tensor:
        """The value of a float32 variable. `rows` says that its first axis runs over a vocabulary."""

    def table(
        self,
        name: str,
        vocabulary: Vocabulary,
        width: int | None = None,
        *,
        dtype: str = "float32",
        partitions: int | None = None,
    ) -> Table:
        """A variable of any size with a row for each token. Without a width, it takes its pretrained source's."""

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
