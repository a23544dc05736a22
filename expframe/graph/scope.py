"""The builder's side of a component's scope."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from expframe.config.schema import Config, DecodeConfig
from expframe.contract.component import Answer, GraphPath
from expframe.contract.initializers import Initializer, glorot, normal
from expframe.contract.wires import Table
from expframe.core.console import format_shape
from expframe.core.errors import listing, suggest
from expframe.core.tensorflow import Tensor, tf
from expframe.data.fields import Field
from expframe.data.vocabulary import Vocabulary
from expframe.graph.freezing import NEVER, component_thaw_step, thaw_step
from expframe.graph.placement import Placement
from expframe.graph.variables import Variable
from expframe.sources.base import VariableSpec
from expframe.sources.resources import BuildResources

_DEFAULT_WIDTH = 256
_BYTES_IN_A_SHARD = 1 << 28


@dataclass(frozen=True)
class BuildContext:
    """What all scopes of one model have in common."""

    config: Config
    fields: Mapping[str, Field]
    origins: BuildResources
    placement: Placement
    step: Tensor
    share: Tensor
    """Which share of the step's batch is fed, where it is split."""
    variables: dict[str, Variable] = field(default_factory=dict)
    assignments: dict[Variable, Tensor] = field(default_factory=dict)
    """What the training step sets variables that are not trainable to."""


class ComponentScope:
    """Implements `expframe.components.Scope` for one component on one path."""

    def __init__(self, shared: BuildContext, component: str, path: GraphPath, decode: DecodeConfig) -> None:
        self.path = path
        self.decode = decode
        self._shared = shared
        self._component = component
        self._freeze = shared.config.model[component].freeze
        self._dropouts = 0

    def vocabulary(self, field: str) -> Vocabulary:
        known = {name: it.vocabulary for name, it in self._shared.fields.items() if it.vocabulary is not None}
        if field not in known:
            raise ValueError(f"there is no field {field} with a vocabulary. {suggest(field, known)}")
        return known[field]

    def answer(self, port: str) -> Answer:
        answers = {f"data.{name}": it for name, it in self._shared.fields.items() if it.config.answer}
        if (it := answers.get(self._shared.config.model[self._component].inputs.get(port, ""))) is None:
            known = f"These are: {listing(answers)}." if answers else "There is none yet."
            raise ValueError(f"wire `{port}` to a field with `answer: true`. {known}")
        return Answer(it.name, it.config.kind, it.shape, it.vocabulary)

    @property
    def training(self) -> Tensor:
        wakes = component_thaw_step(self._freeze) if self.path == "train" else NEVER
        return tf.constant(wakes == 0) if wakes in (0, NEVER) else self._shared.step >= wakes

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
        spec = VariableSpec(self._component, name, tuple(map(int, shape)), dtype, rows, trainable=trainable)
        return self._get(spec, initializer).shards[0].variable.read_value()

    def resource(self, name: str) -> Tensor:
        return self._existing(name).shards[0].variable

    def learns(self, name: str) -> bool:
        return thaw_step(self._freeze, name) != NEVER

    def assign(self, name: str, value: Tensor) -> None:
        if (variable := self._existing(name)).spec.trainable:
            raise ValueError(f"{name} is the optimizer's to change. Ask for it with trainable=False.")
        if self.path == "train" and self.learns(name):
            self._shared.assignments[variable] = value

    def table(
        self,
        name: str,
        rows: Vocabulary | int | None,
        width: int | None = None,
        *,
        dtype: str = "float32",
        partitions: int | None = None,
    ) -> Table:
        if dtype != "float32" and self.learns(name):
            raise ValueError(f"{dtype} is too coarse to train. Set freeze=true, or dtype=float32.")
        vocabulary, count = (rows, len(rows)) if isinstance(rows, Vocabulary) else (None, rows)
        source = None if count and width else self._shared.origins.shape(self._component, name, vocabulary)
        if count is None and not source:
            raise ValueError("its ids have no vocabulary, so give it `rows` or a pretrained table.")
        source = source or (0, _DEFAULT_WIDTH)
        shape = count or source[0], width or source[-1]
        partitions = partitions or math.ceil(math.prod(shape) * np.dtype(dtype).itemsize / _BYTES_IN_A_SHARD)
        spec = VariableSpec(self._component, name, shape, dtype, vocabulary, is_table=True)
        variable = self._get(spec, normal(shape[1] ** -0.5), min(partitions, shape[0]))
        return Table([shard.variable for shard in variable.shards], vocabulary)

    def stored(self, write: Callable[[Path], Mapping[str, Any]]) -> Path:
        return self._shared.origins.stored(self._component, write)

    def dropout(self, values: Tensor, rate: float) -> Tensor:
        wakes, step = component_thaw_step(self._freeze), self._shared.step
        if self.path != "train" or not rate or wakes == NEVER:
            return values
        self._dropouts += 1
        site = zlib.crc32(f"{self._component}/{self._dropouts}".encode()) >> 1
        seed = tf.stack(
            [tf.constant(site << 32 | self._shared.config.seed, tf.int64), step + self._shared.share * 2**40]
        )
        keep = tf.where(step >= wakes, 1 - rate, 1.0) if wakes else 1 - rate
        return values * tf.where(tf.random.stateless_uniform(tf.shape(values), seed) < keep, 1 / keep, 0.0)

    def _existing(self, name: str) -> Variable:
        if f"{self._component}/{name}" not in self._shared.variables:
            raise ValueError(f"it has no variable {name} yet.")
        return self._shared.variables[f"{self._component}/{name}"]

    def _get(self, spec: VariableSpec, initializer: Initializer, partitions: int = 1) -> Variable:
        variables = self._shared.variables
        if spec.name not in variables:
            variables[spec.name] = Variable(
                spec, initializer, self._shared.placement.devices(spec.bytes, partitions, spec.is_table)
            )
        if (shape := variables[spec.name].spec.shape) != spec.shape:
            raise ValueError(f"{spec.name} is asked for as {format_shape(shape)} and as {format_shape(spec.shape)}.")
        return variables[spec.name]
