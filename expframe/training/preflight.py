"""Finds, before a run writes anything, what would stop it later: in its scoring, or in the memory that it needs."""

import re
from dataclasses import dataclass

import numpy as np

from expframe.components import RNN, AttentionDecoder, Dense, TextCNN
from expframe.core import warn
from expframe.core.memory import memory_limit, require_memory
from expframe.data.batches import Order, as_trained
from expframe.data.columns import Examples
from expframe.data.fields import token_fields
from expframe.graph import Model, TrainStep
from expframe.graph.session import gpu_memory
from expframe.hooks.context import TrainingContext
from expframe.huggingface.architecture import Architecture
from expframe.inference.alignment import check_tags
from expframe.inference.capacity import check_search, sequence_lengths, transformer_of
from expframe.inference.predictor import Predictor
from expframe.layers.transformer import TransformerSettings
from expframe.training.start import StartPlan

MEMORY_ADVICE = "Lower train.batch_size, train.batch_tokens or data.max_length, or make the model smaller."

# Each of their matrices is applied at every position, and the backward pass keeps the results.
_POSITIONWISE = (RNN, AttentionDecoder, Dense, TextCNN, TransformerSettings)


def prepare_scoring(model: Model, predictor: Predictor, plan: StartPlan) -> Examples:
    """Checks that the dev and test sets can be scored, and records how. Returns the dev examples to score."""
    check_search(model, model.config.decode)
    dev = plan.examples.dev
    # A run's dev set cannot change, so a refusal would leave a run that has begun with no way on.
    if not plan.first_run and 0 < len(too_long := predictor.capacity.too_long(dev)) < len(dev):
        warn(f"{next(iter(too_long.values()))} Dev scores leave out every such example: {len(too_long):,} in all.")
        dev = dev.select(np.delete(np.arange(len(dev)), list(too_long)))
    splits = plan.examples.held_out | {"dev": dev}
    check_tags(model, plan.examples.train)
    predictor.check(*splits.values(), trained=not plan.first_run)
    signatures = {split: found for split, examples in splits.items() if (found := predictor.signatures(examples))}
    monitor = model.config.train.monitor
    before, now = (known.get("dev", {}).get(monitor) for known in (plan.manifest.signatures, signatures))
    if before and before != now:
        warn(f"the best dev {monitor} so far was computed as {before}, and will be compared with scores of {now}.")
    plan.manifest.record_signatures(signatures)
    return dev


def check_memory(context: TrainingContext, plan: StartPlan, model: Model, train_step: TrainStep, order: Order) -> None:
    """Refuses a model, or a batch of the coming epoch, that is certain not to fit."""
    trained = [variable for variable in model.variables.values() if variable not in train_step.frozen]
    gradients = [variable for variable in trained if variable.spec.trainable and not variable.spec.is_table]
    # Parameter servers hold the variables. This process still has a copy of those that it needs whole.
    held = gradients if model.servers else [*model.variables.values(), *train_step.state]
    needed = model.require_memory([*held, *gradients], "training this model")

    examples, train = plan.examples.train, model.config.train
    lengths, costs = sequence_lengths(model, examples), _costs(model, train_step)
    first = plan.manifest.step or (plan.manifest.forked_from or {}).get("step", 0)
    steps = range(first, context.last_step)[: order.steps_per_epoch]
    if model.servers or not costs or not steps:
        return

    def activations(batch: np.ndarray) -> int:
        return sum(cost.bytes(lengths[cost.field][as_trained(batch, train)]) for cost in costs)

    # Usually even a full batch of the longest example would fit, and then no batch needs to be looked at.
    size = len(as_trained(np.arange(min(len(examples), train.batch_tokens or train.batch_size)), train))
    if needed + sum(cost.bytes(np.full(size, lengths[cost.field].max())) for cost in costs) <= memory_limit():
        return
    largest = max((order.indices(step)[:: train.accumulate] for step in steps), key=activations)
    field = max(lengths, key=lambda name: lengths[name][largest].max())
    index = int(largest[lengths[field][largest].argmax()])
    key = "train.batch_tokens" if train.batch_tokens else "train.batch_size"
    cuts = token_fields(model.fields)[field].tokenizer.is_pretrained
    length_key = f"data.fields.{field}.tokenizer.max_length" if cuts else "data.max_length"
    advice = (
        f"Its longest has {lengths[field][index]:,} tokens ({examples.where(index, field)}). "
        f"Lower {key} or {length_key}, or make the model smaller."
    )
    subject = f"a training batch of {len(largest):,} examples"
    require_memory(needed + activations(largest), subject, advice, gpu_memory())


@dataclass(frozen=True)
class _Cost:
    """A lower bound on the float32 values that a component's forward pass keeps for the backward pass."""

    field: str
    per_position: int
    per_pair_of_positions: int
    per_token: int
    """Unlike a position, a token is not padding."""

    def bytes(self, lengths: np.ndarray) -> int:
        time = int(lengths.max())
        padded = len(lengths) * time * (self.per_position + time * self.per_pair_of_positions)
        return 4 * (padded + int(lengths.sum()) * self.per_token)


def _costs(model: Model, train_step: TrainStep) -> list[_Cost]:
    """Of each built-in component that learns from a text. Nothing is known of the others."""
    costs, fields = [], token_fields(model.fields)
    for name, config in model.config.model.items():
        component, field = config.create(), model.sequence_field(name)
        specs = [variable.spec for variable in model.variables_of(name) if variable not in train_step.frozen]
        if specs and field in fields and isinstance(component, _POSITIONWISE):
            widths = sum(spec.shape[-1] for spec in specs if len(spec.shape) > 1 and spec.vocabulary is None)
            scores = transformer.layers * transformer.heads if (transformer := transformer_of(model, name)) else 0
            logits = len(fields[field].vocabulary) if fields[field].config.answer else 0
            costs.append(_Cost(field, widths, scores, logits))
        elif field and isinstance(encoder := transformer_of(model, name), Architecture):
            # The backward pass ends at the first layer that learns, and the last may compute only one token.
            learning = [int(layer[1]) for spec in specs if (layer := re.match(r"layer(\d+)/", spec.local_name))]
            layers = encoder.layers - 1 - min(learning, default=encoder.layers - 1)
            costs.append(_Cost(field, layers * 3 * encoder.width, layers * encoder.heads, layers * encoder.inner_width))
    return costs
