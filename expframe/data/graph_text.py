"""The tokenizers of data/tokenizers.py once more, in core TensorFlow ops. A property test holds the two together.

No op brings text into Unicode's normal form C, so that step is the caller's.
"""

from dataclasses import dataclass

from expframe.core.tensorflow import Tensor, tf
from expframe.data.tokenizers import (
    JOINER,
    LITERAL_JOINER,
    CharacterTokenizer,
    LabelTokenizer,
    PunctuationTokenizer,
    Tokenizer,
)

# What `str.split` splits at. RE2's \s is ASCII alone.
_SPACE = r"[\t-\r\x1c-\x1f\x85\pZ]"
_WORD = r"\pL\pM\pN_"


@dataclass(frozen=True)
class GraphTokenizer:
    """Splits at white space."""

    lowercase: bool

    def split(self, texts: Tensor) -> Tensor:
        """[batch] -> ragged [batch, tokens]."""
        return tf.strings.split(self._normalised(texts))

    def join(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """[batch, time] -> [batch]."""
        time = tf.shape(tokens)[1]
        spaced = tf.where(tf.range(time) > 0, " " + tokens, tokens)
        return tf.strings.reduce_join(tf.where(tf.sequence_mask(lengths, time), spaced, ""), axis=1)

    def _normalised(self, texts: Tensor) -> Tensor:
        """With single spaces between words, and no other white space."""
        # Lower-casing would stop at a NUL, and patterns would pass over bytes that are not UTF-8.
        sound = tf.reduce_all(tf.strings.regex_full_match(texts, r"[^\x00]*"))
        with tf.control_dependencies([tf.raw_ops.Assert(condition=sound, data=["text must be UTF-8, without NUL"])]):
            texts = tf.identity(texts)
        if self.lowercase:
            # The op follows the locale of the process, so the letters that Turkish and Lithuanian treat apart go first.
            texts = _rewritten(tf.strings.lower(texts), *((letter, letter.lower()) for letter in "İÌÍĨĮ"))
            texts = tf.strings.lower(texts, "utf-8")
        return _single_spaced(texts)


class _Punctuation(GraphTokenizer):
    # RE2 cannot look around. So neighbours are noted in the text, with characters that no token can hold.

    def split(self, texts: Tensor) -> Tensor:
        spaced = _rewritten(
            self._normalised(texts),
            (f"([^{_WORD} ])", "\t\\1\n"),  # Each mark may touch on the left (tab) and on the right (line feed).
            ("(^| )\t", "\\1"),
            (f"\n([{_WORD}])", "\r\\1"),
            ("\n", ""),
            (JOINER, LITERAL_JOINER),
            ("\t", f" {JOINER}"),
            ("\r", f"{JOINER} "),
        )
        return tf.strings.split(spaced)

    def join(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        texts = _rewritten(super().join(tokens, lengths), (f" {JOINER}", JOINER), (f"{JOINER} ", JOINER))
        # Each piece gets a joiner of its own on both sides, so that a whole piece can be told from a part of one.
        fenced = JOINER + _rewritten(texts, (JOINER, JOINER * 2), (" ", f"{JOINER} {JOINER}")) + JOINER
        return _rewritten(fenced, (JOINER + LITERAL_JOINER + JOINER, "\n"), (JOINER, ""), ("\n", JOINER))


class _Character(GraphTokenizer):
    def split(self, texts: Tensor) -> Tensor:
        return tf.strings.unicode_split(self._normalised(texts), "UTF-8")

    def join(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        texts = tf.strings.reduce_join(tf.where(tf.sequence_mask(lengths, tf.shape(tokens)[1]), tokens, ""), axis=1)
        return _single_spaced(texts)


class _Label(GraphTokenizer):
    def split(self, texts: Tensor) -> Tensor:
        # 3.0 is the class 3, as it is in a file.
        return unpadded(_rewritten(self._normalised(texts), (r"^(-?\p{Nd}+)\.0+$", "\\1"))[:, None])


# By exact class: a subclass splits in its own way, and must not be served with its parent's.
_IN_GRAPH = {
    Tokenizer: GraphTokenizer,
    PunctuationTokenizer: _Punctuation,
    CharacterTokenizer: _Character,
    LabelTokenizer: _Label,
}


def in_graph(tokenizer: Tokenizer) -> GraphTokenizer | None:
    """None if core TensorFlow cannot express it. A SavedModel then takes and gives tokens for that field."""
    kind = _IN_GRAPH.get(type(tokenizer))
    return kind(tokenizer.lowercase) if kind else None


def unpadded(tokens: Tensor) -> Tensor:
    """[batch, time] -> ragged [batch, tokens], without the empty strings."""
    return tf.ragged.boolean_mask(tokens, tf.not_equal(tokens, ""))


def _single_spaced(texts: Tensor) -> Tensor:
    return _rewritten(texts, (f"{_SPACE}+", " "), ("^ | $", ""))


def _rewritten(texts: Tensor, *rules: tuple[str, str]) -> Tensor:
    for pattern, replacement in rules:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return texts
