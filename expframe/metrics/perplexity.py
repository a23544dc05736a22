"""Perplexity, which scores a head's loss and needs no predictions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

# Beyond this, a float overflows.
_LARGEST_EXPONENT = 700.0


@dataclass(frozen=True)
class Perplexity:
    """e to the mean cross-entropy of a head that writes text. The end of each line or answer counts as a token.

    Perplexities per token can be compared only between models with the same vocabulary.
    """

    higher_is_better = False

    per: Literal["token", "word"] = "token"
    """What the summed loss is divided by: the tokens of the model's own vocabulary, or the words between spaces."""

    def __call__(self, predictions: Sequence[float], references: Sequence[Any]) -> float:
        """`predictions` has the summed loss, and `references` the number of tokens and the number of words."""
        tokens, words = references
        return math.exp(min(sum(predictions) / max(tokens if self.per == "token" else words, 1), _LARGEST_EXPONENT))

    def signature(self, tokenizer: str, tokens: int, window: int | None) -> str:
        """What the score is per, and what else decides whether two can be compared."""
        context = f"window:{window}" if window else "window:example"
        return f"per:{self.per}|tokenizer:{tokenizer}|vocabulary:{tokens}|{context}|line-ends:counted"
