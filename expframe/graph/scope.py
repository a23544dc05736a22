"""Implements the `Scope` that a component builds with: its variables, its dropout, and the effects of freezing."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from expframe.config.decode import Decoding
from expframe.config.model import ADAPTER_SUFFIXES, LORA_A, NEVER
from expframe.config.schema import Config
from expframe.contract import Answer, GraphPath, Initializer, Table, glorot, normal
from expframe.core import Tensor, format_shape, listing, suggest, tf
from expframe.data.fields import Field
from expframe.data.vocabulary import Vocabulary
from expframe.graph.lora import AdaptedTable, Adapter, adapts
from expframe.graph.variables import Placement, Variable, shard_count
from expframe.sources.base import VariableSpec
from expframe.sources.resources import BuildResources

MAX_AXIS = 2**31 - 1
MAX_PARTITIONS = 4_096

_DEFAULT_WIDTH = 256


@dataclass(frozen=True)
class BuildContext:
    """What all scopes of one model have in common."""

    config: Config
    fields: Mapping[str, Field]
    resources: BuildResources
    placement: Placement
    step: Tensor
    micro_batch: Tensor
    """The index of the micro-batch that is fed, where a step's batch is split."""
    example_numbers: Tensor
    """Where the batch's examples stand in their input. It is empty unless it is fed."""
    variables: dict[str, Variable]
    assignments: dict[Variable, dict[str, Tensor]]
    """The value that each training step gives a variable that is not trainable, such as a moving mean, by component."""
    adapters: dict[str, Adapter]
    """By the name of the variable that each adapts."""
    merged: bool
    """Whether the adapters' updates will have been added to those variables, so that no path reads an adapter."""


class ComponentScope:
    """Implements `expframe.components.Scope` for one component on one path.

    With `same_as`, its variables and files are those of another component, the owner. Its dropout masks are its own.
    """

    def __init__(self, context: BuildContext, component: str, path: GraphPath, decode: Decoding) -> None:
        self.path, self.decode = path, decode
        self._context, self._component = context, component
        self._config = context.config.model[component]
        self._owner = self._config.same_as or component
        self._training_from = self._config.thaw_step() if path == "train" else NEVER
        self._dropouts = self._adapter_dropouts = 0

    def example_numbers(self, count: Tensor) -> Tensor:
        return tf.concat([self._context.example_numbers, tf.range(count, dtype=tf.int64)], 0)[:count]

    def vocabulary(self, field: str) -> Vocabulary:
        known = {name: other.vocabulary for name, other in self._context.fields.items() if other.vocabulary is not None}
        if field not in known:
            raise ValueError(f"there is no field {field} with a vocabulary. {suggest(field, known)}")
        return known[field]

    def answer(self, port: str) -> Answer:
        answers = {f"data.{name}": field for name, field in self._context.fields.items() if field.config.answer}
        if (answer := answers.get(self._config.inputs.get(port, ""))) is None:
            known = f"These are: {listing(answers)}." if answers else "There is none yet."
            raise ValueError(f"wire `{port}` to a field with `answer: true`. {known}")
        return Answer(answer.name, answer.config.kind, answer.shape, answer.vocabulary, answer.range, answer.counts)

    @property
    def training(self) -> Tensor:
        start = self._training_from
        return tf.constant(start == 0) if start in (0, NEVER) else self._context.step >= start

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
        spec = VariableSpec(self._owner, name, tuple(map(int, shape)), dtype, rows, trainable=trainable)
        variable = self._get_or_create(spec, initializer)
        if not (adapter := self._adapter(variable)):
            return variable.shards[0].variable.read_value()
        if self.path != "train":
            return adapter.merged_value()
        row_mask = self._drop_for_adapter(tf.ones([adapter.a.spec.shape[0], 1]), f"{name}{LORA_A}")
        return adapter.training_value(row_mask, self._drop_adapter_inputs)

    def resource(self, name: str) -> Tensor:
        if self._adapter(variable := self._existing(name)):
            raise ValueError(
                f"it reads {name} through the variable's handle, where LoRA cannot add its update. "
                "Leave that matrix out with lora.only, or set lora=null and choose what learns with `freeze`."
            )
        return variable.shards[0].variable

    def learns(self, name: str) -> bool:
        is_adapted = f"{self._owner}/{name}" in self._context.adapters
        return self._config.thaw_step(name + LORA_A if is_adapted else name) != NEVER

    def assign(self, name: str, value: Tensor) -> None:
        if (variable := self._existing(name)).spec.trainable:
            raise ValueError(f"{name} is the optimizer's to change. Ask for it with trainable=False.")
        if self.path == "train" and self.learns(name):
            self._context.assignments.setdefault(variable, {})[self._component] = value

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
        pretrained = None if count and width else self._context.resources.shape(self._owner, name, vocabulary)
        if count is None and not pretrained:
            raise ValueError("its ids have no vocabulary, so give it `rows` or a pretrained table.")
        default = pretrained or (0, _DEFAULT_WIDTH)
        shape = count or default[0], width or default[-1]
        spec = VariableSpec(self._owner, name, shape, dtype, vocabulary, is_table=True)
        variable = self._get_or_create(spec, normal(shape[1] ** -0.5), shard_count(spec, partitions))
        if adapter := self._adapter(variable):
            return AdaptedTable(adapter)
        return Table([shard.variable for shard in variable.shards], vocabulary)

    def stored(self, write: Callable[[Path], Mapping[str, Any]]) -> Path:
        return self._context.resources.stored(self._owner, write)

    def dropout(self, values: Tensor, rate: float, *, quick: bool = False) -> Tensor:
        if rate:
            self._dropouts += 1
        return self._drop(values, rate, str(self._dropouts), quick)

    def _drop_adapter_inputs(self, values: Tensor) -> Tensor:
        # Counted apart, so that the component's own masks are the same with and without LoRA.
        self._adapter_dropouts += 1
        return self._drop_for_adapter(values, f"lora/{self._adapter_dropouts}")

    def _drop_for_adapter(self, values: Tensor, call_name: str) -> Tensor:
        return self._drop(values, self._config.lora.dropout if self._config.lora else 0.0, call_name)

    def _drop(self, values: Tensor, rate: float, call_name: str, quick: bool = False) -> Tensor:
        context, start = self._context, self._training_from
        if not rate or start == NEVER:
            return values
        # The mask depends on the seed, this call, the step and the micro-batch alone, so a resumed run repeats it.
        call = zlib.crc32(f"{self._component}/{call_name}".encode()) >> 1
        key = tf.constant(call << 32 | context.config.seed, tf.int64)
        seed = tf.stack([key, context.step + context.micro_batch * 2**40])
        rate = min(max(round(rate * 256), 1), 255) / 256 if quick else rate
        keep = tf.where(context.step >= start, 1 - rate, 1.0) if start else 1 - rate
        if quick:
            is_kept = _random_bytes(tf.shape(values), seed) <= tf.cast(keep * 256 - 1, tf.uint8)
        else:
            is_kept = tf.random.stateless_uniform(tf.shape(values), seed) < keep
        return values * tf.where(is_kept, 1 / keep, 0.0)

    def _adapter(self, variable: Variable) -> Adapter | None:
        """The adapter whose update this path must add to a variable. It is created when it is first needed."""
        spec, lora, adapters = variable.spec, self._config.lora, self._context.adapters
        if lora and spec.local_name.endswith(ADAPTER_SUFFIXES):
            raise ValueError(f"its variable {spec.local_name} is named like those that `lora` adds. Set lora=null.")
        if lora and spec.name not in adapters and adapts(lora, spec):
            adapters[spec.name] = Adapter.create(variable, lora, self._get_or_create)
        return None if self._context.merged else adapters.get(spec.name)

    def _existing(self, name: str) -> Variable:
        if f"{self._owner}/{name}" not in self._context.variables:
            raise ValueError(f"it has no variable {name} yet.")
        return self._context.variables[f"{self._owner}/{name}"]

    def _get_or_create(self, spec: VariableSpec, initializer: Initializer, partitions: int = 1) -> Variable:
        variables = self._context.variables
        if spec.name not in variables:
            _check_size(spec, partitions)
            devices = self._context.placement.devices(spec.bytes, partitions, spec.is_table)
            variables[spec.name] = Variable(spec, initializer, devices)
        _check_same_rows(variables[spec.name].spec, spec)
        if (shape := variables[spec.name].spec.shape) != spec.shape:
            raise ValueError(f"{spec.name} is asked for as {format_shape(shape)} and as {format_shape(spec.shape)}.")
        return variables[spec.name]


def _check_same_rows(first: VariableSpec, again: VariableSpec) -> None:
    """Two vocabularies may be of one size, and still give a row to different tokens."""
    ours, theirs = first.vocabulary, again.vocabulary
    if ours is not None and theirs is not None and ours is not theirs and list(ours.tokens) != list(theirs.tokens):
        raise ValueError(
            f"the rows of {first.name} are the tokens of {ours.name}, and {theirs.name} has others. "
            f"Give both one vocabulary: data.fields.{theirs.name}.vocab.same_as={ours.name}."
        )


def _random_bytes(shape: Tensor, seed: Tensor) -> Tensor:
    count = tf.reduce_prod(shape)
    words = tf.random.stateless_uniform([count // 4 + 1], seed, None, None, tf.int32)
    return tf.reshape(tf.reshape(tf.bitcast(words, tf.uint8), [-1])[:count], shape)


def _check_size(spec: VariableSpec, partitions: int) -> None:
    """Refuses what no graph can hold. Whether a model fits in memory is checked once it is whole."""
    if max(spec.shape, default=0) > MAX_AXIS or spec.bytes >= 2**63:
        raise ValueError(
            f"{spec.local_name} would be {format_shape(spec.shape)}, which is more than TensorFlow can index. "
            "Make it smaller."
        )
    if partitions > MAX_PARTITIONS:
        raise ValueError(
            f"{spec.local_name} of {format_shape(spec.shape)} would have {partitions:,} partitions, and the limit is "
            f"{MAX_PARTITIONS:,}. Lower `partitions`, or make it smaller."
        )
