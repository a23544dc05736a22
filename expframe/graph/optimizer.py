"""The training step: gradients, their accumulation over micro-batches, clipping, and SGD, Adagrad or Adam."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from expframe.config.decode import Decoding
from expframe.config.model import NEVER
from expframe.config.optimizer import OptimizerConfig
from expframe.contract import Loss, zeros
from expframe.core import Tensor, UserError, tf, v1
from expframe.graft.gradients import checked_gradients
from expframe.graph.builder import Model
from expframe.graph.variables import Shard, Variable


class TrainStep:
    """Adds a model's training path and its optimizer to the graph.

    Running `op`, fed with a batch, the model's `step` and the learning `rate`, makes one update. `loss`, `count` (the
    items that the loss is a mean of) and `norm` (the gradients', before clipping) can be fetched with it.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._config = model, model.config.optimizer
        self._rule = _RULES[self._config.name]
        self.rate = v1.placeholder(tf.float32, [], "learning_rate")
        self.state: list[Variable] = []
        """The optimizer's own variables. They all begin at zero."""
        self._idle = defaultdict[Variable, dict[Tensor, tuple[int, ...]]](dict)
        """The tensors that can be fed zeros of these shapes while a variable is frozen."""
        self.frozen = [variable for variable in model.variables.values() if model.thaw_step(variable) == NEVER]

        losses = model.build("train", Decoding()).of_kind(Loss)
        self.micro_batches = MicroBatches(sum(loss.count for loss in losses.values()))
        loss = sum(
            model.config.model[head].loss_weight * loss.total / tf.maximum(loss.count, 1.0)
            for head, loss in losses.items()
        )
        self.count, self.loss = self.micro_batches.count, self.micro_batches.mean(loss)

        gradients = self._gradients(loss)
        half_squares = (
            self._half_square(owner, gradient) for owner, shards in gradients.items() for gradient in shards
        )
        self.norm = tf.sqrt(2 * sum(half_squares))
        clip = self._config.clip_norm
        self._scale = None if clip is None else clip / tf.maximum(self.norm, clip)
        updates = [self._update_variable(variable, shards) for variable, shards in gradients.items()]
        for variable, value in model.assignments.items():
            assign = partial(variable.shards[0].assign, self._mean(variable, variable.shards[0], value))
            updates.append(self._when_thawed(variable, assign))
        with v1.device(model.servers[0] if model.servers else ""):
            global_step = v1.train.get_or_create_global_step()
        with tf.control_dependencies(updates):
            self.op = tf.group(global_step.assign_add(1, read_value=False))

    def without_gradients(self, variables: Iterable[Variable]) -> dict[Tensor, Any]:
        """A feed that skips the backward pass of variables that have yet to thaw, whose gradients would be ignored."""
        shapes = {tensor: shape for variable in variables for tensor, shape in self._idle[variable].items()}
        # TensorFlow copies what it is fed at every step, unless that begins at a multiple of 64 bytes.
        memory = np.zeros(8 * max(map(math.prod, shapes.values()), default=0) + 64, np.uint8)
        start = -memory.ctypes.data % 64
        return {tensor: np.ndarray(shape, tensor.dtype.name, memory, start) for tensor, shape in shapes.items()}

    def _mean(self, variable: Variable, shard: Shard, change: Tensor) -> Tensor:
        """The mean over the micro-batches of a shard's gradient, or of the value that is assigned to it."""
        mean = self.micro_batches.mean(change)
        if isinstance(mean, tf.IndexedSlices):
            rows = mean.values.shape[:1].merge_with(mean.indices.shape)[0] or 0
            shapes = {mean.values: (rows, *shard.shape[1:]), mean.indices: (rows,)}
        else:
            shapes = {mean: shard.shape}
        # Their inputs are what `MicroBatches` fetches.
        self._idle[variable] |= {end.op.inputs[0]: shape for end, shape in shapes.items()}
        return mean

    def _gradients(self, loss: Tensor) -> dict[Variable, list[Tensor]]:
        """A gradient for each shard of each variable that is ever trained. The others get no backward pass."""
        variables = self._model.variables.values()
        trained = [variable for variable in variables if variable.spec.trainable and variable not in self.frozen]
        if not trained:
            raise UserError("every variable of the model is frozen, so there is nothing to train. Unfreeze some.")
        # A sum of three or more terms in one op adds them in an order that depends on the timing of threads.
        pairwise = tf.AggregationMethod.EXPERIMENTAL_TREE
        shards = [shard.variable for variable in trained for shard in variable.shards]
        raw = iter(checked_gradients(loss, shards, aggregation_method=pairwise))
        return {owner: [self._prepare(owner, shard, next(raw)) for shard in owner.shards] for owner in trained}

    def _prepare(self, variable: Variable, shard: Shard, gradient: Tensor) -> Tensor:
        """A gradient as it is applied: a mean over micro-batches, zero while frozen, and with no row twice."""
        spec = variable.spec
        if gradient is None:
            raise UserError(
                f"no gradient reaches {spec.name}, so it would never learn. Wire model.{spec.component} into a head, "
                f"freeze it, or remove it with model.{spec.component}=null."
            )
        gradient = self._mean(variable, shard, gradient if spec.is_table else tf.convert_to_tensor(gradient))
        values = _values(gradient)
        if start := self._model.thaw_step(variable):
            # Until it thaws, its gradient must not count in the norm that clips the others.
            values = tf.where(self._model.step >= start, values, 0.0)
        if not isinstance(gradient, tf.IndexedSlices):
            self._idle[variable][values] = shard.shape
            return values
        rows, positions = tf.unique(gradient.indices)
        return tf.IndexedSlices(tf.math.unsorted_segment_sum(values, positions, tf.size(rows)), rows)

    def _half_square(self, variable: Variable, gradient: Tensor) -> Tensor:
        half_square = tf.nn.l2_loss(_values(gradient))
        self._idle[variable][half_square] = ()
        return half_square

    def _update_variable(self, variable: Variable, gradients: Sequence[Tensor]) -> Tensor:
        spec, devices = variable.spec, variable.devices
        slot_specs = (replace(spec, local_name=f"{spec.local_name}/{slot}") for slot in self._rule.slots)
        slots = [Variable(slot_spec, zeros, devices) for slot_spec in slot_specs]
        # Each variable counts its own updates, so that one that thaws late begins with Adam's bias correction.
        counter_spec = replace(spec, local_name=f"{spec.local_name}/updates", shape=(), dtype="float32", is_table=False)
        counter = Variable(counter_spec, zeros, devices[:1])
        self.state += [*slots, counter]
        rate = self.rate * self._model.config.model[spec.component].lr_scale
        decay = self._config.weight_decay if len(spec.shape) > 1 else 0.0

        def update() -> Tensor:
            count = counter.shards[0].variable.assign_add(1.0)
            writes = []
            for index, gradient in enumerate(gradients):
                # On the shard's own device, so that its slots are never sent to another.
                with v1.device(devices[index]):
                    shards = [owner.shards[index].variable for owner in (variable, *slots)]
                    writes.append(self._apply(shards, gradient, count, rate, decay))
            return tf.group(count, *writes)

        return self._when_thawed(variable, update)

    def _when_thawed(self, variable: Variable, update: Callable[[], Tensor]) -> Tensor:
        """Builds `update` so that it runs after the backward pass, and only once the variable has thawed."""

        def updated() -> Tensor:
            with tf.control_dependencies([update()]):
                return tf.constant(True)

        # The norm needs every gradient, so no variable changes while the forward or backward pass may still read it.
        with tf.control_dependencies([self.loss, self.norm]):
            start = self._model.thaw_step(variable)
            return tf.cond(self._model.step >= start, updated, partial(tf.constant, False)) if start else update()

    def _apply(self, shards: list[Tensor], gradient: Tensor, count: Tensor, rate: Tensor, decay: float) -> Tensor:
        """Updates a shard and its slots. A sparse gradient touches only its own rows of each."""
        weights, *slots = shards
        rows = gradient.indices if isinstance(gradient, tf.IndexedSlices) else None

        def read(variable: Tensor) -> Tensor:
            return variable.read_value() if rows is None else variable.sparse_read(rows)

        values = _values(gradient) if self._scale is None else _values(gradient) * self._scale
        if rows is None and self._rule.fused:
            decayed = [weights.assign_sub(rate * decay * read(weights), read_value=False)] if decay else []
            with tf.control_dependencies(decayed):
                return self._rule.fused(self._config, values, shards, count, rate)
        direction, state = self._rule.direction(self._config, values, [read(slot) for slot in slots], count)
        change = rate * (direction + decay * read(weights) if decay else direction)
        if rows is None:
            writes = [slot.assign(new, read_value=False) for slot, new in zip(slots, state, strict=True)]
            return tf.group(*writes, weights.assign_sub(change, read_value=False))
        writes = [
            tf.raw_ops.ResourceScatterUpdate(resource=slot.handle, indices=rows, updates=new)
            for slot, new in zip(slots, state, strict=True)
        ]
        return tf.group(*writes, tf.raw_ops.ResourceScatterSub(resource=weights.handle, indices=rows, updates=change))


def _values(gradient: Tensor) -> Tensor:
    return gradient.values if isinstance(gradient, tf.IndexedSlices) else gradient


class MicroBatches:
    """Gradient accumulation: cuts the graph between the computing of an update and its application.

    Run `fetches` on each micro-batch, which changes no variable. Then run the update with the feed that `combine` makes
    of the results, which skips the model. Without that feed, the same graph makes an ordinary step.
    """

    def __init__(self, count: Tensor) -> None:
        self._count = tf.identity(count)
        self._dense: list[Tensor] = []
        self._sparse: list[tuple[Tensor, Tensor]] = []
        self.fetches = self._count, self._dense, self._sparse
        self.count = tf.identity(self._count)

    def mean(self, value: Tensor) -> Tensor:
        """The value of the whole batch, or its mean over the micro-batches, each weighted by its count."""
        # The second identity is there because a control dependency runs an op even if its output is fed.
        if not isinstance(value, tf.IndexedSlices):
            self._dense.append(tf.identity(value))
            return tf.identity(self._dense[-1])
        self._sparse.append((tf.identity(value.values), tf.identity(value.indices)))
        return tf.IndexedSlices(*map(tf.identity, self._sparse[-1]))

    def combine(self, results: Iterable[Any]) -> dict[Tensor, Any]:
        total_count, total_weight = 0.0, 0.0
        sums: dict[Tensor, Any] = dict.fromkeys(self._dense, 0.0)
        parts: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in self._sparse]
        for count, dense, sparse in results:
            weight = max(float(count), 1.0)
            total_count, total_weight = total_count + float(count), total_weight + weight
            for tensor, value in zip(self._dense, dense, strict=True):
                sums[tensor] += value * weight
            for gathered, (values, indices) in zip(parts, sparse, strict=True):
                gathered.append((values * weight, indices))
        feed = {self._count: total_count} | {tensor: total / total_weight for tensor, total in sums.items()}
        for (values, indices), gathered in zip(self._sparse, parts, strict=True):
            feed[values] = np.concatenate([part[0] for part in gathered]) / total_weight
            feed[indices] = np.concatenate([part[1] for part in gathered])
        return feed


_Direction = tuple[Tensor, list[Tensor]]


@dataclass(frozen=True)
class _Rule:
    """An optimizer as one function, which serves whole variables and the few rows of a table that a batch used."""

    slots: tuple[str, ...]
    """The names of its state, which has the variable's shape and begins at zero."""
    direction: Callable[[OptimizerConfig, Tensor, list[Tensor], Tensor], _Direction]
    """(config, gradient, state, the number of this update from 1) -> (what to subtract per unit of rate, new state)."""
    fused: Callable[[OptimizerConfig, Tensor, list[Tensor], Tensor, Tensor], Tensor] | None = None
    """The same update of a whole variable in one op, where TensorFlow has one."""


def _sgd(config: OptimizerConfig, gradient: Tensor, state: list[Tensor], count: Tensor) -> _Direction:
    return gradient, []


def _adagrad(config: OptimizerConfig, gradient: Tensor, state: list[Tensor], count: Tensor) -> _Direction:
    squares = state[0] + tf.square(gradient)
    return gradient / (tf.sqrt(squares) + config.epsilon), [squares]


def _adam(config: OptimizerConfig, gradient: Tensor, state: list[Tensor], count: Tensor) -> _Direction:
    m = state[0] + (gradient - state[0]) * (1 - config.beta1)
    v = state[1] + (tf.square(gradient) - state[1]) * (1 - config.beta2)
    correction = tf.sqrt(1 - config.beta2**count) / (1 - config.beta1**count)
    return m * correction / (tf.sqrt(v) + config.epsilon), [m, v]


def _fused_adam(config: OptimizerConfig, gradient: Tensor, shards: list[Tensor], count: Tensor, rate: Tensor) -> Tensor:
    return tf.raw_ops.ResourceApplyAdam(
        **dict(zip(("var", "m", "v"), (shard.handle for shard in shards), strict=True)),
        beta1_power=config.beta1**count,
        beta2_power=config.beta2**count,
        lr=rate,
        beta1=config.beta1,
        beta2=config.beta2,
        epsilon=config.epsilon,
        grad=gradient,
    )


_RULES = {
    "sgd": _Rule((), _sgd),
    "adagrad": _Rule(("adagrad_squares",), _adagrad),
    "adam": _Rule(("adam_m", "adam_v"), _adam, _fused_adam),
}
