"""The default tokenizer, which separates words from punctuation and can put them together again."""

from collections.abc import Sequence

import regex

from expframe.core import Tensor, tf
from expframe.data.tokenizers.whitespace import WhitespaceTokenizer, replace_all

JOINER = "￭"
"""Marks the side on which a punctuation mark touched its neighbour."""
LITERAL_JOINER = "<joiner>"
"""Stands for that character where a text holds it."""

_WORD = r"\p{L}\p{M}\p{N}_"
_WORD_OR_MARK = regex.compile(f"([{_WORD}]+)|(.)")


class PunctuationTokenizer(WhitespaceTokenizer):
    """Splits at white space and around each punctuation mark: "Don't" becomes Don, ￭'￭ and t.

    Only the marks carry joiners, so that words stay as a file of word vectors spells them.
    """

    def split(self, text: str) -> list[str]:
        tokens = []
        for chunk in super().split(text):
            if chunk.isalpha():
                tokens.append(chunk)
                continue
            pieces = _WORD_OR_MARK.findall(chunk)
            for index, (word, mark) in enumerate(pieces):
                left = JOINER if index else ""
                right = JOINER if index + 1 < len(pieces) and pieces[index + 1][0] else ""
                tokens.append(word or left + (LITERAL_JOINER if mark == JOINER else mark) + right)
        return tokens

    def join(self, tokens: Sequence[str]) -> str:
        text = " ".join(tokens).replace(f" {JOINER}", JOINER).replace(f"{JOINER} ", JOINER)
        return " ".join("".join(map(self.spelling, chunk.split(JOINER))) for chunk in text.split(" "))

    @staticmethod
    def spelling(token: str) -> str:
        bare = token.strip(JOINER)
        return JOINER if bare == LITERAL_JOINER else bare

    def split_tensor(self, given: Tensor) -> Tensor:
        # RE2 cannot look around, so neighbours are noted in the text, with characters that no token can hold.
        spaced = replace_all(
            self.normalise_tensor(given),
            (f"([^{_WORD} ])", "\t\\1\n"),  # Each mark may touch on the left (tab) and on the right (line feed).
            ("(^| )\t", "\\1"),
            (f"\n([{_WORD}])", "\r\\1"),
            ("\n", ""),
            (JOINER, LITERAL_JOINER),
            ("\t", f" {JOINER}"),
            ("\r", f"{JOINER} "),
        )
        return tf.strings.split(spaced)

    def join_tensor(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        texts = replace_all(super().join_tensor(tokens, lengths), (f" {JOINER}", JOINER), (f"{JOINER} ", JOINER))
        # Each piece gets a joiner of its own on both sides, so that a whole piece can be told from a part of one.
        fenced = JOINER + replace_all(texts, (JOINER, JOINER * 2), (" ", f"{JOINER} {JOINER}")) + JOINER
        return replace_all(fenced, (JOINER + LITERAL_JOINER + JOINER, "\n"), (JOINER, ""), ("\n", JOINER))
