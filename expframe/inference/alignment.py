"""Checks, without running the model, that every example has a tag for each position that its head tags."""

from collections.abc import Iterator

import numpy as np

from expframe.contract import Features, Prediction, Text
from expframe.core import Tensor, UserError
from expframe.data.columns import Examples
from expframe.data.fields import TokenField, token_fields
from expframe.graph import Model

WORDS = "words"


def check_tags(model: Model, examples: Examples) -> None:
    """Refuses the first example whose tags and tokens differ in number. The prediction path must have been built."""
    for head, prediction in model.paths["predict"].of_kind(Prediction).items():
        tags = model.answer_field(head)
        for lengths, text, counts in _positions(model, examples) if tags.is_tags else ():
            if lengths is prediction.lengths and len(wrong := np.flatnonzero(counts != examples.lengths[tags.name])):
                first = int(wrong[0])
                others = f" So it is in {len(wrong) - 1:,} more examples." if len(wrong) > 1 else ""
                raise UserError(
                    f"{examples.where(first, tags.name)}: field {tags.name} has {examples.lengths[tags.name][first]:,} "
                    f"tags, and field {text.name} has {counts[first]:,} tokens.{others} "
                    + _advice(head, text, examples, first, examples.lengths[tags.name][first])
                )


def _positions(model: Model, examples: Examples) -> Iterator[tuple[Tensor, TokenField, np.ndarray]]:
    """The tensors of lengths that count a field's tokens or words, each with that field and the examples' counts."""
    fields = token_fields(model.fields)
    for name, field in fields.items():
        if not field.config.answer and field.is_sequence:
            yield model.inputs[name].lengths, field, field.ids(examples).lengths[examples.rows]
    for component, outputs in model.paths["predict"].outputs.items():
        words, name = outputs.get(WORDS), model.sequence_field(component) or ""
        if isinstance(words, Features) and isinstance(model.inputs.get(name), Text):
            yield words.lengths, fields[name], examples.lengths[name]


def _advice(head: str, text: TokenField, examples: Examples, index: int, tags: int) -> str:
    if not text.is_text or len(text.references(examples.select(np.array([index])))[0].split()) != tags:
        return "Give each token one tag. White space separates tokens, so none can hold any."
    if text.tokenizer.is_pretrained:
        return f"To tag words and not subwords, wire model.{head} to the encoder's `{WORDS}`."
    return f"If the text is split into words already, add {text.key}.tokenizer=whitespace"
