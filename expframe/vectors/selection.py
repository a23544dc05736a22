"""Which of a file's vectors a caller wants."""

import hashlib
import json
import re
from collections.abc import Collection
from functools import cached_property
from unicodedata import normalize

from expframe.core.errors import UserError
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
        self._wanted = frozenset(() if words is None else map(self._comparable, words))

    def key(self) -> str:
        """Equal for selections that keep the same vectors of any file."""
        if self.is_everything:
            return "all"
        described = json.dumps([self._first, self._fold_case, sorted(self._wanted)])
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

    @cached_property
    def _wanted_starts(self) -> WordFilter:
        # An indented line starts with nothing, and could hold any word.
        return WordFilter({_AFTER_FIRST_PART.sub("", word) for word in self._wanted} | {""})

    def _comparable(self, text: str) -> str:
        text = normalize("NFC", text)
        return normalize("NFC", text.casefold()) if self._fold_case else text
