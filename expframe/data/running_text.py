"""A language model's examples: its lines as one running text in windows, or each line whole."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from expframe.data.columns import Examples, IdColumn, TokenColumn
from expframe.data.fields import Field, TextField


@dataclass(frozen=True, eq=False)
class Framed(Examples):
    """Examples whose first token is only context, and whose other tokens are to be predicted."""

    words: int = field(default=0, kw_only=True)
    """`count_words_and_ends` of all the lines."""


def running_text(fields: Mapping[str, Field]) -> TextField | None:
    """The field of a language model, which then has no other."""
    return next((text for text in fields.values() if isinstance(text, TextField) and text.config.window), None)


def in_windows(examples: Examples, fields: Mapping[str, Field]) -> Examples:
    """The lines end to end, cut so that every token is predicted once. Other models' examples stay as they are.

    A window begins with the last token of the one before it, and the first window with the start token.
    """
    if not (text := running_text(fields)) or isinstance(examples, Framed):
        return examples
    ids, offsets = _whole_lines(text, examples)
    stream, size = np.delete(ids, offsets[1:-1]), int(text.config.window or 0)
    cuts = np.arange(size, len(stream) - 1, size)
    offsets = np.r_[0, cuts + np.arange(1, len(cuts) + 1), len(stream) + len(cuts)]
    words = count_words_and_ends(text.references(examples))
    return _framed(
        text, Examples({}, np.arange(len(offsets) - 1)), np.insert(stream, cuts, stream[cuts]), offsets, words
    )


def in_lines(examples: Examples, fields: Mapping[str, Field]) -> Examples:
    """Each line on its own, from the start token to its end. Other models' examples stay as they are."""
    if not (text := running_text(fields)):
        return examples
    return _framed(text, Examples({}, np.arange(len(examples)), examples.origin), *_whole_lines(text, examples))


def count_words_and_ends(lines: Iterable[str]) -> int:
    """The words that white space separates, and one more for the end of each line."""
    return sum(len(line.split()) + 1 for line in lines)


def _whole_lines(text: TextField, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """The ids of all lines, each with a start token and its end; and where each begins, and the last ends."""
    ids = text.ids(examples)
    ends = np.cumsum(ids.lengths[examples.rows], dtype=np.int64)
    return np.insert(ids.flat(examples.rows), ends, text.line_end), np.r_[0, ends + np.arange(1, len(ends) + 1)]


def _framed(text: TextField, like: Examples, ids: np.ndarray, offsets: np.ndarray, words: int = 0) -> Framed:
    tokens = list(text.vocabulary.tokens)
    column = TokenColumn(tokens, ids, offsets)
    encoded = IdColumn(column, np.arange(len(tokens), dtype=np.int32), np.ones(len(tokens), np.int64))
    return Framed({text.name: column}, like.rows, like.origin, {(text.name, text.vocabulary): encoded}, words=words)
