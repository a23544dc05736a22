"""LoRA: a frozen matrix W is used as W + scale * A @ B, and only the two thin factors A and B learn."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from expframe.config.model import LORA_A, LORA_B, LORA_SCALE, LoraConfig
from expframe.contract import Initializer, Table, normal, zeros
from expframe.core import Tensor, UserError, listing, tf, v1
from expframe.graph.variables import Variable
from expframe.layers.feed_forward import LowRankUpdate
from expframe.sources.base import VariableSpec


@dataclass(frozen=True)
class Adapter:
    """The variables that adapt `base`: `a` [in, rank], `b` [rank, out] and the scalar `scale`.

    `out` is the last axis of `base`, and `in` all the others together. `scale` is a variable, so that a checkpoint can
    be merged without its config.
    """

    base: Variable
    a: Variable
    b: Variable
    scale: Variable

    @classmethod
    def create(
        cls, base: Variable, config: LoraConfig, variable: Callable[[VariableSpec, Initializer, int], Variable]
    ) -> "Adapter":
        """`variable(spec, initializer, partitions)` makes each variable. They begin as PEFT's do, with A @ B zero."""
        spec = base.spec
        if spec.dtype != "float32":
            raise ValueError(
                f"{spec.local_name} is {spec.dtype}, and LoRA adapts only float32. "
                "Set dtype=float32 if it is a table, or leave it out with lora.only."
            )
        rows, columns = math.prod(spec.shape[:-1]), spec.shape[-1]

        def part(suffix: str, *shape: int) -> VariableSpec:
            return VariableSpec(spec.component, spec.local_name + suffix, shape, is_adapter=True)

        vocabulary = spec.vocabulary if len(spec.shape) == 2 else None
        a = replace(part(LORA_A, rows, config.rank), vocabulary=vocabulary, is_table=spec.is_table)
        return cls(
            base,
            variable(a, zeros if spec.is_table else _uniform_by_inputs, len(base.shards)),
            variable(part(LORA_B, config.rank, columns), normal(1.0) if spec.is_table else zeros, 1),
            variable(replace(part(LORA_SCALE), trainable=False), lambda *_: np.array(config.scale), 1),
        )

    def merged_value(self) -> Tensor:
        merged = self._add_update(_read(self.base), _read(self.a), self.scaled_b())
        merged.low_rank = None
        return merged

    def training_value(self, row_mask: Tensor, dropout: Callable[[Tensor], Tensor]) -> Tensor:
        """The merged matrix, with the rows of A times the dropout mask `row_mask` [in, 1].

        `layers.feed_forward.matmul` takes its two terms apart instead, and applies `dropout` to the update's input.
        """
        base, a, b = tf.stop_gradient(_read(self.base)), _read(self.a), self.scaled_b()
        merged = self._add_update(base, a * row_mask, b)
        merged.low_rank = LowRankUpdate(base, lambda inputs: (dropout(inputs) @ a) @ b)
        return merged

    def scaled_b(self) -> Tensor:
        return _read(self.scale) * _read(self.b)

    @staticmethod
    def _add_update(base: Tensor, a: Tensor, scaled_b: Tensor) -> Tensor:
        return base + tf.reshape(a @ scaled_b, base.shape)


class AdaptedTable(Table):
    """A table with an adapter. A lookup reads only its own rows of A, so the update stays sparse."""

    def __init__(self, adapter: Adapter) -> None:
        vocabulary = adapter.base.spec.vocabulary
        super().__init__([shard.variable for shard in adapter.base.shards], vocabulary)
        self._a, self._b = Table([shard.variable for shard in adapter.a.shards], vocabulary), adapter.scaled_b()

    def lookup(self, ids: Tensor) -> Tensor:
        return super().lookup(ids) + tf.tensordot(self._a.lookup(ids), self._b, 1)

    def matrix(self) -> Tensor:
        return super().matrix() + self._a.matrix() @ self._b


def adapts(config: LoraConfig, spec: VariableSpec) -> bool:
    """Whether a variable gets an adapter. A table does only where `only` asks for it."""
    return _is_matrix(spec) and (not spec.is_table if config.only is None else config.matches(spec.local_name))


def check_adapted(key: str, config: LoraConfig, specs: list[VariableSpec]) -> None:
    """Refuses a `lora` that found nothing to adapt among its component's variables."""
    if any(spec.is_adapter for spec in specs):
        return
    if not (matrices := [spec.local_name for spec in specs if _is_matrix(spec)]):
        raise UserError(f"{key}: the component has no trainable matrix to adapt. Set {key}=null.")
    if config.only is None:
        raise UserError(f"{key}: a table is adapted only if it is named. Add {key}.only={matrices[0]}.")
    raise UserError(
        f"{key}.only: {config.only} does not match the full name of any matrix. They are: {listing(matrices)}."
    )


def merge(session: v1.Session, adapters: Iterable[Adapter]) -> None:
    """Adds each update to its base variable. The adapters keep their values, but are left out of a SavedModel."""
    matrices, table_shards = list[Tensor](), list[Tensor]()
    with session.graph.as_default() as graph:
        own = set()
        for adapter in adapters:
            own |= {shard.variable.ref() for part in (adapter.a, adapter.b, adapter.scale) for shard in part.shards}
            for base, a in zip(adapter.base.shards, adapter.a.shards, strict=True):
                update = tf.reshape(a.variable.read_value() @ adapter.scaled_b(), base.shape)
                writes = table_shards if adapter.base.spec.is_table else matrices
                writes.append(base.variable.assign_add(update, read_value=False))
        for key in (v1.GraphKeys.GLOBAL_VARIABLES, v1.GraphKeys.TRAINABLE_VARIABLES):
            collection = graph.get_collection_ref(key)
            collection[:] = [variable for variable in collection if variable.ref() not in own]
    # A table goes a shard at a time, as its update is as large as it is.
    for fetches in (matrices, *table_shards):
        session.run(fetches)


def _is_matrix(spec: VariableSpec) -> bool:
    return spec.trainable and len(spec.shape) >= 2 and 0 not in spec.shape


def _read(variable: Variable) -> Tensor:
    return variable.shards[0].variable.read_value()


def _uniform_by_inputs(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    limit = shape[0] ** -0.5
    return random.uniform(-limit, limit, shape)
