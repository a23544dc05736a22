"""A head that predicts the next token."""

from dataclasses import dataclass, replace
from typing import Any

from expframe.config.structure import Fraction
from expframe.contract import Component, Features, Loss, Prediction, Scope, Table
from expframe.core import Tensor, tf
from expframe.layers.search import StepDecoder, continuation_limits, generate, right_aligned
from expframe.layers.stepping import read_all
from expframe.layers.token_output import TokenOutput, next_tokens, target_vocabulary


@dataclass(frozen=True)
class LanguageModel(Component):
    """A head that predicts each token of `target`, a text with a `window`, from `x` at the token before it.

    `x` must be computed from that text left to right: by an `Embedding`, and then any of `Dropout`, an `RNN` that is
    not bidirectional and a causal `TransformerEncoder`. If `embedding` is wired to the table, that is the output layer
    too. In prediction the text is a prompt, and the answer is its continuation.
    """

    dropout: Fraction = 0.0
    """The dropout rate on `x`."""

    def build(self, scope: Scope, x: Features, target: Features, embedding: Table | None = None) -> Loss | Prediction:
        if (vocabulary := target.vocabulary) is None or target.stepper is None:
            raise ValueError("`target` must be a text field with `answer: true` and a `window`, such as 64.")
        if x.stepper is None:
            raise ValueError(
                "`x` could see the token that it is to predict. Compute it from `target` by an Embedding, and then "
                "only by Dropout, an RNN with bidirectional=false or a TransformerEncoder with causal=true."
            )
        output = TokenOutput.create(
            scope, x.width, target_vocabulary(embedding, target) if embedding else vocabulary, embedding
        )
        if scope.path != "predict":
            return output.loss(scope.dropout(x.values[:, :-1], self.dropout), next_tokens(target), 0.0)
        stepper, prompts = x.stepper(), right_aligned(target)

        def step(state: Any, ids: Tensor, memory: Any) -> tuple[Any, Tensor]:
            return stepper.step(state, ids, tf.ones_like(ids, tf.bool))

        state, limits = read_all(stepper, prompts[:, :-1]), continuation_limits(target, scope.decode)
        return generate(scope, replace(StepDecoder.writing(vocabulary, step, output, state, (), limits), start=prompts))
