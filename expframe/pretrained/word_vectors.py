"""Fills a table from a file of word vectors."""

import unicodedata
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

import numpy as np

from expframe.config.model import InitConfig
from expframe.core.errors import UserError, listing
from expframe.data.corpus import Corpus
from expframe.data.tokenizers import tokenizer_for
from expframe.data.vocabulary import Vocabulary
from expframe.pretrained.source import Blocks, Supply, VariableSpec
from expframe.vectors.store import VectorStore, open_vectors

_ROWS_FOR_STATISTICS = 50_000
_MISSED_WORDS_KEPT = 20
_MISSED_WORDS_SHOWN = 8


class WordVectors:
    def __init__(self, component: str, init: InitConfig, corpus: Corpus, seed: int) -> None:
        assert init.vectors is not None
        self._key = f"model.{component}.init.vectors"
        self._location = init.vectors
        self._init = init
        self._corpus = corpus
        self._seed = seed
        self._opened: VectorStore | None = None

    def width(self, local_name: str, vocabulary: Vocabulary | None) -> int | None:
        assert vocabulary is not None
        return self._store(vocabulary).width

    def supply(self, variables: list[VariableSpec]) -> Supply:
        tables = [variable for variable in variables if variable.is_table]
        if len(tables) != 1:
            raise UserError(f"{self._key}: vectors fill a component with one table, and this one has {len(tables)}.")
        table, vocabulary = tables[0], tables[0].vocabulary
        assert vocabulary is not None
        store = self._store(vocabulary)
        if store.width != table.shape[1]:
            raise UserError(
                f"{self._key}: {self._location} has vectors of {store.width} values, and {table.name} has rows of "
                f"{table.shape[1]}. Set model.{table.component}.dim=auto."
            )
        rows, folded = _match(self._words(vocabulary), store.words)
        coverage = self._coverage(vocabulary, rows >= 0) | {"case_folded": folded}
        record = {"kind": "vectors", "path": self._location, "checksum": store.checksum, "coverage": coverage}
        record["summary"] = _summary(PurePath(self._location).name, coverage)
        return Supply({table.name: lambda: _blocks(table, store, rows, table.random(self._seed))}, record)

    def _words(self, vocabulary: Vocabulary) -> list[str]:
        return list(map(tokenizer_for(self._corpus.data.fields[vocabulary.name]).word, vocabulary.tokens))

    def _store(self, vocabulary: Vocabulary) -> VectorStore:
        if self._opened is None:
            words = set(self._words(vocabulary))
            self._opened = open_vectors(self._location, words=words, fold_case=True, encoding=self._init.encoding)
        return self._opened

    def _coverage(self, vocabulary: Vocabulary, found: np.ndarray) -> dict[str, Any]:
        counts, specials = self._corpus.counts(vocabulary.name), set(vocabulary.specials.values())
        missed = [token for row in np.flatnonzero(~found).tolist() if (token := vocabulary.tokens[row]) not in specials]
        missed.sort(key=lambda token: -counts[token])
        words = len(vocabulary) - len(specials)
        if len(missed) == words:
            raise UserError(
                f"{self._key}: {self._location} has none of the {words:,} words of field {vocabulary.name}, such as "
                f"{listing(missed[:5])}. Check its language and its encoding."
            )
        covered = sum(counts[token] for token in counts.keys() - missed if token in vocabulary)
        return {
            "words": words,
            "found": words - len(missed),
            "token_share": covered / max(1, counts.total()),
            "missed": missed[:_MISSED_WORDS_KEPT],
        }


def _match(words: list[str], available: list[str]) -> tuple[np.ndarray, int]:
    """Each word's row in the file or -1, and how many were found only in another case."""
    rows = _rows(words, available)
    missing = np.flatnonzero(rows < 0)
    if len(missing):
        wanted = {unicodedata.normalize("NFC", words[row]).casefold() for row in missing}
        near = [row for row, word in enumerate(available) if unicodedata.normalize("NFC", word).casefold() in wanted]
        spellings = [unicodedata.normalize("NFC", available[row]) for row in near]
        same = _rows((words[row] for row in missing), spellings)
        caseless = _rows((words[row].casefold() for row in missing), [word.casefold() for word in spellings])
        rows[missing] = np.array([*near, -1])[np.where(same >= 0, same, caseless)]
        return rows, int(np.sum((same < 0) & (caseless >= 0)))
    return rows, 0


def _rows(words: Iterable[str], available: list[str]) -> np.ndarray:
    # Files list the commonest spelling first, so the first of equals wins.
    index = dict(zip(reversed(available), range(len(available) - 1, -1, -1), strict=True))
    return np.fromiter((index.get(word, -1) for word in words), np.int64)


def _blocks(table: VariableSpec, store: VectorStore, rows: np.ndarray, random: np.random.Generator) -> Blocks:
    sample = store.take(rows[rows >= 0][:_ROWS_FOR_STATISTICS])
    mean = sample.mean(0, dtype=np.float64)
    spread = sample.std(0) if len(sample) > 1 else sample.std()
    del sample
    for span in table.row_ranges():
        wanted = rows[span.start : span.stop]
        found = wanted >= 0
        if found.all():
            yield store.take(wanted)
            continue
        block = np.empty((len(span), store.width), np.float32)
        block[found] = store.take(wanted[found])
        block[~found] = random.normal(mean, spread, (int(np.sum(~found)), store.width))
        yield block


def _summary(file: str, coverage: dict[str, Any]) -> str:
    shares = f"{coverage['found'] / coverage['words']:.1%}; {coverage['token_share']:.1%} of tokens"
    summary = f"from {file}: {coverage['found']:,} words found ({shares})"
    if coverage["case_folded"]:
        summary += f", {coverage['case_folded']:,} of them in another case"
    if coverage["missed"]:
        summary += f"\ncommonest missed: {' '.join(coverage['missed'][:_MISSED_WORDS_SHOWN])}"
    return summary
