"""ROUGE, from Google's rouge-score. That package brings NLTK with it, so it is an extra."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from statistics import fmean
from typing import Any, Literal

import regex

from expframe.data.references import all_references
from expframe.metrics.translation import require_texts

# NLTK's sentence splitter, which rouge-score can use, needs a download.
_SENTENCE_BREAK = regex.compile(r"""(?<=[.!?]["'”’)\]]*) +(?=\S)""")
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")


@dataclass(frozen=True)
class ROUGE:
    """The mean of each example's ROUGE F-measure, from 0 to 1, against the reference that scores best.

    It is rouge-score's, which ignores case and sees only a to z and 0 to 9. It needs `pip install 'expframe[rouge]'`.
    """

    variant: Literal["rouge1", "rouge2", "rougeL", "rougeLsum"] = "rougeL"
    """Words, pairs of words, the longest common subsequence, or that of each line of a summary."""
    stem: bool = False
    """Reduce English words with the Porter stemmer, as rouge-score's `use_stemmer` does."""
    split_sentences: bool = False
    """For `rougeLsum`: begin a line after each `.`, `!` or `?` that a space follows."""

    def __post_init__(self) -> None:
        if self.split_sentences and self.variant != "rougeLsum":
            raise ValueError("`split_sentences` has an effect only with `variant: rougeLsum`.")

    def __call__(self, predictions: Sequence[str], references: Sequence[str]) -> float:
        return fmean(self.by_example(predictions, references))

    def by_example(self, predictions: Sequence[str], references: Sequence[str]) -> list[float]:
        scorer, pairs = self._scorer(), zip(predictions, map(all_references, require_texts(references)), strict=True)
        scores = (scorer.score_multi(list(map(self._lines, texts)), self._lines(output)) for output, texts in pairs)
        return [float(score[self.variant].fmeasure) for score in scores]

    def signature(self, references: Sequence[str]) -> str:
        """How these references are scored, in the style of sacrebleu's signatures."""
        self._scorer()
        count, *others = {len(all_references(answer)) for answer in require_texts(references)}
        settings = {"nrefs": "var" if others else count, "variant": self.variant, "stem": "yes" if self.stem else "no"}
        if self.variant == "rougeLsum":
            settings["split"] = "sentences" if self.split_sentences else "lines"
        return "|".join(f"{key}:{value}" for key, value in (settings | {"rouge-score": version("rouge-score")}).items())

    def misses_sentences(self, references: Sequence[str]) -> bool:
        """Whether it is to score sentence by sentence, yet most references have several on their only line."""
        if self.variant != "rougeLsum" or self.split_sentences:
            return False
        return fmean("\n" not in text and bool(_SENTENCE_BREAK.search(text)) for text in references) > 0.5

    def _lines(self, text: str) -> str:
        return _SENTENCE_BREAK.sub("\n", text) if self.split_sentences else text

    def _scorer(self) -> Any:
        try:
            from rouge_score import rouge_scorer, tokenizers
        except ImportError as error:
            raise ValueError("ROUGE needs an extra. Install it with: pip install 'expframe[rouge]'") from error
        # Left to choose the same tokenizer itself, it logs that, which configures the host program's logging.
        return rouge_scorer.RougeScorer([self.variant], tokenizer=tokenizers.DefaultTokenizer(self.stem))


def misread_words(references: Sequence[str]) -> tuple[float, str]:
    """The share of words that rouge-score drops or cuts up, as they are not ASCII, and the first of them."""
    words = [word for answer in references for text in all_references(answer) for word in _WORD.findall(text)]
    misread = [word for word in words if not word.isascii()]
    return len(misread) / max(1, len(words)), "".join(misread[:1])
