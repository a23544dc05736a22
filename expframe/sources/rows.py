"""Aligns a source's rows with a variable's: by word where both have words, and by position where that is safe."""

from collections.abc import Callable, Sequence

import numpy as np

from expframe.core import UserError
from expframe.data.tokenizers import respell
from expframe.data.vocabulary import first_rows
from expframe.sources.base import Blocks, VariableSpec
from expframe.vectors.spelling import WordSurvey, display_word

_ROWS_FOR_STATISTICS = 50_000

MISSING = -1
"""Stands for the source's row where it has none."""


def match_words(ours: Sequence[str], theirs: Sequence[str]) -> np.ndarray:
    """Their row for each of our words, or MISSING. Files list the commonest spelling first, so the first wins."""
    if ours == theirs:
        return np.arange(len(ours))
    if 0 < len(theirs) < len(ours) and ours[: len(theirs)] == theirs and set(ours[len(theirs) :]).isdisjoint(theirs):
        # An extended vocabulary. Even a word that is listed twice keeps each of its rows.
        return np.r_[np.arange(len(theirs)), np.full(len(ours) - len(theirs), MISSING)]
    rows = first_rows(theirs, set(ours))
    return np.fromiter((rows.get(word, MISSING) for word in ours), np.int64, len(ours))


def align_rows(
    spec: VariableSpec, shape: Sequence[int], words: Sequence[str] | None, key: str, source: str
) -> np.ndarray:
    """The source's row for each of a variable's. `words` are those of the source's rows, where they are known."""
    vocabulary, count = spec.vocabulary, shape[0] if shape else None
    if count is None or tuple(shape[1:]) != spec.shape[1:] or (vocabulary is None and count != spec.shape[0]):
        raise spec.shape_error(key, source, shape)
    if vocabulary is None:
        return np.arange(count)
    if words is not None:
        if len(words) != count:
            raise UserError(f"{key}: {source} has {count:,} rows, and its word list has {len(words):,} words.")
        rows = match_words(vocabulary.tokens, respell(words, vocabulary.tokens, vocabulary.specials.values()))
        if np.sum(rows != MISSING) <= sum(token in words for token in vocabulary.specials.values()):
            theirs = " ".join(map(display_word, WordSurvey(words).examples()))
            raise UserError(
                f"{key}: {source} has none of the words of field {vocabulary.name}. Its own include: {theirs}"
            )
        return rows
    if vocabulary.listed is None:
        raise UserError(
            f"{key}: the rows of {source} have no words, and the vocabulary of {vocabulary.name} was built here, so "
            f"words would get each other's rows. Name the source's word list in model.{spec.component}.init.word_list, "
            f"or make it the vocabulary with data.fields.{vocabulary.name}.vocab.path."
        )
    if count != vocabulary.listed:
        raise UserError(
            f"{key}: {source} has {count:,} rows, and the word list of {vocabulary.name} {vocabulary.listed:,}."
        )
    return np.r_[np.arange(count), np.full(len(vocabulary) - count, MISSING)]


def gather_rows(spec: VariableSpec, take: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, seed: int) -> Blocks:
    """The source's rows, block by block. Missing ones are drawn with the mean and spread of those found."""
    random, statistics = spec.random(seed), None
    for span in spec.row_ranges():
        wanted = rows[span.start : span.stop]
        found = wanted != MISSING
        if found.all():
            yield take(wanted)
            continue
        if statistics is None:
            sample = take(rows[rows != MISSING][:_ROWS_FOR_STATISTICS])
            statistics = sample.mean(0, np.float64), sample.std(0 if len(sample) > 1 else None, np.float64)
        block = np.empty((len(span), *spec.shape[1:]), np.float32)
        block[found] = take(wanted[found])
        block[~found] = random.normal(*statistics, (int(np.sum(~found)), *spec.shape[1:]))
        yield block
