"""Splits text into tokens, and joins them again."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import regex

from expframe.config.data import FieldConfig
from expframe.data.subwords import as_word

JOINER = "￭"
"""Marks the side on which a punctuation mark touched its neighbour."""
LITERAL_JOINER = "<joiner>"
"""Stands for that character where a text holds it."""

_PIECES = regex.compile(r"([\p{L}\p{M}\p{N}_]+)|(.)")


@dataclass(frozen=True)
class Tokenizer:
    """Splits at white space."""

    lowercase: bool = False

    def split(self, text: str) -> list[str]:
        return unicodedata.normalize("NFC", text.lower() if self.lowercase else text).split()

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)

    def word(self, token: str) -> str:
        """The token as a vector file would spell it."""
        return token


class PunctuationTokenizer(Tokenizer):
    """Also splits off each punctuation mark. The marks carry the joiners, so that words match their vectors."""

    def split(self, text: str) -> list[str]:
        tokens = []
        for chunk in super().split(text):
            if chunk.isalpha():
                tokens.append(chunk)
                continue
            pieces = _PIECES.findall(chunk)
            for index, (word, mark) in enumerate(pieces):
                before_word = index + 1 < len(pieces) and bool(pieces[index + 1][0])
                mark = LITERAL_JOINER if mark == JOINER else mark
                tokens.append(word or JOINER * (index > 0) + mark + JOINER * before_word)
        return tokens

    def join(self, tokens: Sequence[str]) -> str:
        text = " ".join(tokens).replace(f" {JOINER}", JOINER).replace(f"{JOINER} ", JOINER)
        return " ".join("".join(map(self.word, chunk.split(JOINER))) for chunk in text.split(" "))

    def word(self, token: str) -> str:
        bare = token.strip(JOINER)
        return JOINER if bare == LITERAL_JOINER else bare


class CharacterTokenizer(Tokenizer):
    """Makes a token of each character, and of each run of white space between words."""

    def split(self, text: str) -> list[str]:
        return list(" ".join(super().split(text)))

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join("".join(tokens).split())


class SubwordTokenizer(Tokenizer):
    """Splits at white space. The vocabulary then splits each word, as it learned to on the first run."""

    def word(self, token: str) -> str:
        return as_word(token)


class LabelTokenizer(Tokenizer):
    """Takes the whole text as one token."""

    def split(self, text: str) -> list[str]:
        return [" ".join(words)] if (words := super().split(text)) else []


def tokenizer_for(field: FieldConfig) -> Tokenizer:
    kinds = {
        "whitespace": Tokenizer,
        "punctuation": PunctuationTokenizer,
        "character": CharacterTokenizer,
        "sentencepiece": SubwordTokenizer,
        "tags": Tokenizer,
        "label": LabelTokenizer,
    }
    return kinds[field.tokenizer if field.kind == "text" else field.kind](field.lowercase)
