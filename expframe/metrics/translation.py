"""Corpus-level translation scores, from sacrebleu."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import sacrebleu


@dataclass(frozen=True)
class BLEU:
    """Corpus BLEU, from 0 to 100."""

    tokenize: Literal["13a", "intl", "zh", "char", "none"] = "13a"
    """sacrebleu's tokenizer; `none` for text that is tokenised already."""
    lowercase: bool = False
    """Ignore case."""

    def __call__(self, predictions: Sequence[str], references: Sequence[str]) -> float:
        scorer = sacrebleu.BLEU(tokenize=self.tokenize, lowercase=self.lowercase, force=True)
        return scorer.corpus_score(predictions, [_texts(references)]).score


@dataclass(frozen=True)
class ChrF:
    """The F-score of character n-grams, from 0 to 100."""

    def __call__(self, predictions: Sequence[str], references: Sequence[str]) -> float:
        return sacrebleu.CHRF().corpus_score(predictions, [_texts(references)]).score


def _texts(references: Sequence[str]) -> Sequence[str]:
    if not all(isinstance(reference, str) for reference in references):
        raise ValueError("it scores text, and the answers are classes or numbers. Use another metric or `head`.")
    return references
