"""`Component`, the base class of every part of a model, and the `Scope` through which it creates variables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from expframe.config.decode import Decoding
from expframe.contract.initializers import Initializer, glorot
from expframe.contract.wires import Table
from expframe.core import Tensor
from expframe.data.fields import ClassCounts
from expframe.data.vocabulary import Vocabulary

GraphPath = Literal["train", "evaluate", "predict"]


class Component:
    """One named part of a model, such as an embedding, an encoder or a head.

    Subclass it as a frozen dataclass. Its fields are its settings in YAML, and the parameters of `build` after `scope`
    are its ports, which `inputs` wires to data fields or to other components' outputs:

        @dataclass(frozen=True)
        class Linear(Component):
            units: int

            def build(self, scope: Scope, x: Features) -> Features:
                return x.with_values(x.values @ scope.variable("kernel", [x.width, self.units]))

    A head wires an answer field to a port that defaults to None. It returns a `Loss` when it is given the answers, and
    a `Prediction` when it is not. Raise `ValueError` to refuse an input: the user sees it after the component's name.
    """

    build: Callable[..., Any]
    """`build(self, scope, **ports)` adds the component's ops to the graph.

    It returns `Features`, a `Loss`, a `Prediction`, or a mapping of named outputs whose first is the main one. A port
    that has a default may be left unwired, and gets that default in prediction if it is wired to an answer.
    """


@dataclass(frozen=True)
class Answer:
    """Describes the data field that a head predicts, so that the head can size its output layer."""

    name: str
    kind: str
    """The field's `kind` in the config, such as `label` or `number`."""
    shape: tuple[int | None, ...]
    """The shape of one example: () for a label, (None,) for tags or text, and (1,) for a number."""
    vocabulary: Vocabulary | None
    """The field's classes or tokens, if it has any."""
    range: tuple[float, float] | None = None
    """The lowest and highest value of a number field in the training data. Older runs did not record it."""
    counts: ClassCounts | None = None
    """How often the training examples have each class. It is known only while a run trains."""


class Scope(Protocol):
    """What a component uses in place of `tf.Variable`, Keras layers and `tf.nn.dropout`.

    Because the scope knows every variable and every dropout call, any component gets checkpoints, pretrained weights,
    freezing and exact resumption without code of its own. Variable names are relative to the component's name.
    """

    @property
    def path(self) -> GraphPath:
        """Which copy of the model is being built. `build` is called for each, and all share one set of variables."""

    @property
    def decode(self) -> Decoding:
        """The decoding settings, such as the beam size, for the `predict` path."""

    def example_numbers(self, count: Tensor) -> Tensor:
        """[count]: where each example of the batch stands in the input. As seeds, they do not depend on batching."""

    def vocabulary(self, field: str) -> Vocabulary:
        """The vocabulary of a data field."""

    def answer(self, port: str) -> Answer:
        """The answer field that is wired to a port. It is known in prediction too, where the port gets no values."""

    @property
    def training(self) -> Tensor:
        """A boolean scalar that is true on the `train` path, except while the whole component is frozen."""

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
        """The value of a variable, which is created when its name is first used.

        Pass `rows` if the first axis runs over a vocabulary, so that pretrained rows can be matched by token.
        With `lora`, the value of a matrix includes its low-rank update.
        """

    def resource(self, name: str) -> Tensor:
        """The `tf.Variable` behind an earlier call of `variable`, for ops that need a handle to read from.

        It is refused for a matrix that `lora` adapts, as the variable lacks the update.
        """

    def learns(self, name: str) -> bool:
        """False if `freeze` or `lora` keeps the value of this name as it is for the whole run."""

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
        """An embedding table of any size, updated sparsely. A size that is None comes from the pretrained source."""

    def stored(self, write: Callable[[Path], Mapping[str, Any]]) -> Path:
        """A folder that is kept with the run, for a component that loads pretrained files of its own.

        On a first run `write(folder)` fills it, and returns what run.json records about the source: a `summary`, and
        optionally a `path` and a `checksum`. A restore calls neither `write` nor any initializer.
        """

    def dropout(self, values: Tensor, rate: float, *, quick: bool = False) -> Tensor:
        """Dropout that is off outside training and while frozen. Its mask depends on the seed, step and call order.

        Inside a loop it would repeat one mask. Apply it to ones before the loop, and pass the resulting masks in.
        `quick` rounds the rate to a multiple of 1/256, and so needs a quarter of the random bits.
        """
