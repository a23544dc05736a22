"""Token embeddings."""

from dataclasses import dataclass
from typing import Literal

from expframe.config.structure import Count
from expframe.contract import Component, Features, Scope, Table
from expframe.core import Tensor, tf
from expframe.data.vocabulary import Vocabulary
from expframe.layers.stepping import stateless, stepwise


@dataclass(frozen=True)
class Embedding(Component):
    """A vector for each token: `ids` [batch, time] -> `output` [batch, time, dim]. Its other output is `table`."""

    dim: Count | Literal["auto"] = "auto"
    """The width of a vector. `auto` is that of the pretrained ones, or 256 without any."""
    vocabulary: str | None = None
    """The field whose tokens are the rows, when `ids` is not wired."""
    rows: Count | Literal["auto"] = "auto"
    """The number of rows, where `ids` is an array of whole numbers. `auto` is that of the pretrained table."""
    dtype: Literal["float32", "float16"] = "float32"
    """How the table is stored. float16 halves the memory of a frozen one; lookups give float32 either way."""
    partitions: Count | Literal["auto"] = "auto"
    """The number of shards. `auto` keeps each within 256 MiB. It may change when a run is resumed."""

    def build(self, scope: Scope, ids: Features | None = None) -> dict[str, Features | Table]:
        table = scope.table(
            "table",
            self._rows(scope, ids),
            None if self.dim == "auto" else self.dim,
            dtype=self.dtype,
            partitions=None if self.partitions == "auto" else self.partitions,
        )
        if ids is None:
            return {"table": table}
        output = ids.with_values(table.lookup(_with_valid_padding(ids, table.rows)))
        return {"output": stepwise(output, ids, stateless(table.lookup)), "table": table}

    def _rows(self, scope: Scope, ids: Features | None) -> Vocabulary | int | None:
        vocabulary = scope.vocabulary(self.vocabulary) if self.vocabulary else ids.vocabulary if ids else None
        if ids is None and vocabulary is None:
            raise ValueError("wire `ids` to a text field, or name one in `vocabulary`.")
        if ids and not ids.values.dtype.is_integer:
            raise ValueError(f"`ids` must be tokens or whole numbers, and is {ids.values.dtype.name}.")
        if ids and ids.vocabulary is not vocabulary:
            raise ValueError(f"`ids` are not tokens of the vocabulary of {self.vocabulary}. Remove `vocabulary`.")
        if self.rows == "auto":
            return vocabulary
        if vocabulary is not None:
            raise ValueError(f"the vocabulary of {vocabulary.name} gives the number of rows. Remove `rows`.")
        return self.rows


def _with_valid_padding(ids: Features, rows: int) -> Tensor:
    """An array may be padded with a number that is no id, such as -1. Padding that is an id stays as it is."""
    if ids.vocabulary is not None or ids.lengths is None:
        return ids.values
    wide = tf.cast(ids.values, tf.int64)
    return tf.where((wide >= 0) & (wide < rows), ids.values, ids.padded_with(0))
