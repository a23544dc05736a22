"""Tells from the references alone, before any training, whether a built-in metric can score them."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from expframe.data.references import all_references
from expframe.metrics.classification import F1, Accuracy, Matthews, Precision, Recall
from expframe.metrics.probabilities import RocAuc
from expframe.metrics.regression import MAE, MSE, R2, Pearson, Spearman
from expframe.metrics.spans import SpanF1
from expframe.metrics.summarisation import ROUGE, misread_words
from expframe.metrics.translation import BLEU, ChrF, TextMetric, count_words

_LONGEST_NGRAM = 4
# English has a name or a loanword with an accent here and there. German and French have far more.
_MOST_MISREAD_WORDS = 0.02
_CORRELATIONS = (Matthews, Pearson, Spearman)


class MeaninglessScore(ValueError):
    """A metric would give a number, but not one that says anything about the model."""


def check_references(metric: Any, references: Sequence[Any], are_classes: bool) -> None:
    """Raises the ValueError that scoring would. A user's own metric is left alone, even if it extends one of ours."""
    if type(metric) in (Accuracy, F1, Precision, Recall, SpanF1, MSE, MAE, R2, *_CORRELATIONS):
        metric(references, references)
    elif type(metric) in (BLEU, ChrF, ROUGE):
        metric.signature(references)
        # Classes that are whole sentences, as where a reply is chosen from a list, can be scored as text.
        if are_classes and median(map(count_words, references)) < _LONGEST_NGRAM:
            raise MeaninglessScore(
                "it scores text, and the answers are classes. Use Accuracy or F1, or another `head`."
            )


def doubt(key: str, metric: Any, references: Sequence[Any]) -> str | None:
    """Why a score would be distorted, or about 0 whatever the model predicted. `key` is its place in the config."""
    if type(metric) in _CORRELATIONS and not metric(references, references):
        return f"{key} is always 0 on a set whose answers are all the same. Score examples whose answers differ."
    if type(metric) is SpanF1 and all(isinstance(tag, int) for tags in references for tag in tags):
        return (
            f"{key}: the tags are numbers, which mark no spans, so it scores each word on its own. For spans, give the "
            "tags as names such as B-PER and O."
        )
    if type(metric) is RocAuc and len(set(references)) == 1:
        return f"{key} says nothing of a set whose answers are all the same. Score examples whose answers differ."
    if type(metric) is ROUGE:
        return _doubt_rouge(key, metric, references)
    if type(metric) is not BLEU:
        return None
    if better := metric.better_tokenizer(references):
        return (
            f"{key}: the references have no spaces between words, so tokenize={metric.tokenize} scores even good "
            f"translations near 0. Add {key}.tokenize={better}: to a training command it begins a new run, and to "
            "mode=evaluate run_dir=RUN it scores this one."
        )
    if not metric.can_be_positive(references):
        return (
            f"{key} is always 0, as no reference has {_LONGEST_NGRAM} tokens. ChrF or Accuracy can score short texts."
        )
    return None


def _doubt_rouge(key: str, metric: ROUGE, references: Sequence[str]) -> str | None:
    share, word = misread_words(references)
    if share > _MOST_MISREAD_WORDS:
        return (
            f"{key} {'means nothing here' if share > 0.5 else 'is distorted'}: ROUGE sees only a to z and 0 to 9, so "
            f"it drops or cuts up {share:.0%} of the references' words, such as {word:.30}. ChrF scores any script."
        )
    if metric.variant == "rouge2" and max(count_words(text) for one in references for text in all_references(one)) < 2:
        return f"{key} is about 0, as no reference has two words. Set {key}.variant=rouge1."
    if metric.misses_sentences(references):
        return (
            f"{key}: rougeLsum takes each line for a sentence, and the references are read as one line each, so it "
            f"equals rougeL. Add {key}.split_sentences=true."
        )
    return None


def is_sacrebleu(metric: Any) -> bool:
    """Whether a metric's score is sacrebleu's own."""
    return isinstance(metric, TextMetric) and type(metric).__call__ is TextMetric.__call__


def signature(metric: Any, references: Sequence[Any]) -> str | None:
    """How a score is computed, for a metric whose score is sacrebleu's or rouge-score's own."""
    return metric.signature(references) if is_sacrebleu(metric) or type(metric) is ROUGE else None
