"""A causal language model from Hugging Face."""

from dataclasses import dataclass, replace

from expframe.contract import Features, Loss, Prediction, Scope, Text
from expframe.core import tf
from expframe.data.fields.details import WordStarts
from expframe.layers.decoder import Decoder
from expframe.layers.search import continuation_limits, generate
from expframe.layers.stack import Stack, at_word_starts
from expframe.layers.token_output import next_tokens
from expframe.sources.huggingface import HuggingFaceGenerator


@dataclass(frozen=True)
class PretrainedLanguageModel(HuggingFaceGenerator):
    """GPT-2, over a `text` from the model's own tokenizer.

    If the text has a `window`, it is a head that predicts each next token, and continues a prompt. Any other text it
    encodes: `output` [batch, time, n] has a vector for each subword, `words` that of each word's first subword, and
    `last` [batch, n] that of the last token, which has seen them all.
    """

    def build(self, scope: Scope, text: Features) -> Loss | Prediction | dict[str, Features]:
        description = self.describe(scope)
        generator, generation = description.generator.with_dropout(self.dropout), description.generation
        if generator.encoder:
            raise ValueError(f"{self.path} has an encoder. Use it as a PretrainedSeq2Seq.")
        self.tokenizer_of(text.vocabulary, "text", description, generator.decoder, reserved=1)
        decoder = Decoder(scope, generator)
        if text.stepper is None:
            return _encode(decoder, text, generation.start[0])
        if scope.path == "predict":
            return generate(scope, decoder.for_search(text, continuation_limits(text, scope.decode), generation))
        labels = next_tokens(text)
        smoothing = self.label_smoothing if scope.path == "train" else 0.0
        return decoder.loss(replace(labels, values=text.values[:, :-1]), labels, smoothing)


def _encode(decoder: Decoder, text: Features, start: int) -> dict[str, Features]:
    """The model reads its start token first, as it does when it writes. An empty text's `last` is that token's."""
    ids = Features(tf.pad(text.values, [[0, 0], [1, 0]], constant_values=start), tf.add(text.lengths, 1))
    stack = Stack(decoder.blocks, ids)
    vectors = stack.packing.unpack(stack.run(decoder.lookup))
    outputs = {
        "output": text.with_values(vectors[:, 1:]),
        "last": Features(tf.gather(vectors, text.lengths, batch_dims=1)),
    }
    if isinstance(text, Text):
        outputs["words"] = at_word_starts(outputs["output"], text.details[WordStarts.name])
    return outputs
