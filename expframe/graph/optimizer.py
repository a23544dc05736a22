"""The training step: gradients, their mean over micro-batches and replicas, clipping, and the update."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from expframe.components import Graft
from expframe.config.decode import Decoding
from expframe.config.model import NEVER
from expframe.contract import Loss, zeros
from expframe.core import Tensor, UserError, tf, v1
from expframe.graft.gradients import checked_gradients
from expframe.graph.all_reduce import AllReduce
from expframe.graph.builder import Model
from expframe.graph.micro_batches import MicroBatches
from expframe.graph.update_rules import Rule, rule_for
from expframe.graph.variables import Shard, Variable
from expframe.layers.products import multiplying_in


class TrainStep:
    """Adds a model's training path and its optimizer to the graph.

    Running `op`, fed with a batch, the model's `step` and the learning `rate`, makes one update. `loss`, `count` (the
    items that the loss is a mean of) and `norm` (the gradients', before clipping) can be fetched with it. With
    `all_reduce`, the model is one of several replicas, and all of those are of the replicas' batches together.
    """

    def __init__(self, model: Model, all_reduce: AllReduce | None = None) -> None:
        self.model, self.all_reduce, self._config = model, all_reduce, model.config.optimizer
        self.rate = v1.placeholder(tf.float32, [], "learning_rate")
        self.has_examples = v1.placeholder_with_default(1.0, [], "has_examples")
        """Fed 0 for a replica whose batch is not to count."""
        self.state: list[Variable] = []
        """The optimizer's own variables. They all begin at zero."""
        self._idle = defaultdict[Variable, dict[Tensor, tuple[int, ...]]](dict)
        """The tensors that can be fed zeros of these shapes while a variable is frozen."""
        self.frozen = [variable for variable in model.variables.values() if model.thaw_step(variable) == NEVER]

        losses = model.build("train", Decoding()).of_kind(Loss)
        self.micro_batches = MicroBatches(sum(loss.count for loss in losses.values()))
        loss = sum(
            model.config.model[head].loss_weight * self._total(head, loss) / tf.maximum(loss.count, 1.0)
            for head, loss in losses.items()
        )
        self.count, self.loss = self.micro_batches.count, self.micro_batches.mean(loss)

        changes = self._gradients(loss)
        changes |= {owner: [self._mean(owner, owner.shards[0], value)] for owner, value in model.assignments.items()}
        if all_reduce:
            changes = self._average_over_replicas(all_reduce, changes)
        gradients = {
            owner: [self._prepare(owner, *pair) for pair in zip(owner.shards, shards, strict=True)]
            for owner, shards in changes.items()
            if owner.spec.trainable
        }
        half_squares = (
            self._half_square(owner, gradient) for owner, shards in gradients.items() for gradient in shards
        )
        self.norm = tf.sqrt(2 * sum(half_squares))
        clip = self._config.clip_norm
        self._scale = None if clip is None else clip / tf.maximum(self.norm, clip)
        with multiplying_in(model.precision):
            updates = [self._update_variable(variable, shards) for variable, shards in gradients.items()]
        for variable in model.assignments:
            updates.append(self._when_thawed(variable, partial(variable.shards[0].assign, changes[variable][0])))
        self.op = tf.group(updates) if all_reduce and all_reduce.rank else self._count_step(updates)

    def without_gradients(self, variables: Iterable[Variable]) -> dict[Tensor, Any]:
        """A feed that skips the backward pass of variables that have yet to thaw, whose gradients would be ignored."""
        shapes = {tensor: shape for variable in variables for tensor, shape in self._idle[variable].items()}
        # TensorFlow copies what it is fed at every step, unless that begins at a multiple of 64 bytes.
        memory = np.zeros(8 * max(map(math.prod, shapes.values()), default=0) + 64, np.uint8)
        start = -memory.ctypes.data % 64
        return {tensor: np.ndarray(shape, tensor.dtype.name, memory, start) for tensor, shape in shapes.items()}

    def _total(self, head: str, loss: Loss) -> Tensor:
        if not (weight := self.model.config.train.r_drop):
            return loss.total
        if loss.with_r_drop is None:
            raise UserError(
                f"train.r_drop compares the probabilities of classes or tokens, and model.{head} gives it none. "
                "Set train.r_drop=0."
            )
        if not self.model.has_dropout:
            raise UserError(
                "train.r_drop compares two passes that differ by dropout, and no component that learns has any. "
                "Give one a `dropout`, or set train.r_drop=0."
            )
        with multiplying_in(self.model.precision), tf.name_scope(f"train/{head}"):
            return loss.with_r_drop(weight)

    def _count_step(self, updates: Sequence[Tensor]) -> Tensor:
        with v1.device(self.model.servers[0] if self.model.servers else ""):
            global_step = v1.train.get_or_create_global_step()
        with tf.control_dependencies(updates):
            return tf.group(global_step.assign_add(1, read_value=False))

    def _average_over_replicas(
        self, all_reduce: AllReduce, changes: dict[Variable, list[Tensor]]
    ) -> dict[Variable, list[Tensor]]:
        values = [self.loss, *(change for shards in changes.values() for change in shards)]
        shapes = [(), *(shard.shape for owner in changes for shard in owner.shards)]
        self.count, means = all_reduce.average(values, shapes, tf.maximum(self.count, 1.0) * self.has_examples)
        self.loss, rest = means[0], iter(means[1:])
        return {owner: [next(rest) for _ in owner.shards] for owner in changes}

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
        variables = self.model.variables.values()
        trained = [variable for variable in variables if variable.spec.trainable and variable not in self.frozen]
        if not trained:
            raise UserError("every variable of the model is frozen, so there is nothing to train. Unfreeze some.")
        # A sum of three or more terms in one op adds them in an order that depends on the timing of threads.
        pairwise = tf.AggregationMethod.EXPERIMENTAL_TREE
        shards = [shard.variable for variable in trained for shard in variable.shards]
        raw = iter(checked_gradients(loss, shards, aggregation_method=pairwise))
        return {owner: [self._mean_gradient(owner, shard, next(raw)) for shard in owner.shards] for owner in trained}

    def _mean_gradient(self, variable: Variable, shard: Shard, gradient: Tensor) -> Tensor:
        spec = variable.spec
        if gradient is None:
            raise UserError(
                f"no gradient reaches {spec.name}, so it would never learn. Wire model.{spec.component} into a head, "
                f"freeze it, or remove it with model.{spec.component}=null."
            )
        return self._mean(variable, shard, gradient if spec.is_table else tf.convert_to_tensor(gradient))

    def _prepare(self, variable: Variable, shard: Shard, gradient: Tensor) -> Tensor:
        """A gradient as it is applied: zero while frozen, and with no row twice."""
        values = _values(gradient)
        if start := self.model.thaw_step(variable):
            # Until it thaws, its gradient must not count in the norm that clips the others.
            values = tf.where(self.model.step >= start, values, 0.0)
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
        component = self.model.config.model[spec.component]
        rule = rule_for(self._config, spec, issubclass(component.cls, Graft))
        slot_specs = (replace(spec, local_name=f"{spec.local_name}/{slot}") for slot in rule.slots)
        slots = [Variable(slot_spec, zeros, devices) for slot_spec in slot_specs]
        # Each variable counts its own updates, so that one that thaws late begins with Adam's bias correction.
        counter_spec = replace(spec, local_name=f"{spec.local_name}/updates", shape=(), dtype="float32", is_table=False)
        counter = Variable(counter_spec, zeros, devices[:1])
        self.state += [*slots, counter]
        rate = self.rate * component.lr_scale
        decay = self._config.weight_decay if len(spec.shape) > 1 else 0.0

        def update() -> Tensor:
            count = counter.shards[0].variable.assign_add(1.0)
            writes = []
            for index, gradient in enumerate(gradients):
                # On the shard's own device, so that its slots are never sent to another.
                with v1.device(devices[index]):
                    shards = [owner.shards[index].variable for owner in (variable, *slots)]
                    writes.append(self._apply(rule, shards, gradient, count, rate, decay))
            return tf.group(count, *writes)

        return self._when_thawed(variable, update)

    def _when_thawed(self, variable: Variable, update: Callable[[], Tensor]) -> Tensor:
        """Builds `update` so that it runs after the backward pass, and only once the variable has thawed."""

        def updated() -> Tensor:
            with tf.control_dependencies([update()]):
                return tf.constant(True)

        # The norm needs every gradient, so no variable changes while the forward or backward pass may still read it.
        with tf.control_dependencies([self.loss, self.norm]):
            start = self.model.thaw_step(variable)
            return tf.cond(self.model.step >= start, updated, partial(tf.constant, False)) if start else update()

    def _apply(
        self, rule: Rule, shards: list[Tensor], gradient: Tensor, count: Tensor, rate: Tensor, decay: float
    ) -> Tensor:
        """Updates a shard and its slots. A sparse gradient touches only its own rows of each."""
        weights, *slots = shards
        rows = gradient.indices if isinstance(gradient, tf.IndexedSlices) else None

        def read(variable: Tensor) -> Tensor:
            return variable.read_value() if rows is None else variable.sparse_read(rows)

        values = _values(gradient) if self._scale is None else _values(gradient) * self._scale
        if rows is None and rule.fused:
            decayed = [weights.assign_sub(rate * decay * read(weights), read_value=False)] if decay else []
            with tf.control_dependencies(decayed):
                return rule.fused(self._config, values, shards, count, rate)
        direction, state = rule.direction(self._config, values, [read(slot) for slot in slots], count)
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
