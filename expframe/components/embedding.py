from dataclasses import dataclass
from typing import Literal

from expframe.components.base import Component, Scope
from expframe.components.wires import Features, Table
from expframe.config.structure import Count


@dataclass(frozen=True)
class Embedding(Component):
    """A vector for each token: ids [batch, time] -> `output` [batch, time, dim]. Also offers its `table`."""

    dim: Count | Literal["auto"] = "auto"
    """The width of a vector. `auto` is that of the pretrained ones, or 256 without any."""
    vocabulary: str | None = None
    """The field whose tokens are the rows, when `ids` is not wired."""

    def build(self, scope: Scope, ids: Features | None = None) -> dict[str, Features | Table]:
        vocabulary = scope.vocabulary(self.vocabulary) if self.vocabulary else ids.vocabulary if ids else None
        if vocabulary is None:
            raise ValueError("wire `ids` to a text field, or name one in `vocabulary`.")
        table = scope.table("table", vocabulary, None if self.dim == "auto" else self.dim)
        if ids is None:
            return {"table": table}
        if ids.vocabulary is not vocabulary:
            raise ValueError(f"`ids` are not tokens of the vocabulary of {self.vocabulary}. Remove `vocabulary`.")
        return {"output": ids.with_values(table.lookup(ids.values)), "table": table}
