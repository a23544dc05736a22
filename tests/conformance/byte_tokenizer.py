"""A tokenizer that expframe does not have. Like Hugging Face's, it reads raw text and pairs, and keeps a model."""

from dataclasses import dataclass, replace

from expframe.data.columns import IdColumn
from expframe.data.tokenizers import Tokenizer
from expframe.data.vocabulary import Vocabulary

FIRST_BYTE = 4


@dataclass(frozen=True)
class SeenBytes:
    model: bytes

    def split(self, texts):
        return [[FIRST_BYTE + self.model.index(byte) for byte in text.encode() if byte in self.model] for text in texts]


class ByteTokenizer(Tokenizer):
    """A token for each byte that training had, with no normalisation at all."""

    learns_subwords = True

    def split(self, text):
        return [text] if text else []

    def fit(self, name, counts, specials):
        seen = bytes(sorted(set("".join(counts).encode())))
        return Vocabulary(name, [*specials.values(), *seen.hex(" ").split()], specials, subwords=SeenBytes(seen))

    def encode(self, vocabulary, texts, pairs):
        def ids(column):
            return vocabulary.subwords.split([self.join(column.tokens(row)) for row in range(len(column))])

        if pairs is None:
            return IdColumn.from_examples(ids(texts))
        separator = vocabulary.special("bos")
        return IdColumn.from_examples([[*a, separator, *b] for a, b in zip(ids(texts), ids(pairs), strict=True)])

    def decode(self, vocabulary, ids):
        return b"".join(bytes.fromhex(vocabulary.tokens[row]) if row >= FIRST_BYTE else b"|" for row in ids).decode()

    def load(self, vocabulary, saved):
        return replace(vocabulary, subwords=SeenBytes(saved))


class BytePairsTokenizer(ByteTokenizer):
    pair = "other"
