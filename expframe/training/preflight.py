"""Finds, before a run writes anything, what would stop it later: in its scoring, or in the memory that it needs."""

import numpy as np

from expframe.components import RNN, AttentionDecoder, Dense, TextCNN
from expframe.core import warn
from expframe.core.memory import memory_limit, require_memory
from expframe.data.batches import Order
from expframe.data.columns import Examples
from expframe.data.fields import token_fields
from expframe.graph import Model, TrainStep
from expframe.graph.session import gpu_memory
from expframe.inference.capacity import check_search
from expframe.inference.predictor import Predictor
from expframe.layers.transformer import TransformerSettings
from expframe.training.start import StartPlan

# Each of their matrices is applied at every position, and the backward pass keeps the results.
_POSITIONWISE = (RNN, AttentionDecoder, Dense, TextCNN, TransformerSettings)


def prepare_scoring(model: Model, predictor: Predictor, plan: StartPlan, test: Examples | None) -> Examples:
    """Checks that the dev and test sets can be scored, and records how. Returns the dev examples to score."""
    check_search(model, model.config.decode)
    dev = plan.corpus.dev
    # A run's dev set cannot change, so a refusal would leave a run that has begun with no way on.
    if not plan.first_run and 0 < len(too_long := predictor.capacity.too_long(dev)) < len(dev):
        warn(f"{next(iter(too_long.values()))} Dev scores leave out every such example: {len(too_long):,} in all.")
        dev = dev.select(np.delete(np.arange(len(dev)), list(too_long)))
    splits = {"dev": dev} | ({"test": test} if test else {})
    predictor.check(*splits.values(), continuing=not plan.first_run)
    signatures = {split: found for split, examples in splits.items() if (found := predictor.signatures(examples))}
    monitor = model.config.train.monitor
    before, now = (known.get("dev", {}).get(monitor) for known in (plan.manifest.signatures, signatures))
    if before and before != now:
        warn(f"the best dev {monitor} so far was computed as {before}, and will be compared with scores of {now}.")
    plan.manifest.record_signatures(signatures)
    return dev


def check_memory(model: Model, train_step: TrainStep, examples: Examples, order: Order) -> None:
    """Refuses a model, or a batch of its first epoch, that is certain not to fit."""
    trained = [variable for variable in model.variables.values() if variable not in train_step.frozen]
    gradients = [variable for variable in trained if variable.spec.trainable and not variable.spec.is_table]
    # Parameter servers hold the variables. This process still has a copy of those that it needs whole.
    held = gradients if model.servers else [*model.variables.values(), *train_step.state]
    needed = model.require_memory([*held, *gradients], "training this model")
    if model.servers:
        return
    activations, parts = _Activations(model, train_step, examples), model.config.train.accumulate
    if needed + activations.bytes(np.arange(len(examples))) <= memory_limit():
        return
    largest = max((order.indices(step)[::parts] for step in range(order.steps_per_epoch)), key=activations.bytes)
    key = "train.batch_tokens" if model.config.train.batch_tokens else "train.batch_size"
    subject, advice = f"a training batch of {len(largest):,} examples", f"Lower {key} or data.max_length."
    if activations.lengths:
        field = max(activations.lengths, key=lambda name: activations.lengths[name][largest].max())
        index = int(largest[activations.lengths[field][largest].argmax()])
        longest = activations.lengths[field][index]
        advice = f"Its longest has {longest:,} tokens ({examples.where(index, field)}). {advice}"
    require_memory(needed + activations.bytes(largest), subject, advice, gpu_memory())


class _Activations:
    """A lower bound on what the forward pass over a batch of text keeps for the backward pass."""

    def __init__(self, model: Model, train_step: TrainStep, examples: Examples) -> None:
        fields = {name: field for name, field in token_fields(model.fields).items() if field.is_sequence}
        self.lengths = {name: field.ids(examples).lengths[examples.rows] for name, field in fields.items()}
        # For each component: its field, and its values for each padded position, pair of positions, and real token.
        self._costs: list[tuple[str, int, int, int]] = []
        for name, config in model.config.model.items():
            component, field = config.create(), model.sequence_field(name)
            specs = [variable.spec for variable in model.variables_of(name) if variable not in train_step.frozen]
            if specs and field in fields and isinstance(component, _POSITIONWISE):
                widths = sum(spec.shape[-1] for spec in specs if spec.shape[1:] and spec.vocabulary is None)
                scores = component.layers * component.heads if isinstance(component, TransformerSettings) else 0
                logits = len(fields[field].vocabulary) if fields[field].config.answer else 0
                self._costs.append((field, widths, scores, logits))

    def bytes(self, batch: np.ndarray) -> int:
        values = 0
        for field, widths, scores, logits in self._costs:
            lengths = self.lengths[field][batch]
            time = int(lengths.max())
            values += len(batch) * time * (widths + time * scores) + int(lengths.sum()) * logits
        return 4 * values
