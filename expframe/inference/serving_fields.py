"""What data/fields.py does in NumPy, in the graph: from a caller's values to the model's, and back."""

from collections.abc import Mapping

from expframe.contract.wires import Features, Prediction
from expframe.core.tensorflow import Tensor, tf, v1
from expframe.data.fields import ArrayField, Field, TokenField
from expframe.data.graph_text import in_graph, unpadded
from expframe.data.lookup_tables import Vocabularies
from expframe.data.tokenizers import tokenizer_for


def placeholders(fields: Mapping[str, Field]) -> dict[str, Tensor]:
    """What a caller gives for each of these fields."""
    lengths = {field.config.length for field in fields.values()}

    def form(field: Field) -> tuple[str, list[int | None]]:
        if isinstance(field, TokenField):
            return "string", [None, None] if as_tokens(field) else [None]
        if field.config.kind == "number":
            return "int32" if field.name in lengths else field.dtype, [None]
        return field.dtype, [None, *field.shape]

    return {name: v1.placeholder(*form(field), name=f"serving/{name}") for name, field in fields.items()}


def as_tokens(field: Field) -> bool:
    """Whether the caller must split and join this field's text. Tokens are [batch, time], padded with ""."""
    return isinstance(field, TokenField) and in_graph(tokenizer_for(field.config)) is None


def encode(field: Field, given: Mapping[str, Tensor], vocabularies: Vocabularies) -> Features:
    if isinstance(field, ArrayField):
        return _array(field, given)
    tokenizer, vocabulary = in_graph(tokenizer_for(field.config)), field.vocabulary
    tokens = tokenizer.split(given[field.name]) if tokenizer else unpadded(given[field.name])
    lengths = tf.cast(tokens.row_lengths(), tf.int32)
    pad = vocabulary.special("pad") if "pad" in vocabulary.specials else vocabulary.unknown
    ids = tokens.with_flat_values(vocabularies.ids(vocabulary, tokens.flat_values)).to_tensor(pad)
    # At least one column, so that no loop in the graph is empty.
    ids = tf.pad(ids, [[0, 0], [0, tf.maximum(0, 1 - tf.shape(ids)[1])]], constant_values=pad)
    ids = tf.ensure_shape(ids, [None, None])
    return Features(ids, lengths, vocabulary) if field.is_sequence else Features(ids[:, 0], None, vocabulary)


def decode(field: Field, prediction: Prediction, vocabularies: Vocabularies) -> Tensor:
    if isinstance(field, ArrayField):
        return tf.reshape(prediction.values, [-1]) if field.config.kind == "number" else prediction.values
    tokens, lengths = vocabularies.tokens(field.vocabulary, prediction.values), prediction.lengths
    if not field.is_sequence:
        return tf.reshape(tokens, [-1])
    if lengths is None:
        lengths = tf.fill(tf.shape(tokens)[:1], tf.shape(tokens)[1])
    if tokenizer := in_graph(tokenizer_for(field.config)):
        return tokenizer.join(tokens, lengths)
    return tf.where(tf.sequence_mask(lengths, tf.shape(tokens)[1]), tokens, "")


def _array(field: ArrayField, given: Mapping[str, Tensor]) -> Features:
    values = tf.cast(given[field.name], field.dtype)
    if values.dtype.is_floating:
        values = _checked(values, tf.math.is_finite(values), f"{field.name} holds a value that is not finite")
    if field.config.kind == "number":
        return Features(values[:, None])
    if (name := field.config.length) is None:
        return Features(values)
    lengths, most = given[name], field.shape[0]
    return Features(values, _checked(lengths, (lengths >= 0) & (lengths <= most), f"{name} must be from 0 to {most}"))


def _checked(values: Tensor, holds: Tensor, message: str) -> Tensor:
    with tf.control_dependencies([tf.raw_ops.Assert(condition=tf.reduce_all(holds), data=[message])]):
        return tf.identity(values)
