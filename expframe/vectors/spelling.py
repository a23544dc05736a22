"""How a file spells its words: a few examples, and whether they are subwords with a mark at each word's boundary.

In the vectors of a SentencePiece or BPE vocabulary, the row `▁the` is the word "the", and the row `the` is the end of
"bathe". Such a file is told from its words, because no format records it.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import regex

T = TypeVar("T")

_EXAMPLES = 5
# Byte-level BPE writes each byte as a character: printable ones as they are, and the others from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTES = {0x100 + index: byte for index, byte in enumerate(sorted({*range(0x100)} - {*_PRINTABLE}))}
# A letter or an accent, of a script that puts spaces between words.
_CONTINUES_A_WORD = (
    r"(?V1)[[\p{L}\p{M}]--[\p{Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]]"
)


@dataclass(frozen=True)
class WordMark:
    """One way in which subword vocabularies mark the pieces that can be whole words."""

    prefix: str = ""
    suffix: str = ""
    min_share: float = 0.01
    """A list of ordinary words may hold the mark by chance, but not in this share of them."""
    byte_level: bool = False

    def __str__(self) -> str:
        return f"{self.prefix}word{self.suffix}"

    def count(self, words: str) -> int:
        """How many of these words, which are joined by newlines, have the mark and something besides."""
        if (self.prefix or self.suffix) not in words:
            return 0
        pattern = f"\n{self.prefix}[^\n{self.prefix}]" if self.prefix else f"[^\n]{self.suffix}\n"
        return len(re.findall(pattern, f"\n{words}\n"))

    def is_used_in(self, words: Collection[str]) -> bool:
        # A lowercased corpus has ġ for Ġ.
        joined = "\n".join(words).replace(self.prefix.lower(), self.prefix)
        return self.count(joined) > self.min_share * len(words)

    def rows_by_word(self, pieces: Sequence[str]) -> dict[str, int]:
        """The row of `word` for a piece with the mark, and of WordPiece's `##piece` for one without.

        Punctuation, digits, special tokens and the pieces of unspaced scripts often come without the mark only. They
        then go by both spellings. Each piece's first spelling is in the file's order, and the second ones come last.
        """
        prefix, continues_a_word = self.prefix, regex.compile(_CONTINUES_A_WORD).match
        if self.byte_level:
            prefix, pieces = " ", list(map(decode_byte_level, pieces))
        words = [piece.removeprefix(prefix).removesuffix(self.suffix) or piece for piece in pieces]
        whole = {word for word, piece in zip(words, pieces, strict=True) if word != piece}
        first: dict[str, int] = {}
        second: dict[str, int] = {}
        for row, (word, piece) in enumerate(zip(words, pieces, strict=True)):
            is_word = word != piece or not (piece in whole or continues_a_word(piece))
            if is_word:
                first.setdefault(word, row)
            if word == piece and f"##{piece}" not in whole:
                (second if is_word else first).setdefault(f"##{piece}", row)
        return first | {word: row for word, row in second.items() if word not in first}


WORD_MARKS = {
    str(mark): mark
    for mark in (
        WordMark(prefix="▁"),
        # Ġ is also a letter of Maltese.
        WordMark(prefix="Ġ", min_share=0.2, byte_level=True),
        WordMark(suffix="</w>"),
    )
}


class WordSurvey:
    """Looks at all of a file's words as they pass, whichever of them are wanted."""

    def __init__(self, words: Collection[str] = ()) -> None:
        self._total = 0
        self._marked = dict.fromkeys(WORD_MARKS, 0)
        self._examples: list[str] = []
        if words:
            self.add("\n".join(words), len(words))

    def add(self, words: str, count: int) -> None:
        """Takes `count` words, joined by newlines. It makes no string of each, as a file may have millions."""
        self._total += count
        for name, mark in WORD_MARKS.items():
            self._marked[name] += mark.count(words)
        for offset in _spread(range(len(words))):
            start = words.rfind("\n", 0, offset) + 1
            self._examples.append(words[start : start + 60].partition("\n")[0])

    def examples(self) -> list[str]:
        """A few words from all over the file. Its first ones are mostly punctuation and special tokens."""
        return _spread(list(dict.fromkeys(filter(None, self._examples))))

    def word_mark(self) -> str | None:
        """A key of `WORD_MARKS`, if the words are subwords."""
        common = (
            name for name, mark in WORD_MARKS.items() if self._marked[name] > max(1, mark.min_share * self._total)
        )
        return max(common, key=self._marked.__getitem__, default=None)


def _spread(items: Sequence[T]) -> list[T]:
    count = min(_EXAMPLES, len(items))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def display_word(word: str) -> str:
    """In quotes only if it would not be visible as one word."""
    return word if word and word.isprintable() and " " not in word else repr(word)


def decode_byte_level(token: str) -> str:
    """Parts of characters and runs of white space are no words, and are spelt as SentencePiece spells bytes."""
    try:
        data = token.translate(_BYTES).encode("latin-1")
    except UnicodeEncodeError:
        return token
    with suppress(UnicodeDecodeError):
        if data.split() == [data.removeprefix(b" ")]:
            return data.decode()
    return "".join(f"<0x{byte:02X}>" for byte in data)
