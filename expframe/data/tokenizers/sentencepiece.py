"""Byte-pair subwords, which SentencePiece learns on the first run."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from expframe.core import UserError
from expframe.data.columns import IdColumn, TokenColumn
from expframe.data.tokenizers.base import Tokenizer
from expframe.data.vocabulary import Vocabulary

_DEFAULT_SIZE = 8000
_WORD_START = "▁"
# A piece from within a word is not the word of that spelling, so it is marked as BERT marks it.
_WITHIN_A_WORD = "##"
_TOKENS_SAMPLED = 10_000


class SentencePieceModel:
    """A trained SentencePiece model. `model` is the content of its .model file."""

    def __init__(self, model: bytes) -> None:
        import sentencepiece

        self.model = model
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.pieces: list[str] = self._processor.id_to_piece(list(range(len(self._processor))))

    def split(self, words: Sequence[str]) -> list[list[int]]:
        return self._processor.encode(list(words)) if words else []


class SentencePieceTokenizer(Tokenizer):
    """Splits text into words, and each word into subwords. A corpus stays in words, so each is split only once."""

    learns_subwords = True
    ignored_settings = ("min_count",)

    def fit(self, name: str, counts: Mapping[str, int], specials: Mapping[str, str]) -> Vocabulary:
        import sentencepiece

        size, model = self.config.vocab.max_size or _DEFAULT_SIZE, io.BytesIO()
        special_settings: dict[str, Any] = {f"{role}_id": row for row, role in enumerate(specials)}
        special_settings |= {f"{role}_piece": token for role, token in specials.items()}
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=(f"{word}\t{count}" for word, count in sorted(counts.items())),
                input_format="tsv",
                model_writer=model,
                model_type="bpe",
                vocab_size=size + len(specials),
                hard_vocab_limit=False,
                character_coverage=1.0,
                normalization_rule_name="identity",
                minloglevel=2,
                **special_settings,
            )
        except (RuntimeError, ValueError) as error:
            characters = len({_WORD_START, *"".join(counts)})
            cause = f"the text has {characters:,} different characters" if characters > size else error
            key = f"data.fields.{name}.vocab.max_size"
            raise UserError(f"{key}: {size:,} subwords cannot be learned: {cause}.") from error
        subwords = SentencePieceModel(model.getvalue())
        return Vocabulary(name, subwords.pieces, specials, subwords=subwords)

    def encode(self, vocabulary: Vocabulary, texts: TokenColumn, pairs: TokenColumn | None) -> IdColumn:
        assert vocabulary.subwords is not None
        return IdColumn.from_types(texts, vocabulary.subwords.split(texts.types))

    def decode(self, vocabulary: Vocabulary, ids: Sequence[int]) -> str:
        return " ".join("".join(vocabulary.tokens[row] for row in ids).replace(_WORD_START, " ").split())

    def load(self, vocabulary: Vocabulary, saved: bytes) -> Vocabulary:
        return replace(vocabulary, subwords=SentencePieceModel(saved))

    @staticmethod
    def spelling(token: str) -> str:
        return (token.removeprefix(_WORD_START) or token) if token.startswith(_WORD_START) else _WITHIN_A_WORD + token

    @staticmethod
    def token_for(word: str) -> str:
        return word.removeprefix(_WITHIN_A_WORD) if word.startswith(_WITHIN_A_WORD) else _WORD_START + word

    @staticmethod
    def recognise(tokens: Sequence[str]) -> bool:
        # A list of words may hold the mark by chance, but not in one word of a hundred.
        sample = tokens[:_TOKENS_SAMPLED]
        return 100 * sum(token.startswith(_WORD_START) for token in sample) > len(sample)
