"""Which of a file's vectors a caller wants."""

import hashlib
import json
import re
from collections.abc import Collection
from functools import cached_property
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from expframe.core.errors import UserError
from expframe.vectors.summary import repeats
from expframe.vectors.word_filter import WordFilter

_AFTER_FIRST_PART = re.compile(r"[ \t].*")


class Selection:
    """The union of some words and the file's first vectors; with neither, everything."""

    def __init__(self, words: Collection[str] | None, first: int | None, fold_case: bool) -> None:
        if isinstance(words, str):
            raise UserError(f"words must be a collection of words, such as [{words!r}], not one string.")
        if strays := [word for word in (() if words is None else words) if not isinstance(word, str)]:
            raise UserError(f"words must be strings, and {strays[0]!r} is not.")
        if first is not None and first < 0:
            raise UserError(f"The number of vectors to take from the start of a file cannot be negative: {first}.")
        self.is_everything = words is None and first is None
        self._first = int(first or 0)
        self._fold_case = fold_case and words is not None
        self._spellings = sorted(set(() if words is None else words))
        self._wanted = frozenset(map(self._comparable, self._spellings))

    def key(self) -> str:
        """Equal for selections that keep the same vectors of any file."""
        if self.is_everything:
            return "all"
        described = json.dumps([self._first, self._fold_case, self._spellings])
        return hashlib.sha256(described.encode()).hexdigest()[:32]

    def leading(self, passed: int, coming: int) -> int:
        """How many of the `coming` vectors are kept whatever their words, when `passed` came before them."""
        return coming if self.is_everything else min(coming, max(0, self._first - passed))

    def candidates(self, starts: str) -> list[int]:
        """The indices of the words that may be wanted, given their parts before any space, joined by newlines."""
        return self._wanted_starts.among(self._comparable(starts))

    def matches(self, words: list[str]) -> list[int]:
        """The indices of the words that are wanted."""
        return [index for index, word in enumerate(words) if self._comparable(word) in self._wanted]

    def choose(self, words: list[str]) -> tuple[list[str], NDArray[np.int64], list[str]]:
        """Out of all the words of a table: those that are kept, none twice; their rows; and the oddities."""
        leading = self.leading(0, len(words))
        if leading == len(words) == len(set(words)):
            return words, np.arange(leading), []
        matches = [leading + index for index in self.matches(words[leading:])] if self._wanted else []
        kept: dict[str, int] = {}
        repeated = [row for row in (*range(leading), *matches) if kept.setdefault(words[row], row) != row]
        oddities = [repeats(len(repeated), f"{words[row][:60]!r}, in row {row:,}") for row in repeated[:1]]
        return list(kept), np.fromiter(kept.values(), np.int64), oddities

    def unmatched(self, kept: list[str]) -> list[str]:
        """The wanted words that match none of those kept, as the caller spelt them and in sorted order."""
        found = self._wanted.intersection(map(self._comparable, kept)) if self._wanted else frozenset()
        return [word for word in self._spellings if self._comparable(word) not in found]

    @cached_property
    def _wanted_starts(self) -> WordFilter:
        # An indented line starts with nothing, and could hold any word.
        return WordFilter({_AFTER_FIRST_PART.sub("", word) for word in self._wanted} | {""})

    def _comparable(self, text: str) -> str:
        text = normalize("NFC", text)
        return normalize("NFC", text.casefold()) if self._fold_case else text
