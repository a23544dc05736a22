"""A Transformer encoder from Hugging Face."""

from dataclasses import dataclass, replace

from expframe.contract import Features, Scope, Text, zeros
from expframe.core import Tensor, tf
from expframe.data.fields.details import WordStarts
from expframe.huggingface.description import EncoderDescription
from expframe.huggingface.sentence_modules import Dense, Module, Pooling, PoolingMode
from expframe.huggingface.tokenizer import ModelTokenizer
from expframe.layers.activations import activate
from expframe.layers.blocks import Blocks
from expframe.layers.feed_forward import pool_over_time
from expframe.layers.stack import EncoderOutput, Stack, at_word_starts
from expframe.layers.windows import Windows
from expframe.sources.huggingface import HuggingFaceModel


@dataclass(frozen=True)
class PretrainedEncoder(HuggingFaceModel[EncoderDescription]):
    """BERT, DistilBERT, RoBERTa, XLM-R, MPNet or ModernBERT, over `ids` from the model's own tokenizer.

    It gives `output` [batch, time, n], a vector for each subword; `words` [batch, words, n], that of each word's first
    subword; `first` [batch, n], the first token's; and `pooled`, a vector for the sentence, as the model's
    sentence-transformers modules say or else the mean. Words are what white space separates. A pair has no `words`.
    """

    description_class = EncoderDescription

    def build(self, scope: Scope, ids: Features) -> dict[str, Features]:
        description = self.describe(scope)
        architecture = description.architecture.with_dropout(self.dropout)
        tokenizer = self.tokenizer_of(ids.vocabulary, "ids", description, architecture)
        windows = Windows(ids, tokenizer.max_length, tokenizer.markers) if getattr(ids, "has_windows", False) else None
        read = windows.ids if windows else ids
        every, first = Stack(Blocks(scope, architecture), read).encode(_token_types(read.values, tokenizer))
        if windows:
            every, first = windows.join(every), windows.of_first(first)
        output, pooled = EncoderOutput(every, ids.lengths, architecture=architecture), None
        for module in description.modules:
            pooled = _apply(scope, module, output, first, pooled)
        outputs = {"output": output, "pooled": Features(pooled), "first": replace(output, values=first, lengths=None)}
        if isinstance(ids, Text):
            outputs["words"] = at_word_starts(output, ids.details[WordStarts.name])
        return outputs


def _token_types(ids: Tensor, tokenizer: ModelTokenizer) -> Tensor:
    """1 in the second text of a pair. They follow from the ids, so that is all a SavedModel has to be given."""
    if tokenizer.second_text is None:
        return tf.zeros_like(ids)
    separator, count = tokenizer.second_text
    return tf.cast(tf.cumsum(tf.cast(tf.equal(ids, separator), tf.int32), 1, exclusive=True) >= count, tf.int32)


def _apply(scope: Scope, module: Module, output: Features, first: Tensor, pooled: Tensor) -> Tensor:
    if isinstance(module, Pooling):
        return tf.concat([first if mode == "cls" else _pool(output, mode) for mode in module.modes], 1)
    if not isinstance(module, Dense):
        return tf.math.l2_normalize(pooled, 1, epsilon=1e-24)
    # They stay fixed, so that a model need not use `pooled` for every trainable variable to have a gradient.
    pooled @= scope.variable(f"{module.name}/kernel", [pooled.shape[1], module.units], trainable=False)
    if module.bias:
        pooled += scope.variable(f"{module.name}/bias", [module.units], zeros, trainable=False)
    return activate(scope, module.activation, pooled)


def _pool(output: Features, mode: PoolingMode) -> Tensor:
    if mode in ("max", "lasttoken"):
        return pool_over_time(output, "max" if mode == "max" else "last")
    weights = tf.cast(output.mask, tf.float32)
    weights = tf.cumsum(weights, 1) * weights if mode == "weightedmean" else weights
    total = tf.reduce_sum(weights, 1, keepdims=True)
    weights /= tf.sqrt(total) if mode == "mean_sqrt_len_tokens" else total
    return tf.matmul(weights[:, None], output.values)[:, 0]
