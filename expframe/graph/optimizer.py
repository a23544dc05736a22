"""Builds the training step: gradients, clipping, and an update for each variable that learns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from expframe.config.schema import DecodeConfig
from expframe.contract.initializers import zeros
from expframe.contract.wires import Loss
from expframe.core.errors import UserError
from expframe.core.tensorflow import Tensor, tf, v1
from expframe.graft.gradients import checked_gradients
from expframe.graph.builder import Model
from expframe.graph.freezing import NEVER, thaw_step
from expframe.graph.micro_batches import MicroBatches
from expframe.graph.update_rules import RULES
from expframe.graph.variables import Variable


class TrainStep:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._config = model.config.optimizer
        self._rule = RULES[self._config.name]
        self.rate = v1.placeholder(tf.float32, [], "learning_rate")
        self.state: list[Variable] = []
        """The optimizer's own variables. They all begin at zero."""
        self.frozen = [variable for variable in model.variables.values() if self._thaws(variable) == NEVER]

        losses = model.build("train", DecodeConfig()).of_kind(Loss)
        self.micro_batches = MicroBatches(sum(loss.count for loss in losses.values()))
        loss = sum(
            model.config.model[head].loss_weight * loss.total / tf.maximum(loss.count, 1.0)
            for head, loss in losses.items()
        )
        self.count, self.loss = self.micro_batches.count, self.micro_batches.mean(loss)

        gradients = self._gradients(loss)
        self.norm = tf.sqrt(2 * sum(tf.nn.l2_loss(_values(it)) for shards in gradients.values() for it in shards))
        clip = self._config.clip_norm
        self._scale = None if clip is None else clip / tf.maximum(self.norm, clip)
        updates = [self._update(variable, shards) for variable, shards in gradients.items()]
        for variable, value in model.assignments.items():
            assign = partial(variable.shards[0].variable.assign, self.micro_batches.mean(value), read_value=False)
            updates.append(self._when_thawed(variable, assign))
        with v1.device(model.servers[0] if model.servers else ""):
            global_step = v1.train.get_or_create_global_step()
        with tf.control_dependencies(updates):
            self.op = tf.group(global_step.assign_add(1, read_value=False))

    def _thaws(self, variable: Variable) -> float:
        return thaw_step(self._model.config.model[variable.spec.component].freeze, variable.spec.local_name)

    def _gradients(self, loss: Tensor) -> dict[Variable, list[Tensor]]:
        """For each shard of each variable that ever learns. No backward pass is built for the others."""
        learners = [it for it in self._model.variables.values() if it.spec.trainable and self._thaws(it) != NEVER]
        if not learners:
            raise UserError("every variable of the model is frozen, so there is nothing to train. Unfreeze some.")
        # A sum of three or more terms in one op adds them in an order that depends on the timing of threads.
        pairwise = tf.AggregationMethod.EXPERIMENTAL_TREE
        shards = [shard.variable for variable in learners for shard in variable.shards]
        found = iter(checked_gradients(loss, shards, aggregation_method=pairwise))
        return {it: [self._prepared(it, next(found)) for _ in it.shards] for it in learners}

    def _prepared(self, variable: Variable, gradient: Tensor) -> Tensor:
        spec = variable.spec
        if gradient is None:
            raise UserError(
                f"no gradient reaches {spec.name}, so it would never learn. Wire model.{spec.component} into a head, "
                f"freeze it, or remove it with model.{spec.component}=null."
            )
        gradient = self.micro_batches.mean(gradient if spec.is_table else tf.convert_to_tensor(gradient))
        if thaws := self._thaws(variable):
            # Until it thaws, its gradient must not count in the norm that clips the others.
            gradient = _with_values(gradient, tf.where(self._model.step >= thaws, _values(gradient), 0.0))
        if not isinstance(gradient, tf.IndexedSlices):
            return gradient
        rows, positions = tf.unique(gradient.indices)
        return tf.IndexedSlices(tf.math.unsorted_segment_sum(gradient.values, positions, tf.size(rows)), rows)

    def _update(self, variable: Variable, gradients: Sequence[Tensor]) -> Tensor:
        spec = variable.spec
        slots = [variable.companion(name, zeros) for name in self._rule.slots]
        # Each variable counts its own updates, so that one that thaws late begins with Adam's bias correction.
        counter = Variable(
            replace(spec, local_name=f"{spec.local_name}/updates", shape=(), dtype="float32", is_table=False),
            zeros,
            variable.devices[:1],
        )
        self.state += [*slots, counter]
        rate = self.rate * self._model.config.model[spec.component].lr_scale
        decay = self._config.weight_decay if len(spec.shape) > 1 else 0.0

        def apply() -> Tensor:
            count = counter.shards[0].variable.assign_add(1.0)
            writes = []
            for index, gradient in enumerate(gradients):
                # Beside the variable, so that its state never travels.
                with v1.device(variable.devices[index]):
                    shards = [it.shards[index].variable for it in (variable, *slots)]
                    writes.append(self._apply(shards, gradient, count, rate, decay))
            return tf.group(count, *writes)

        return self._when_thawed(variable, apply)

    def _when_thawed(self, variable: Variable, change: Callable[[], Tensor]) -> Tensor:
        def changed() -> Tensor:
            with tf.control_dependencies([change()]):
                return tf.constant(True)

        # The norm needs every gradient, so no variable changes while the forward or backward pass may still read it.
        with tf.control_dependencies([self.loss, self.norm]):
            thaws = self._thaws(variable)
            return tf.cond(self._model.step >= thaws, changed, partial(tf.constant, False)) if thaws else change()

    def _apply(
        self, variables: Sequence[Tensor], gradient: Tensor, count: Tensor, rate: Tensor, decay: float
    ) -> Tensor:
        weights, *slots = variables
        rows = gradient.indices if isinstance(gradient, tf.IndexedSlices) else None

        def read(variable: Tensor) -> Tensor:
            return variable.read_value() if rows is None else variable.sparse_read(rows)

        values = _values(gradient) if self._scale is None else _values(gradient) * self._scale
        if rows is None and self._rule.fused:
            decayed = [weights.assign_sub(rate * decay * read(weights), read_value=False)] if decay else []
            with tf.control_dependencies(decayed):
                return self._rule.fused(self._config, values, variables, count, rate)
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


def _with_values(gradient: Tensor, values: Tensor) -> Tensor:
    if isinstance(gradient, tf.IndexedSlices):
        return tf.IndexedSlices(values, gradient.indices)
    return values
