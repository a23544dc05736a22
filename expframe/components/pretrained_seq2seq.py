"""An encoder-decoder from Hugging Face."""

from dataclasses import dataclass

from expframe.contract import Features, Loss, Prediction, Scope
from expframe.core import tf
from expframe.layers.blocks import Blocks
from expframe.layers.decoder import Decoder
from expframe.layers.search import generate, length_limits
from expframe.layers.stack import EncoderOutput, Stack
from expframe.layers.token_output import teacher_forcing
from expframe.sources.huggingface import HuggingFaceGenerator


@dataclass(frozen=True)
class PretrainedSeq2Seq(HuggingFaceGenerator):
    """T5, Flan-T5, BART or Marian: a head that generates the text `target` from the text `source`.

    Both fields need the model's own tokenizer. Its output `memory` is the encoder's vector for each subword.
    """

    def build(
        self, scope: Scope, source: Features, target: Features | None = None
    ) -> dict[str, Loss | Prediction | Features]:
        description = self.describe(scope)
        generator, generation = description.generator.with_dropout(self.dropout), description.generation
        if generator.encoder is None:
            raise ValueError(f"{self.path} has no encoder. Use it as a PretrainedLanguageModel.")
        tokenizer = self.tokenizer_of(source.vocabulary, "source", description, generator.encoder)
        vocabulary = scope.answer("target").vocabulary
        self.tokenizer_of(vocabulary, "target", description, generator.decoder, len(generation.start))
        assert vocabulary is not None

        decoder, encoder = Decoder(scope, generator), Stack(Blocks(scope, generator.encoder, "encoder/"), source)
        encoded = encoder.run(decoder.lookup)
        memory = encoder.as_memory(encoded, decoder.blocks)
        outputs = {"memory": EncoderOutput(encoder.packing.unpack(encoded), source.lengths, None, generator.encoder)}
        limits = length_limits(tf.subtract(source.lengths, sum(tokenizer.markers)), vocabulary, scope.decode)
        limits = tf.minimum(limits, generator.decoder.max_length - len(generation.start))
        if target:
            inputs, labels = teacher_forcing(target, generation.start, generation.end)
            read = Features(inputs, tf.add(target.lengths, len(generation.start)))
            smoothing = self.label_smoothing if scope.path == "train" else 0.0
            return {"output": decoder.loss(read, labels, smoothing, limits, memory), **outputs}
        size, count = tf.size(limits), len(generation.start)
        start = Features(tf.ensure_shape(tf.tile([generation.start], [size, 1]), [None, count]), tf.fill([size], count))
        return {"output": generate(scope, decoder.for_search(start, limits, generation, memory)), **outputs}
