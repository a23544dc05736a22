"""Corpus-level translation scores, from sacrebleu."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

import regex
import sacrebleu

from expframe.data.references import all_references

# The scripts that are written without spaces between words.
_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan", "Yi", "Javanese", "Balinese")
_UNSPACED = "[" + "".join(rf"\p{{{script}}}" for script in _SCRIPTS) + r"\p{Line_Break=Complex_Context}]"
# Text that was segmented into words has a space after every two to four characters. Thai has one after each phrase.
_MOST_SPACES_PER_CHARACTER = 0.15
_SPLIT_AT_SPACES = ("13a", "intl", "none")


class TextMetric(ABC):
    """A score that sacrebleu computes, against all the references of each text."""

    def __call__(self, predictions: Sequence[str], references: Sequence[str]) -> float:
        return self._scorer(require_texts(references)).corpus_score(predictions, reference_streams(references)).score

    def signature(self, references: Sequence[str]) -> str:
        """How these references are scored, in the form that sacrebleu asks papers to report."""
        scorer = self._scorer(require_texts(references))
        # It learns the number of references only by scoring, so it gets a blank example for each number.
        counts = {len(all_references(answer)) for answer in references} or {1}
        scorer.corpus_score([""] * len(counts), list(zip_longest(*([""] * count for count in counts))))
        return scorer.get_signature().format()

    @abstractmethod
    def _scorer(self, references: Sequence[str]) -> sacrebleu.metrics.base.Metric: ...


@dataclass(frozen=True)
class BLEU(TextMetric):
    """Corpus BLEU, from 0 to 100."""

    tokenize: Literal["auto", "13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab"] = "auto"
    """sacrebleu's tokenizer. `auto` is `13a`, unless the references have no spaces between words: then `zh` for
    Chinese, and `char` for Japanese, Thai and the like. `none` is for text that is tokenised already."""
    lowercase: bool = False
    """Ignore case."""

    def better_tokenizer(self, references: Sequence[str]) -> str | None:
        """The tokenizer that the references need, if the chosen one would take whole phrases for words."""
        if self.tokenize in _SPLIT_AT_SPACES and (needed := _tokenizer_for(references)) not in _SPLIT_AT_SPACES:
            return needed
        return None

    def can_be_positive(self, references: Sequence[str]) -> bool:
        """Whether any reference has an n-gram of the highest order, without which even a copy of them scores 0."""
        scorer = self._scorer(references)
        texts = (text for answer in references for text in all_references(answer))
        return any(len(scorer.tokenizer(text).split()) >= scorer.max_ngram_order for text in texts)

    def _scorer(self, references: Sequence[str]) -> sacrebleu.BLEU:
        tokenize = _tokenizer_for(references) if self.tokenize == "auto" else self.tokenize
        try:
            return sacrebleu.BLEU(tokenize=tokenize, lowercase=self.lowercase, force=True)
        except RuntimeError as error:
            extra = tokenize.removesuffix("-mecab")
            raise ValueError(f"{tokenize} needs MeCab. Install it with: pip install 'sacrebleu[{extra}]'") from error


@dataclass(frozen=True)
class ChrF(TextMetric):
    """The F-score of character n-grams, from 0 to 100."""

    def _scorer(self, references: Sequence[str]) -> sacrebleu.CHRF:
        return sacrebleu.CHRF()


def reference_streams(references: Sequence[str]) -> list[Sequence[str | None]]:
    """As sacrebleu takes them: every example's first reference, then every second, with None where there is none."""
    return list(zip_longest(*map(all_references, references)))


def count_words(text: str) -> int:
    """Roughly: in a script without spaces, every two characters count as one."""
    return max(len(text.split()), len(regex.findall(_UNSPACED, text)) // 2)


def _tokenizer_for(references: Sequence[str]) -> str:
    """It depends on the references alone, and not on what is installed, so all of a run's dev scores are comparable."""
    text = "\n".join(references)

    def count(pattern: str) -> int:
        return len(regex.findall(pattern, text, regex.VERSION1))

    characters, other_words = count(_UNSPACED), count(rf"[[\p{{L}}\p{{M}}]--{_UNSPACED}]+")
    spaces = count(f"(?<={_UNSPACED}) +(?={_UNSPACED})")
    if characters <= other_words or spaces > _MOST_SPACES_PER_CHARACTER * characters:
        return "13a"
    # sacrebleu's `zh` splits only Han characters, and leaves the kana of Japanese joined.
    return "zh" if count(r"\p{Han}") > 0.9 * characters else "char"


def require_texts(references: Sequence[str]) -> Sequence[str]:
    if not all(isinstance(reference, str) for reference in references):
        raise ValueError("it scores text, and the answers are classes or numbers. Use another metric or `head`.")
    return references
