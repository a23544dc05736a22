"""The builder's side of a component's scope."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from expframe.components.base import Path
from expframe.components.initializers import Initializer, glorot, normal
from expframe.components.wires import Table
from expframe.config.schema import Config, DecodeConfig
from expframe.core.errors import suggest
from expframe.core.tensorflow import Tensor, tf
from expframe.data.fields import Field
from expframe.data.vocabulary import Vocabulary
from expframe.graph.freezing import NEVER, thaw_step, wake_step
from expframe.graph.variables import Variable
from expframe.pretrained.source import VariableSpec, dimensions

TableWidths = Callable[[str, str, Vocabulary | None], int | None]
"""(component, variable, vocabulary) -> the width of that table's pretrained source, or of its stored self."""

_DEFAULT_WIDTH = 256
_BYTES_IN_A_SHARD = 1 << 28


@dataclass(frozen=True)
class Shared:
    """What all scopes of one model have in common."""

    config: Config
    fields: Mapping[str, Field]
    widths: TableWidths
    step: Tensor
    variables: dict[str, Variable] = field(default_factory=dict)


class ComponentScope:
    """Implements `expframe.components.Scope` for one component on one path."""

    def __init__(self, shared: Shared, component: str, path: Path, decode: DecodeConfig) -> None:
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

    def variable(
        self, name: str, shape: Sequence[int], initializer: Initializer = glorot, *, rows: Vocabulary | None = None
    ) -> Tensor:
        spec = VariableSpec(self._component, name, tuple(map(int, shape)), vocabulary=rows)
        return self._get(spec, initializer).shards[0].variable.read_value()

    def table(
        self,
        name: str,
        vocabulary: Vocabulary,
        width: int | None = None,
        *,
        dtype: str = "float32",
        partitions: int | None = None,
    ) -> Table:
        if dtype != "float32" and thaw_step(self._freeze, name) != NEVER:
            raise ValueError(f"{dtype} is too coarse to train. Set freeze=true, or dtype=float32.")
        shape = len(vocabulary), width or self._shared.widths(self._component, name, vocabulary) or _DEFAULT_WIDTH
        partitions = partitions or math.ceil(math.prod(shape) * np.dtype(dtype).itemsize / _BYTES_IN_A_SHARD)
        spec = VariableSpec(self._component, name, shape, dtype, vocabulary, is_table=True)
        variable = self._get(spec, normal(shape[1] ** -0.5), min(partitions, shape[0]))
        return Table([shard.variable for shard in variable.shards], vocabulary)

    def dropout(self, values: Tensor, rate: float) -> Tensor:
        wakes, step = wake_step(self._freeze), self._shared.step
        if self.path != "train" or not rate or wakes == NEVER:
            return values
        self._dropouts += 1
        site = zlib.crc32(f"{self._component}/{self._dropouts}".encode()) >> 1
        seed = tf.stack([tf.constant(site << 32 | self._shared.config.seed, tf.int64), step])
        keep = tf.where(step >= wakes, 1 - rate, 1.0) if wakes else 1 - rate
        return values * tf.where(tf.random.stateless_uniform(tf.shape(values), seed) < keep, 1 / keep, 0.0)

    def _get(self, spec: VariableSpec, initializer: Initializer, partitions: int = 1) -> Variable:
        variables = self._shared.variables
        if spec.name not in variables:
            variables[spec.name] = Variable(spec, initializer, partitions)
        if (shape := variables[spec.name].spec.shape) != spec.shape:
            raise ValueError(f"{spec.name} is asked for as {dimensions(shape)} and as {dimensions(spec.shape)}.")
        return variables[spec.name]
