"""Fills a table from a file of word vectors."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, Literal

import numpy as np

from expframe.config.model import ComponentConfig, InitConfig
from expframe.core import UserError, listing
from expframe.data.corpus import Corpus
from expframe.data.fields import declare_fields, token_fields
from expframe.data.vocabulary import Vocabulary, first_rows
from expframe.files.locations import display_name
from expframe.sources.base import RowAssignment, VariableSpec, WeightAssignment, WeightSource
from expframe.sources.rows import MISSING, align_rows, gather_rows, match_words
from expframe.vectors.spelling import display_word
from expframe.vectors.store import VectorStore, open_vectors

_MISSED_WORDS_KEPT = 20
_MISSED_WORDS_SHOWN = 8
# So few matches may be only punctuation, in a file that spells its words in another way.
_POOR_COVERAGE = 0.2


class WordVectors(WeightSource):
    """A file of word vectors, which fills a component's one table. Only the vectors of its words are parsed."""

    setting = "vectors"
    takes_hub_models = True

    def __init__(self, name: str, component: ComponentConfig, corpus: Corpus, seed: int, folder: Path) -> None:
        super().__init__(name, component, corpus, seed, folder)
        self._location = str(self.init.vectors)
        self._open = partial(open_vectors, self._location, encoding=self.init.encoding, word_list=self.init.word_list)
        self._opened: VectorStore | None = None
        self._added_rows = np.empty(0, np.int64)
        """The file's rows for the tokens that `extend_vocabulary` added."""

    @classmethod
    def locations(cls, init: InitConfig) -> dict[str, str]:
        return {"vectors": str(init.vectors)} | super().locations(init)

    def extend_vocabulary(self, vocabulary: Vocabulary, count: int | Literal["all"]) -> Vocabulary:
        if count == "all":
            self._opened = self._open(spelt_like=self._words(vocabulary))
        else:
            self._opened = self._open(words=set(self._words(vocabulary)), first=count, fold_case=True)
        if self._opened.bare:
            raise UserError(f"{self.key}: {self._location} has no words for the vocabulary. Name them in word_list.")
        words = self._opened.words[: self._opened.total if count == "all" else min(count, self._opened.total)]
        tokens = _normalise(words, self.corpus.data.fields[vocabulary.name].lowercase)
        is_new = np.ones(len(tokens), bool)
        if tokens is not words:
            is_new[:] = False
            is_new[list(first_rows(tokens, {token for token in tokens if "\n" not in token}).values())] = True
        is_new &= ~np.fromiter(map(set(vocabulary.tokens).__contains__, tokens), bool, len(tokens))
        self._added_rows = np.flatnonzero(is_new)
        return replace(vocabulary, tokens=[*vocabulary.tokens, *compress(tokens, is_new.tolist())])

    def shape(self, local_name: str, vocabulary: Vocabulary | None) -> Sequence[int]:
        return self._store(vocabulary).shape

    def supply(self, variables: list[VariableSpec]) -> WeightAssignment:
        tables = [variable for variable in variables if variable.is_table]
        if len(tables) != 1:
            raise UserError(f"{self.key}: vectors fill a component with one table, and this one has {len(tables)}.")
        table, vocabulary = tables[0], tables[0].vocabulary
        store = self._store(vocabulary)
        if store.width != table.shape[1]:
            raise UserError(
                f"{self.key}: {self._location} has vectors of {store.width} values, and {table.name} has rows of "
                f"{table.shape[1]}. Set model.{table.component}.dim=auto."
            )
        if self.init.width_only:
            return WeightAssignment({}, {})
        record, name = self._identify(store)
        if store.bare or vocabulary is None:
            rows = align_rows(table, store.shape, None, self.key, self._location)
            record["summary"] = f"from {name}: {store.count:,} rows, by position"
        else:
            rows, record["coverage"] = self._match(vocabulary, store)
            record["summary"] = f"from {name}: {_describe_coverage(record['coverage'])}"
            if store.is_respelt:
                record["summary"] += f"\nits rows are subwords: {store.summary.word_mark} is taken for word"
            if record["coverage"]["found"] < _POOR_COVERAGE * record["coverage"]["words"]:
                record["summary"] += f"\nthe file has words such as: {_examples(store)}"
        return WeightAssignment({table.name: partial(gather_rows, table, store.take, rows, self.seed)}, record)

    def supply_rows(self, table: VariableSpec, rows: np.ndarray) -> RowAssignment:
        """The vectors of the words in these rows, which are new to a table that is otherwise an earlier run's."""
        assert table.vocabulary is not None
        words = [table.vocabulary.tokens[row] for row in rows.tolist()]
        store = self._opened or self._open(words=set(words), fold_case=True)
        if store.width != table.shape[1]:
            raise UserError(
                f"{self.key}: {self._location} has vectors of {store.width} values, and the earlier rows of "
                f"{table.name} have {table.shape[1]}. Name vectors of that width, or draw the new rows at random with "
                f"{self.key}=null"
            )
        theirs, _ = _find_words(words, store)
        is_found = theirs != MISSING
        found, missed = theirs[is_found], list(compress(words, ~is_found))
        record, name = self._identify(store)
        record["new_words"] = {"words": len(words), "found": len(found), "missed": missed[:_MISSED_WORDS_KEPT]}
        record["summary"] = f"new rows from {name}: {len(found):,} of {len(words):,} words found"
        if store.bare:
            record["summary"] += ", as its rows have no words"
        if missed:
            record["summary"] += f"\ndrawn at random: {listing(missed, _MISSED_WORDS_SHOWN)}"
        # It fills no variable whole.
        return RowAssignment(rows[is_found], lambda places: store.take(found[places]), record | {"variables": []})

    def _identify(self, store: VectorStore) -> tuple[dict[str, Any], str]:
        """What run.json says of the file, and what a summary calls it."""
        record = {"kind": "vectors", "path": self._location, "checksum": store.checksum}
        if commit := store.summary.commit:
            return record | {"commit": commit}, f"{display_name(self._location)} (commit {commit[:7]})"
        return record, display_name(self._location)

    def _words(self, vocabulary: Vocabulary) -> list[str]:
        """The tokens that have to be looked up, as the file would spell them."""
        tokens = vocabulary.tokens[: len(vocabulary) - len(self._added_rows)]
        field = token_fields(declare_fields(self.corpus.data))[vocabulary.name]
        return list(map(field.tokenizer.spelling, tokens))

    def _store(self, vocabulary: Vocabulary | None) -> VectorStore:
        if self._opened is None:
            wanted = None if vocabulary is None else set(self._words(vocabulary))
            self._opened = self._open(words=wanted, fold_case=wanted is not None)
        return self._opened

    def _match(self, vocabulary: Vocabulary, store: VectorStore) -> tuple[np.ndarray, dict[str, Any]]:
        words = self._words(vocabulary)
        rows, folded = _find_words(words, store)
        composed = sum(word in store.composed for word in set(words) - set(vocabulary.specials.values()))
        rows = np.r_[rows, self._added_rows]
        counts = vocabulary.token_counts(self.corpus.counts(vocabulary.name))
        coverage = _measure_coverage(vocabulary, rows != MISSING, counts)
        if not coverage["found"]:
            raise UserError(
                f"{self.key}: {self._location} has none of the {coverage['words']:,} words of field {vocabulary.name}, "
                f"such as {', '.join(coverage['missed'][:5])}.\n"
                f"  Its own words include: {_examples(store)}\n"
                "  If they have a prefix or a tag, copy the rows that you want to a file without it. Otherwise check "
                f"the file's language, and {self.key.removesuffix(self.setting)}encoding."
            )
        return rows, coverage | {"case_folded": folded, "from_subwords": composed}


def _examples(store: VectorStore) -> str:
    return " ".join(map(display_word, store.summary.examples))


def _find_words(words: list[str], store: VectorStore) -> tuple[np.ndarray, int]:
    """The store's row for each word, or MISSING, and how many were found only in another case."""
    rows = match_words(words, store.words)
    # Another Unicode form is the same word; another case is a fallback.
    _match_loosely(rows, words, store.words, lowercase=False)
    return rows, _match_loosely(rows, words, store.words, lowercase=True)


def _match_loosely(rows: np.ndarray, words: list[str], available: list[str], lowercase: bool) -> int:
    """Looks for the missing words again in a looser spelling, and returns how many that found."""
    missing = np.flatnonzero(rows == MISSING)
    if len(missing):
        wanted = _normalise([words[row] for row in missing], lowercase)
        rows[missing] = match_words(wanted, _normalise(available, lowercase))
    return int(np.sum(rows[missing] != MISSING))


def _normalise(words: list[str], lowercase: bool) -> list[str]:
    """Words as a tokenizer would spell them. If that changes none, the same list object is returned."""
    # All at once, because a call for each of millions of words takes seconds.
    joined = "\0".join(words)
    normalised = unicodedata.normalize("NFC", joined.lower() if lowercase else joined)
    if normalised == joined and "\n" not in joined:
        return words
    return [unicodedata.normalize("NFC", word.lower() if lowercase else word) for word in words]


def _measure_coverage(vocabulary: Vocabulary, found: np.ndarray, counts: Counter[str]) -> dict[str, Any]:
    """How much of a vocabulary, and of the training text's `counts`, the `found` rows cover, special tokens aside."""
    specials = set(vocabulary.specials.values())
    missed = [token for row in np.flatnonzero(~found).tolist() if (token := vocabulary.tokens[row]) not in specials]
    missed.sort(key=lambda token: -counts[token])
    rows = vocabulary.lookup(counts)
    covered = found[rows] & (rows != vocabulary.unknown)
    return {
        "words": len(vocabulary) - len(specials),
        "found": len(vocabulary) - len(specials) - len(missed),
        "token_share": float(np.dot(covered, list(counts.values())) / max(1, counts.total())),
        "missed": missed[:_MISSED_WORDS_KEPT],
    }


def _describe_coverage(coverage: dict[str, Any]) -> str:
    shares = f"{coverage['found'] / coverage['words']:.1%}; {coverage['token_share']:.1%} of tokens"
    text = f"{coverage['found']:,} words found ({shares})"
    for key, how in (("case_folded", "in another case"), ("from_subwords", "from subwords")):
        if coverage[key]:
            text += f", {coverage[key]:,} of them {how}"
    if coverage["missed"]:
        text += f"\ncommonest missed: {' '.join(coverage['missed'][:_MISSED_WORDS_SHOWN])}"
    return text
