"""SentencePiece subwords. A corpus stays in words, and each different word is split once."""

import io
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from expframe.core.errors import UserError

WORD_START = "▁"
DEFAULT_SIZE = 8000
_WITHIN_A_WORD = "##"
_SAMPLE = 10_000


@dataclass(frozen=True)
class Subwords:
    model: bytes
    """The content of a SentencePiece .model file."""

    @classmethod
    def learn(cls, counts: Mapping[str, int], size: int, specials: Mapping[str, str], key: str) -> "Subwords":
        """Byte-pair encoding over these words, with at most `size` pieces after the special ones."""
        import sentencepiece

        roles = {f"{role}_id": row for row, role in enumerate(specials)}
        roles_and_pieces: dict[str, Any] = roles | {f"{role}_piece": token for role, token in specials.items()}
        model = io.BytesIO()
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
                **roles_and_pieces,
            )
        except (RuntimeError, ValueError) as error:
            characters = len({WORD_START, *"".join(counts)})
            cause = f"the text has {characters:,} different characters" if characters > size else error
            raise UserError(f"{key}: {size:,} subwords cannot be learned: {cause}.") from error
        return cls(model.getvalue())

    @property
    def pieces(self) -> list[str]:
        """In row order."""
        return self._processor.id_to_piece(list(range(len(self._processor))))

    def split(self, words: Sequence[str]) -> list[list[int]]:
        """The rows of each word's pieces."""
        return self._processor.encode(list(words)) if words else []

    @cached_property
    def _processor(self) -> Any:
        import sentencepiece

        return sentencepiece.SentencePieceProcessor(model_proto=self.model)


def as_word(piece: str) -> str:
    """A piece from within a word is not that word, and is spelt as BERT's are."""
    return (piece.removeprefix(WORD_START) or piece) if piece.startswith(WORD_START) else _WITHIN_A_WORD + piece


def spelt_like(ours: Sequence[str], theirs: Sequence[str], specials: Collection[str]) -> Sequence[str]:
    """Their tokens as ours would have them, where one list is of pieces and the other of words."""
    if _are_pieces(ours) == _are_pieces(theirs):
        return theirs
    respell = _as_piece if _are_pieces(ours) else as_word
    return [token if token in specials else respell(token) for token in theirs]


def _as_piece(word: str) -> str:
    return word.removeprefix(_WITHIN_A_WORD) if word.startswith(_WITHIN_A_WORD) else WORD_START + word


def _are_pieces(tokens: Sequence[str]) -> bool:
    """A list of words may hold the mark by chance, but not in one of a hundred."""
    sample = tokens[:_SAMPLE]
    return 100 * sum(token.startswith(WORD_START) for token in sample) > len(sample)


def join(pieces: Sequence[str]) -> str:
    return " ".join("".join(pieces).replace(WORD_START, " ").split())
