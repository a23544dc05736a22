"""Describes a file of vectors to someone who wants to know whether it is the right one."""

from difflib import get_close_matches
from itertools import islice
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from expframe.core import UserError, format_bytes, listing
from expframe.files.inputs import locate
from expframe.files.locations import parse_location
from expframe.vectors.formats import fasttext
from expframe.vectors.matrix import row_chunks
from expframe.vectors.selection import Selection
from expframe.vectors.spelling import WORD_MARKS, display_word
from expframe.vectors.store import VectorStore, open_quietly

_NEIGHBOURS = 10
_FIRST_WORDS = 8
# Words whose neighbours show at a glance whether English vectors are sound.
_EXAMPLE_WORDS = ("king", "water", "house", "good")
# Files list common words first, and comparing with millions would take minutes.
_WORDS_FOR_SUGGESTIONS = 50_000


def describe(location: str, *, word: str | None = None, encoding: str = "utf-8", word_list: str | None = None) -> str:
    """Format, container, size, warnings, and the neighbours of `word`, which for bare rows is a row's number.

    The words are held in memory, and the values only a few megabytes at a time.
    """
    store = open_quietly(location, Selection(None, None, False), encoding, word_list)
    summary = store.summary
    size = f"{store.total:,} vectors x {store.width:,}, {format_bytes(4 * store.total * store.width)} as float32"
    if not parse_location(location).model and (path := locate(location)).is_file():
        size += f"; the file has {format_bytes(path.stat().st_size)}"
    facts = [
        ("format", summary.format),
        *([("commit", summary.commit)] if summary.commit else []),
        ("container", " in ".join(reversed(summary.layers)) or "none"),
        ("size", size),
        ("words", "none: bare rows" if store.bare else " ".join(map(display_word, store.words[:_FIRST_WORDS]))),
        *([("subwords", f"a whole word is spelt {summary.word_mark}")] if summary.word_mark else []),
        *(("warnings", warning) for warning in summary.warnings or ["none"]),
    ]

    def name(row: int) -> str:
        return f"row {row}" if store.bare else display_word(store.words[row])

    row = _row_of(location, store, word)
    if row is not None:
        title, query = name(row), store.take(np.array([row]))[0]
    else:
        assert word is not None
        title, query = (
            f"{display_word(word)} (made from subwords)",
            _unknown_word_vector(location, store, word, encoding),
        )
    lines = [location, *(f"  {label:<10} {fact}" for label, fact in facts), f"Nearest to {title}, by cosine:"]
    return "\n".join(lines + [f"  {cosine:6.3f}  {name(other)}" for other, cosine in _nearest(store, query, row)])


def _row_of(location: str, store: VectorStore, word: str | None) -> int | None:
    if store.bare:
        if word is not None and not (word.isdecimal() and int(word) < store.total):
            raise UserError(
                f"{location} has rows without words, so {word!r} cannot be looked up. Name its word list, or a row "
                f"from 0 to {store.total - 1}."
            )
        return int(word or 0)
    words = store.words
    if word is None:
        example = next((words.index(known) for known in _EXAMPLE_WORDS if known in words), None)
        ordinary = (row for row, known in enumerate(words) if len(known) > 3 and known.isalpha())
        return next(ordinary, 0) if example is None else example
    spellings = (word, normalize("NFC", word), normalize("NFD", word))
    if mark := store.summary.word_mark:
        rows = WORD_MARKS[mark].rows_by_word(words)
        if found := [rows[spelling] for spelling in spellings if spelling in rows]:
            return found[0]
    return next((words.index(spelling) for spelling in spellings if spelling in words), None)


def _unknown_word_vector(location: str, store: VectorStore, word: str, encoding: str) -> NDArray[np.float32]:
    if store.summary.format == fasttext.FORMAT:
        single = open_quietly(location, Selection([word], None, False), encoding, None)
        if single.words:
            return single.take(np.array([0]))[0]
    folded = word.casefold()
    close = [known for known in store.words if known.casefold() == folded]
    close = close or get_close_matches(word, islice(store.words, _WORDS_FOR_SUGGESTIONS))
    advice = f"Did you mean {' or '.join(close[:3])}?" if close else f"It starts with {listing(store.words[:5])}."
    raise UserError(f"{location} has no vector for {word!r}. {advice}")


def _nearest(store: VectorStore, query: NDArray[np.float32], own_row: int | None) -> list[tuple[int, float]]:
    direction = _normalize_rows(query)
    best: list[tuple[int, float]] = []
    for rows in row_chunks(store.count, store.width):
        cosines = _normalize_rows(store.take(rows)) @ direction
        top = np.argsort(-cosines, kind="stable")[: _NEIGHBOURS + 1]
        best += [(row, float(cosines[index])) for index in top if (row := int(rows[index])) != own_row]
        best = sorted(best, key=lambda pair: -pair[1])[:_NEIGHBOURS]
    return best


def _normalize_rows(vectors: NDArray[np.float32]) -> NDArray[np.float64]:
    """In float64, where no square overflows. Zero stays zero."""
    wide = vectors.astype(np.float64)
    wide /= np.maximum(np.sqrt(np.einsum("...i,...i", wide, wide)), np.finfo(np.float64).tiny)[..., None]
    return wide
